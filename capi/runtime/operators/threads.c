/* The operators of this folder are compiled once, and so need a `parallel_for` outside any build.
 */
#include "parallel.c"
