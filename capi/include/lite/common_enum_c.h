#include "../lite-c/common_enum_c.h"
