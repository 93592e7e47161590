// The tensor matmul, convolution and pooling. The operands are integers whose sums are exact, so every byte must equal
// the reference's.
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "base/report.h"
#include "check.h"
#include <inlay/tensor.h>

static inlay_value constant(inlay_graph *graph, Sketch *sketch, Type type, int rank, const int64_t *sizes) {
    Descriptor tensor;
    require(inlay_describe(&tensor, type, rank, sizes, NULL) == 0, last_error());
    void *data = allocate(&sketch->arena, descriptor_bytes(&tensor), 1);
    for (int64_t i = 0; i < descriptor_count(&tensor); i++)
        element_write(type, data, i, (double)random_below(&sketch->seed, 256) - (type == INLAY_U8 ? 0 : 128));
    return inlay_graph_constant(graph, &tensor, data, descriptor_bytes(&tensor));
}

static void *compute(inlay_graph *graph, const char *backend, size_t size) {
    inlay_program *program = inlay_compile(graph, &(inlay_compile_options){backend, 3});
    const inlay_buffer result = {malloc(size), size};
    require(program && inlay_run(program, &result, 1) == 0, last_error());
    inlay_program_close(program);
    return result.data;
}

// Ends the case.
static void compare(inlay_graph *graph, Sketch *sketch, inlay_value result) {
    Descriptor tensor;
    require(inlay_graph_output(graph, result, NULL) == 0 && inlay_value_descriptor(graph, result, &tensor) == 0,
            last_error());
    const size_t size = descriptor_count(&tensor) * type_bytes(tensor.type);
    void *expected = compute(graph, "reference", size);
    for (int i = 0; cpu_name(i); i++) {
        void *found = compute(graph, cpu_name(i), size);
        if (memcmp(found, expected, size) != 0)
            report_failure(cpu_name(i), "it differs from the reference");
        free(found);
    }
    free(expected);
    inlay_graph_close(graph);
    sketch_free(sketch);
}

static void check_product(Type a, Type b, Type result, int64_t m, int64_t k, int64_t n) {
    Sketch *sketch =
        begin("%s by %s to %s, %dx%dx%d", type_name(a), type_name(b), type_name(result), (int)m, (int)k, (int)n);
    inlay_graph *graph = inlay_graph_open();
    const inlay_matmul_options options = {.type = result,
                                          .bias = constant(graph, sketch, b == INLAY_S8 ? INLAY_S32 : b, 1, &n)};
    const inlay_value left = constant(graph, sketch, a, 2, (int64_t[]){m, k});
    compare(graph, sketch, inlay_matmul(graph, left, constant(graph, sketch, b, 2, (int64_t[]){k, n}), &options));
}

CHECKS(gemm) {
    static const Type types[][3] = {{INLAY_F32, INLAY_F32, INLAY_F32},    {INLAY_F16, INLAY_F16, INLAY_F32},
                                    {INLAY_BF16, INLAY_BF16, INLAY_BF16}, {INLAY_U8, INLAY_S8, INLAY_S32},
                                    {INLAY_S8, INLAY_S8, INLAY_F32},      {INLAY_S8, INLAY_S8, INLAY_U8}};
    static const int shapes[][3] = {{1, 3, 17}, {7, 77, 1}, {26, 301, 43}};
    for (size_t t = 0; t < COUNT_OF(types); t++)
        for (size_t s = 0; s < COUNT_OF(shapes); s++)
            check_product(types[t][0], types[t][1], types[t][2], shapes[s][0], shapes[s][1], shapes[s][2]);
}

typedef struct {
    int64_t groups, inputs, outputs, height, width, taps;
    int32_t stride, dilation;
} Layer;

// Direct with whole and partial bands, from copies and in chunks; depthwise windows; and small groups.
static const Layer layers[] = {{1, 8, 64, 5, 17, 3, 1, 1}, {1, 3, 32, 9, 33, 3, 2, 1},  {2, 18, 21, 6, 5, 3, 2, 2},
                               {1, 12, 16, 4, 9, 1, 1, 1}, {1, 2100, 5, 1, 2, 1, 1, 1}, {19, 1, 1, 6, 9, 3, 1, 1},
                               {16, 1, 1, 7, 8, 3, 2, 1},  {16, 1, 1, 5, 6, 5, 1, 1},   {17, 1, 1, 6, 7, 5, 2, 1},
                               {16, 1, 1, 3, 8, 7, 1, 1},  {18, 1, 1, 5, 4, 2, 1, 2},   {5, 4, 2, 4, 5, 3, 1, 1},
                               {7, 2, 3, 4, 5, 3, 2, 1}};

static inlay_window window_of(const Layer *layer) {
    const int32_t pad = (int32_t)layer->taps / 2 * layer->dilation;
    return (inlay_window){{layer->stride, layer->stride}, {layer->dilation, layer->dilation}, {pad, pad}, {pad, pad}};
}

static void check_convolution(Type type, Type result, const Layer *layer, bool gradient) {
    Sketch *sketch = begin("%s to %s, layer %d%s", type_name(type), type_name(result), (int)(layer - layers),
                           gradient ? ", its gradient" : "");
    inlay_graph *graph = inlay_graph_open();
    const int64_t channels = layer->groups * layer->outputs;
    const int64_t sizes[] = {2, layer->groups * layer->inputs, layer->height, layer->width};
    const inlay_value x = constant(graph, sketch, type, 4, sizes);
    const inlay_value weights =
        constant(graph, sketch, type_is_float(type) ? type : INLAY_S8, 5,
                 (int64_t[]){layer->groups, layer->outputs, layer->inputs, layer->taps, layer->taps});
    inlay_convolution_options options = {window_of(layer), .type = result, .algorithm = INLAY_CONVOLVE_DIRECT};
    if (type_bytes(result) == 1)
        options.scales = inlay_scale(graph, constant(graph, sketch, INLAY_F32, 1, &channels), 0x1p-15f);
    if (result != INLAY_S32) {
        options.bias = constant(graph, sketch, INLAY_F32, 1, &channels);
        options.activation = INLAY_RELU;
    }
    inlay_value y = inlay_convolution(graph, x, weights, &options);
    Descriptor source, given;
    if (gradient) {
        require(inlay_value_descriptor(graph, x, &source) == 0 && inlay_value_descriptor(graph, y, &given) == 0,
                last_error());
        y = inlay_convolution_data_gradient(graph, constant(graph, sketch, type, 4, given.sizes), weights, &source,
                                            &options.window);
    }
    compare(graph, sketch, y);
}

CHECKS(convolution) {
    static const Type types[][2] = {{INLAY_F32, INLAY_F32},
                                    {INLAY_BF16, INLAY_BF16},
                                    {INLAY_U8, INLAY_U8},
                                    {INLAY_S8, INLAY_S8},
                                    {INLAY_S8, INLAY_S32}};
    for (const Layer *layer = layers; layer < layers + COUNT_OF(layers); layer++) {
        for (size_t t = 0; t < COUNT_OF(types); t++)
            check_convolution(types[t][0], types[t][1], layer, false);
        if (layer > layers) // The first one's gradient may use F(4,3), which rounds.
            check_convolution(INLAY_F32, INLAY_F32, layer, true);
    }
}

// F(2,3) only halves its weights, so it too is exact.
CHECKS(winograd) {
    Sketch *sketch = begin("F(2,3)");
    inlay_graph *graph = inlay_graph_open();
    const inlay_value x = constant(graph, sketch, INLAY_F32, 4, (int64_t[]){1, 6, 5, 7});
    const inlay_convolution_options options = {window_of(layers), .algorithm = INLAY_CONVOLVE_WINOGRAD_2};
    compare(graph, sketch,
            inlay_convolution(graph, x, constant(graph, sketch, INLAY_F32, 4, (int64_t[]){21, 6, 3, 3}), &options));
}

CHECKS(window_pooling) {
    for (Type type = INLAY_F32; type <= INLAY_U8; type += INLAY_U8 - INLAY_F32) {
        for (inlay_pooling_kind kind = INLAY_POOL_MAXIMUM; kind <= INLAY_POOL_AVERAGE_WITH_PADDING; kind++) {
            Sketch *sketch = begin("%s, kind %d", type_name(type), kind);
            inlay_graph *graph = inlay_graph_open();
            const inlay_window window = {{2, 2}, .before = {1, 1}, .after = {1, 1}};
            const inlay_value x = constant(graph, sketch, type, 4, (int64_t[]){1, 70, 5, 6});
            compare(graph, sketch, inlay_pooling(graph, x, kind, (int32_t[]){2, 2}, &window));
        }
    }
}
