#include "../detail/no_graph_building.h"
