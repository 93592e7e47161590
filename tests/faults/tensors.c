// The tensor library's scenarios. A graph keeps its first error, so a failed one is built again.
#include <stdalign.h>
#include <stdbool.h>
#include <string.h>

#include "faults/scenario.h"

enum { MOST_ELEMENTS = 1 << 14 };

static float numbers[MOST_ELEMENTS];

#define TENSOR(type, tag, ...) \
    tensor(&(inlay_descriptor){0}, type, tag, sizeof((int64_t[]){__VA_ARGS__}) / 8, (int64_t[]){__VA_ARGS__})

static inlay_descriptor *tensor(inlay_descriptor *out, inlay_type type, const char *tag, int rank, int64_t *sizes) {
    UNTIL(inlay_describe(out, type, rank, sizes, tag) == 0);
    return out;
}

static inlay_value constant(inlay_graph *graph, const inlay_descriptor *descriptor) {
    return inlay_graph_constant(graph, descriptor, numbers, inlay_descriptor_size(descriptor));
}

#define FLOATS(...) constant(graph, TENSOR(INLAY_F32, NULL, __VA_ARGS__))

static inlay_value multiply(inlay_graph *graph) {
    const inlay_descriptor *weights = TENSOR(INLAY_S8, NULL, 64, 32);
    uint64_t size;
    void *compressed;
    UNTIL(compressed = inlay_compress_weights(weights, numbers, 64 * 32, inlay_lz4(), 1, 1, &size));
    static alignas(64) char kept[2 * 64 * 32];
    memcpy(kept, compressed, size);
    inlay_free(compressed);
    inlay_value x = inlay_graph_input(graph, TENSOR(INLAY_S8, NULL, 5, 64));
    inlay_value packed = inlay_graph_constant(graph, TENSOR(INLAY_U8, NULL, (int64_t)size), kept, size);
    inlay_value a = inlay_matmul(graph, x, packed, &(inlay_matmul_options){.codec = inlay_lz4(), .scales = FLOATS(32)});
    inlay_value b = inlay_matmul(graph, x, constant(graph, weights), &(inlay_matmul_options){.scales = FLOATS(32)});
    inlay_matmul_options ending = {.bias = FLOATS(7), .activation = INLAY_RELU};
    inlay_value normal = inlay_layer_norm(graph, inlay_add(graph, a, b), 1, FLOATS(32), 0, 1e-5f);
    return inlay_softmax(graph, inlay_matmul(graph, normal, FLOATS(32, 7), &ending), 1);
}

static inlay_value convolve(inlay_graph *graph) {
    const inlay_descriptor *image = TENSOR(INLAY_F32, "nchw", 1, 16, 8, 8);
    inlay_convolution_options options = {.window = {.before = {1, 1}, .after = {1, 1}}, .bias = FLOATS(16)};
    inlay_value x = inlay_convolution(graph, inlay_graph_input(graph, image), FLOATS(16, 16, 3, 3), &options);
    x = inlay_convolution(graph, x, FLOATS(16, 1, 1, 3, 3), &options);
    options.algorithm = INLAY_CONVOLVE_WINOGRAD_2;
    x = inlay_convolution(graph, x, FLOATS(16, 16, 3, 3), &options);
    inlay_value back = inlay_convolution_data_gradient(graph, x, FLOATS(16, 16, 3, 3), image, &options.window);
    x = inlay_convolution_weights_gradient(graph, x, back, TENSOR(INLAY_F32, NULL, 16, 16, 3, 3), &options.window);
    return inlay_pooling(graph, x, INLAY_POOL_MAXIMUM, (int32_t[]){2, 2}, NULL);
}

static inlay_value recur(inlay_graph *graph) {
    inlay_rnn_options options = {INLAY_LSTM, .input_weights = FLOATS(2, 2, 8, 4, 8),
                                 .state_weights = FLOATS(2, 2, 8, 4, 8), .bias = FLOATS(2, 2, 4, 8)};
    inlay_value states;
    return inlay_rnn(graph, inlay_graph_input(graph, TENSOR(INLAY_F32, NULL, 3, 2, 8)), &options, &states);
}

static inlay_value reorder(inlay_graph *graph) {
    inlay_value x = inlay_graph_input(graph, TENSOR(INLAY_F32, "nhwc", 2, 20, 3, 3));
    x = inlay_reorder(graph, x, TENSOR(INLAY_BF16, "nChw16c", 2, 20, 3, 3), FLOATS(1, 20, 1, 1), 0);
    x = inlay_pad(graph, x, (int64_t[]){0, 0, 1, 1}, (int64_t[]){0, 0, 1, 1}, 2);
    return inlay_reshape(graph, x, 2, (int64_t[]){40, 25});
}

static inlay_program *compile(const char *kind) {
    inlay_graph *graph;
    UNTIL(graph = inlay_graph_open());
    inlay_value (*build)(inlay_graph *) = strcmp(kind, "matmul") == 0        ? multiply
                                          : strcmp(kind, "convolution") == 0 ? convolve
                                          : strcmp(kind, "rnn") == 0         ? recur
                                                                             : reorder;
    inlay_graph_output(graph, build(graph), NULL);
    inlay_compile_options options = {.threads = 2};
    char *dump = inlay_graph_dump(graph, &options, NULL, 0);
    inlay_program *program = dump ? inlay_compile(graph, &options) : NULL;
    if (program)
        print_digest(dump, strlen(dump));
    inlay_free(dump);
    inlay_graph_close(graph);
    return program;
}

void run_tensors(const char *kind) {
    static float result[MOST_ELEMENTS];
    for (int i = 0; i < MOST_ELEMENTS; i++)
        numbers[i] = (float)(i * 37 % 101 - 50) / 128;
    inlay_program *program;
    UNTIL(program = compile(kind));
    UNTIL(inlay_run(program, (inlay_buffer[]){{numbers, sizeof numbers}, {result, sizeof result}}, 2) == 0);
    print_digest(result, sizeof result);
    char *text;
    UNTIL(text = inlay_descriptor_text(inlay_program_argument(program, 1)));
    print_digest(text, strlen(text));
    inlay_free(text);
    inlay_program_close(program);
}
