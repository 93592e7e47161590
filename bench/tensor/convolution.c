// The distinct layers of ResNet-50 and MobileNet on one image, each with its bias and ReLU. The int8 kind is u8 × s8,
// scaled for each channel to u8.
#include <stdio.h>

#include "bench.h"

typedef struct {
    int64_t size, inputs, outputs, taps, stride, groups; // The channels are those of all groups.
} Layer;

typedef struct {
    const char *name;
    inlay_type data, weights;
} Kind;

static const Kind kinds[] = {
    {"f32", INLAY_F32, INLAY_F32}, {"bf16", INLAY_BF16, INLAY_BF16}, {"int8", INLAY_U8, INLAY_S8}};

typedef struct {
    int64_t x[4], weights[5], result[4];
    int grouped;
} Sizes;

static Runner ours(const Kind *kind, Layer layer, const Sizes *sizes) {
    const int32_t stride = (int32_t)layer.stride, pad = (int32_t)layer.taps / 2;
    const inlay_descriptor x = describe(kind->data, 4, sizes->x, "any"),
                           result = describe(kind->data, 4, sizes->result, "any");
    inlay_graph *graph = inlay_graph_open();
    inlay_value weights = random_constant(graph, kind->weights, 4 + sizes->grouped, sizes->weights + !sizes->grouped);
    inlay_convolution_options options = {
        .window = {.strides = {stride, stride}, .before = {pad, pad}, .after = {pad, pad}},
        .scales = kind->weights == INLAY_S8 ? random_constant(graph, INLAY_F32, 1, &layer.outputs) : 0,
        .bias = random_constant(graph, INLAY_F32, 1, &layer.outputs),
        .activation = INLAY_RELU,
        .type = kind->data};
    inlay_graph_output(graph, inlay_convolution(graph, inlay_graph_input(graph, &x), weights, &options), &result);
    return ours_compile(graph);
}

// Its `run` is NULL where oneDNN has no such convolution.
static Runner theirs(const Kind *kind, Layer layer, const Sizes *sizes) {
    const dnnl_dims_t strides = {layer.stride, layer.stride}, padding = {layer.taps / 2, layer.taps / 2},
                      dilations = {0};
    const dnnl_memory_desc_t channels = their_descriptor(INLAY_F32, 1, &layer.outputs, dnnl_x);
    dnnl_post_ops_t steps;
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t description;
    MUST(dnnl_post_ops_create(&steps));
    MUST(dnnl_post_ops_append_eltwise(steps, dnnl_eltwise_relu, 0, 0));
    MUST(dnnl_primitive_attr_create(&attributes));
    MUST(dnnl_primitive_attr_set_post_ops(attributes, steps));
    if (kind->weights == INLAY_S8)
        MUST(dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_WEIGHTS, sizes->grouped ? 3 : 1));
    dnnl_status_t status = dnnl_convolution_forward_primitive_desc_create(
        &description, engine, dnnl_forward_inference, dnnl_convolution_auto,
        their_descriptor(kind->data, 4, sizes->x, dnnl_format_tag_any),
        their_descriptor(kind->weights, 4 + sizes->grouped, sizes->weights + !sizes->grouped, dnnl_format_tag_any),
        channels, their_descriptor(kind->data, 4, sizes->result, dnnl_format_tag_any), strides, dilations, padding,
        padding, attributes);
    dnnl_primitive_attr_destroy(attributes);
    dnnl_post_ops_destroy(steps);
    if (status == dnnl_unimplemented)
        return (Runner){0};
    MUST(status);
    Runner runner = theirs_create(description, NULL);
    if (kind->weights == INLAY_S8)
        theirs_add(runner, DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, channels);
    return runner;
}

static void race_layer(const Kind *kind, Layer layer) {
    char name[64];
    snprintf(name, sizeof name, "%s %d: %d>%d %dx%d/%d g%d", kind->name, (int)layer.size, (int)layer.inputs,
             (int)layer.outputs, (int)layer.taps, (int)layer.taps, (int)layer.stride, (int)layer.groups);
    if (!wanted(name))
        return;
    const int64_t side = divide_up(layer.size, layer.stride), inputs = layer.inputs / layer.groups;
    const Sizes sizes = {{1, layer.inputs, layer.size, layer.size},
                         {layer.groups, layer.outputs / layer.groups, inputs, layer.taps, layer.taps},
                         {1, layer.outputs, side, side},
                         layer.groups > 1};
    const Runner other = theirs(kind, layer, &sizes);
    if (other.run)
        race(name, ours(kind, layer, &sizes), other,
             2.0 * (double)(side * side * layer.outputs * inputs * layer.taps * layer.taps));
    else
        printf("oneDNN has no %s on this processor\n", name);
}

static void race_layers(const Layer *layers, size_t count) {
    for (const Kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
        for (size_t i = 0; i < count; i++)
            race_layer(kind, layers[i]);
    floor_of_mean(1.1);
    floor_of_worst(0.7);
}

void bench_resnet(void) {
    static const Layer layers[] = {
        {224, 3, 64, 7, 2, 1},   {56, 64, 64, 1, 1, 1},    {56, 64, 64, 3, 1, 1},    {56, 64, 256, 1, 1, 1},
        {56, 256, 64, 1, 1, 1},  {56, 256, 128, 1, 1, 1},  {56, 128, 128, 3, 2, 1},  {56, 256, 512, 1, 2, 1},
        {28, 128, 512, 1, 1, 1}, {28, 512, 128, 1, 1, 1},  {28, 128, 128, 3, 1, 1},  {28, 512, 256, 1, 1, 1},
        {28, 256, 256, 3, 2, 1}, {28, 512, 1024, 1, 2, 1}, {14, 256, 1024, 1, 1, 1}, {14, 1024, 256, 1, 1, 1},
        {14, 256, 256, 3, 1, 1}, {14, 1024, 512, 1, 1, 1}, {14, 512, 512, 3, 2, 1},  {14, 1024, 2048, 1, 2, 1},
        {7, 512, 2048, 1, 1, 1}, {7, 2048, 512, 1, 1, 1},  {7, 512, 512, 3, 1, 1},
    };
    race_layers(layers, COUNT_OF(layers));
}

void bench_mobile(void) {
    static const Layer layers[] = {
        {224, 3, 32, 3, 2, 1},   {112, 32, 32, 3, 1, 32},     {112, 32, 64, 1, 1, 1},   {112, 64, 64, 3, 2, 64},
        {56, 64, 128, 1, 1, 1},  {56, 128, 128, 3, 1, 128},   {56, 128, 128, 1, 1, 1},  {56, 128, 128, 3, 2, 128},
        {28, 128, 256, 1, 1, 1}, {28, 256, 256, 3, 1, 256},   {28, 256, 256, 1, 1, 1},  {28, 256, 256, 3, 2, 256},
        {14, 256, 512, 1, 1, 1}, {14, 512, 512, 3, 1, 512},   {14, 512, 512, 1, 1, 1},  {14, 512, 512, 3, 2, 512},
        {7, 512, 1024, 1, 1, 1}, {7, 1024, 1024, 3, 1, 1024}, {7, 1024, 1024, 1, 1, 1},
    };
    race_layers(layers, COUNT_OF(layers));
}

// Layers of other networks: VGG, MobileNet 2, EfficientNet, ResNeXt, ConvNeXt, ViT, Inception, YOLO, AlexNet,
// SqueezeNet, DenseNet, RegNet and ShuffleNet.
void bench_layers(void) {
    static const Layer layers[] = {
        {112, 128, 128, 3, 1, 1},  {28, 512, 512, 3, 1, 1},   {56, 24, 144, 1, 1, 1},    {56, 144, 24, 1, 1, 1},
        {28, 240, 240, 5, 1, 240}, {28, 256, 256, 3, 1, 32},  {14, 384, 384, 7, 1, 384}, {209, 3, 768, 15, 16, 1},
        {35, 48, 64, 5, 1, 1},     {40, 96, 96, 3, 1, 1},     {27, 64, 192, 5, 1, 1},    {55, 16, 64, 3, 1, 1},
        {28, 128, 32, 3, 1, 1},    {57, 144, 144, 5, 2, 144}, {56, 72, 72, 3, 1, 72},    {14, 320, 320, 3, 1, 20},
        {28, 116, 116, 1, 1, 1},   {56, 128, 128, 3, 1, 32},  {128, 1, 32, 5, 1, 1},     {160, 32, 64, 3, 2, 1},
    };
    race_layers(layers, COUNT_OF(layers));
}
