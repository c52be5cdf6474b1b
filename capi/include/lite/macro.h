#include "../lite-c/macro.h"
