/* Names the subject of a binary PPM picture. The model, which is packed or compiled with
 * --picture-input and --labels, resizes and normalises it: `djpeg cat.jpg | classify MODEL`. */
#include <stdio.h>
#include <stdlib.h>

#include "lite-c/global_c.h"
#include "lite-c/network_c.h"

static void require(int holds, const char* message) {
    if (holds) return;
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(int status) { require(status == 0, LITE_get_last_error()); }

int main(int argc, char** argv) {
    require(argc == 2, "usage: classify MODEL < picture.ppm");
    LiteLayout layout = {{1, 0, 0, 3}, 4, LITE_UINT8};
    int white = 0;
    const int read = scanf("P6 %zu %zu %d", &layout.shapes[2], &layout.shapes[1], &white);
    require(read == 3 && white == 255 && getchar() != EOF, "the input is no PPM picture of 8 bits");

    LiteNetwork network;
    LiteTensor input, output;
    const char* name;
    void* memory;
    size_t bytes, classes;
    check(LITE_make_default_network(&network));
    check(LITE_load_model_from_path(network, argv[1]));
    check(LITE_get_input_name(network, 0, &name));
    check(LITE_get_io_tensor(network, name, LITE_INPUT, &input));
    check(LITE_set_tensor_layout(input, layout));
    check(LITE_get_tensor_memory(input, &memory));
    check(LITE_get_tensor_total_size_in_byte(input, &bytes));
    require(fread(memory, 1, bytes, stdin) == bytes, "the picture is cut short");
    check(LITE_forward(network));
    check(LITE_wait(network));

    check(LITE_get_output_name(network, 0, &name));
    check(LITE_get_io_tensor(network, name, LITE_OUTPUT, &output));
    check(LITE_get_tensor_memory(output, &memory));
    check(LITE_get_tensor_total_size_in_byte(output, &bytes));
    check(LITE_get_model_labels(network, &classes, NULL));
    require(classes && bytes == classes * sizeof(float), "the model has no label for each score");
    const char** labels = malloc(classes * sizeof *labels);
    require(labels != NULL, "there is not enough memory");
    check(LITE_get_model_labels(network, NULL, labels));
    const float* scores = memory;
    size_t top = 0;
    for (size_t i = 1; i < classes; i++) top = scores[i] > scores[top] ? i : top;
    printf("%zu %s\n", top, labels[top]);
    free(labels);
    check(LITE_destroy_network(network));
    return 0;
}
