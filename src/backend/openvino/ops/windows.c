// Convolution, its gradients, and pooling. Padding is always a layer of its own, which the plugins fuse where they can.
#include <math.h>

#include "backend/openvino/ops/tensors.h"
#include "graph/ops.h"

// Each list has an item for each axis that the window slides along.
typedef struct {
    Geometry geometry;
    Shape sources, results, taps, strides, dilations;
    Shape before, after; // What makes the windows fit the source exactly. `after` may be negative.
} Windows;

static Windows windows_of(const Translation *t, const Node *node) {
    int rank = input_tensor(t->graph, node, 0)->rank - 2;
    Shape list = {.rank = rank};
    Windows windows = {window_geometry(t->graph, node), list, list, list, list, list, list, list};
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &windows.geometry.axes[WINDOW_AXES - rank + i];
        windows.sources.sizes[i] = axis->source;
        windows.results.sizes[i] = axis->result;
        windows.taps.sizes[i] = axis->taps;
        windows.strides.sizes[i] = axis->stride;
        windows.dilations.sizes[i] = axis->dilation;
        windows.before.sizes[i] = axis->before;
        windows.after.sizes[i] =
            (axis->result - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1 - axis->before - axis->source;
    }
    return windows;
}

static Wire padded(Ir *ir, const Windows *windows, Wire x, float fill) {
    return ir_pad(ir, x, shape_join(SHAPE(0, 0), windows->before), shape_join(SHAPE(0, 0), windows->after),
                  ir_float(ir, fill));
}

static const char *sliding(Ir *ir, Shape strides, Shape dilations) {
    const char *zeros = ir_list(ir, (Shape){.rank = strides.rank});
    return ir_text(ir, "strides=\"%s\" dilations=\"%s\" pads_begin=\"%s\" pads_end=\"%s\" auto_pad=\"explicit\"",
                   ir_list(ir, strides), ir_list(ir, dilations), zeros, zeros);
}

// The images take the place of the channels that are summed, and the result's gradient slides over the source.
static Wire weights_gradient(Ir *ir, const Windows *windows, Wire x, Wire gradient) {
    const Geometry *g = &windows->geometry;
    x = ir_transpose(ir, ir_reshape(ir, x, SHAPE(g->images, g->groups, g->inputs, ANY_SIZE)), SHAPE(2, 1, 0, 3));
    x = ir_reshape(ir, x, shape_join(SHAPE(g->inputs, g->groups * g->images), windows->sources));
    gradient = ir_transpose(ir, ir_reshape(ir, gradient, SHAPE(g->images, ANY_SIZE, shape_count(windows->results))),
                            SHAPE(1, 0, 2));
    gradient = ir_reshape(ir, gradient, shape_join(SHAPE(g->groups, g->outputs, g->images), windows->results));
    Wire sums = LAYER_WITH(ir, "GroupConvolution", sliding(ir, windows->dilations, windows->strides),
                           padded(ir, windows, x, 0), gradient);
    return ir_transpose(ir, ir_reshape(ir, sums, SHAPE(g->inputs, ANY_SIZE, g->taps)), SHAPE(1, 0, 2));
}

// The gradient is spread out with zeros, and the taps slide over it in reverse. The CPU plugin's own op refuses some
// dilated windows.
static Wire data_gradient(Ir *ir, const Windows *windows, Wire gradient, Wire weights) {
    const Geometry *g = &windows->geometry;
    Shape ones = {windows->taps.rank, {1, 1, 1}};
    gradient = ir_pad(ir, gradient, (Shape){.rank = ones.rank + 2}, shape_join(SHAPE(0, 0), ones), ir_float(ir, 0));
    for (int i = 0; i < ones.rank; i++) {
        const WindowAxis *axis = &g->axes[WINDOW_AXES - ones.rank + i];
        int64_t reach = (axis->taps - 1) * axis->dilation, count = axis->source + reach;
        int32_t *sources = ir_allocate(ir, count, sizeof *sources);
        for (int64_t j = 0, at = axis->before - reach; sources && j < count; j++, at++)
            sources[j] =
                (int32_t)(at < 0 || at % axis->stride ? axis->result : smaller(at / axis->stride, axis->result));
        gradient = ir_gather(ir, gradient, ir_constant(ir, ELEMENT_I32, SHAPE(count), sources), i + 2);
    }
    weights =
        ir_transpose(ir, ir_reshape(ir, weights, SHAPE(g->groups, g->outputs, g->inputs, g->taps)), SHAPE(0, 2, 1, 3));
    weights = ir_gather(ir, weights, LAYER(ir, "Subtract", ir_integer(ir, g->taps - 1), ir_count_up(ir, g->taps)), 3);
    weights = ir_reshape(ir, weights, shape_join(SHAPE(g->groups, g->inputs, g->outputs), windows->taps));
    return LAYER_WITH(ir, "GroupConvolution", sliding(ir, ones, windows->dilations), gradient, weights);
}

static Wire convolved(Translation *t, const Node *node, const Windows *windows) {
    Ir *ir = &t->ir;
    const Geometry *g = &windows->geometry;
    Wire x = float_operand(t, node, CONVOLUTION_SOURCE), weights = float_operand(t, node, CONVOLUTION_WEIGHTS);
    if (node->convolution.direction == INLAY_BACKWARD_WEIGHTS)
        return ir_reshape(ir, weights_gradient(ir, windows, x, weights), tensor_shape(&node->tensor));
    if (node->convolution.direction == INLAY_BACKWARD_DATA)
        return data_gradient(ir, windows, x, weights);
    weights = ir_reshape(ir, weights, shape_join(SHAPE(g->groups, g->outputs, g->inputs), windows->taps));
    return LAYER_WITH(ir, "GroupConvolution", sliding(ir, windows->strides, windows->dilations),
                      padded(ir, windows, x, 0), weights);
}

// Integers are summed as f32, and past 2²⁴ that would no longer be exact.
bool takes_convolution(const Device *device, const Graph *graph, const Node *node) {
    Geometry geometry = window_geometry(graph, node);
    int64_t largest_sum = (int64_t)geometry.inputs * geometry.taps * UINT8_MAX * -INT8_MIN;
    return takes_tensors(device, graph, node) &&
           (type_is_float(input_tensor(graph, node, 0)->type) || largest_sum <= 1 << 24);
}

static Wire by_channel(Translation *t, const Node *node, int index) {
    Shape shape = {node->tensor.rank, {1, ANY_SIZE, 1, 1, 1}};
    return node->inputs[index] ? ir_reshape(&t->ir, float_operand(t, node, index), shape) : 0;
}

Wire translate_convolution(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Convolution *convolution = &node->convolution;
    Windows windows = windows_of(t, node);
    Wire x = convolved(t, node, &windows);
    x = ir_multiply(ir, x, by_channel(t, node, CONVOLUTION_SCALES));
    x = ir_add(ir, x, by_channel(t, node, CONVOLUTION_BIAS));
    x = ir_activate(ir, ir_add(ir, x, float_operand(t, node, CONVOLUTION_SUM)), convolution->activation);
    if (convolution->ceiling != 0)
        x = LAYER(ir, "Minimum", x, ir_float(ir, convolution->ceiling));
    return tensor_result(t, node, x);
}

// How many taps of each window are not padding, and at least 1.
static Wire tap_counts(Ir *ir, const Windows *windows) {
    float *counts = ir_allocate(ir, shape_count(windows->results), sizeof *counts);
    int64_t index[MAX_RANK] = {0};
    for (float *count = counts; count && count < counts + shape_count(windows->results); count++) {
        int64_t product = 1;
        for (int i = 0; i < windows->results.rank; i++) {
            int64_t inside = 0, at = index[i] * windows->strides.sizes[i] - windows->before.sizes[i];
            for (int64_t tap = 0; tap < windows->taps.sizes[i]; tap++, at += windows->dilations.sizes[i])
                inside += at >= 0 && at < windows->sources.sizes[i];
            product *= inside;
        }
        *count = (float)larger(product, 1);
        index_next(index, windows->results.sizes, windows->results.rank);
    }
    return ir_constant(ir, ELEMENT_F32, windows->results, counts);
}

// An average is a sum by a convolution with ones, and one division, so that integers round as they should.
Wire translate_window_pool(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    Windows windows = windows_of(t, node);
    inlay_pooling_kind kind = node->window_pool.kind;
    const char *attributes = sliding(ir, windows.strides, windows.dilations);
    Wire x = padded(ir, &windows, float_operand(t, node, 0), kind == INLAY_POOL_MAXIMUM ? -INFINITY : 0);
    if (kind == INLAY_POOL_MAXIMUM) {
        attributes = ir_text(ir, "%s kernel=\"%s\" rounding_type=\"floor\"", attributes, ir_list(ir, windows.taps));
        return tensor_result(t, node, ir_layer(ir, (Layer){"MaxPool", attributes, .outputs = 2}, &x, 1));
    }
    Shape filters = shape_join(SHAPE(windows.geometry.groups, 1, 1), windows.taps);
    Wire sums =
        LAYER_WITH(ir, "GroupConvolution", attributes, x, ir_expand(ir, ir_float(ir, 1), ir_sizes(ir, filters)));
    Wire counts =
        kind == INLAY_POOL_AVERAGE_WITH_PADDING ? ir_float(ir, (float)windows.geometry.taps) : tap_counts(ir, &windows);
    return tensor_result(t, node, LAYER(ir, "Divide", sums, counts));
}
