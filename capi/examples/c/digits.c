/* Reads a handwritten seven. From the repository's root:
 *
 *   cc capi/examples/c/digits.c -o /tmp/digits $(lite-run config --cflags --libs)
 *   /tmp/digits models/digits.mge
 */
#include <stdio.h>
#include <stdlib.h>

#include "lite-c/global_c.h"

static float seven[8][8] = {
    {0, 0, 5, 16, 12, 2, 0, 0}, {0, 0, 4, 11, 16, 10, 0, 0},  {0, 0, 0, 0, 14, 11, 0, 0},
    {0, 0, 2, 4, 14, 14, 2, 0}, {0, 0, 13, 16, 16, 10, 4, 0}, {0, 0, 3, 10, 14, 0, 0, 0},
    {0, 0, 0, 15, 5, 0, 0, 0},  {0, 0, 6, 11, 0, 0, 0, 0},
};

static void check(int status) {
    if (status == 0) return;
    fprintf(stderr, "%s\n", LITE_get_last_error());
    exit(1);
}

int main(int argc, char** argv) {
    if (argc != 2) return fprintf(stderr, "usage: %s digits.mge\n", argv[0]), 2;
    LiteNetwork network;
    LiteTensor pixels, digit;
    void* answer;
    check(LITE_make_default_network(&network));
    check(LITE_load_model_from_path(network, argv[1]));
    check(LITE_get_io_tensor(network, "pixels", LITE_INPUT, &pixels));
    check(LITE_get_io_tensor(network, "digit", LITE_OUTPUT, &digit));
    check(LITE_reset_tensor_memory(pixels, seven, sizeof seven));
    check(LITE_forward(network));
    check(LITE_wait(network));
    check(LITE_get_tensor_memory(digit, &answer));
    printf("digit: %d\n", *(int32_t*)answer);
    check(LITE_destroy_network(network));
    return 0;
}
