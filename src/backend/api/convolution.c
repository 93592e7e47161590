// Convolution and pooling.
#include "backend/api/builder.h"

static const inlay_window no_window;
static const inlay_convolution_options no_options;

inlay_value inlay_convolution(inlay_graph *graph, inlay_value x, inlay_value weights,
                              const inlay_convolution_options *options) {
    const inlay_convolution_options given = options ? *options : no_options;
    Convolution convolution = {given.window, INLAY_FORWARD, given.algorithm, given.type, (Activation)given.activation,
                               given.ceiling};
    return builder_add(
        graph, &(Node){OP_CONVOLUTION, {x, weights, given.bias, given.scales, given.sum}, .convolution = convolution});
}

static Value add_gradient(inlay_graph *graph, Value first, Value second, const Descriptor *result,
                          const inlay_window *window, inlay_direction direction) {
    if (!builder_descriptor(graph, result,
                            direction == INLAY_BACKWARD_DATA ? "descriptor of x" : "weights' descriptor"))
        return NO_VALUE;
    Convolution convolution = {.window = window ? *window : no_window, .direction = direction};
    Node node = {OP_CONVOLUTION, {first, second}, .convolution = convolution};
    descriptor_any(&node.tensor, result->type, result->rank, result->sizes, &graph->error);
    return builder_add(graph, &node);
}

inlay_value inlay_convolution_data_gradient(inlay_graph *graph, inlay_value gradient, inlay_value weights,
                                            const inlay_descriptor *x, const inlay_window *window) {
    return add_gradient(graph, gradient, weights, x, window, INLAY_BACKWARD_DATA);
}

inlay_value inlay_convolution_weights_gradient(inlay_graph *graph, inlay_value x, inlay_value gradient,
                                               const inlay_descriptor *weights, const inlay_window *window) {
    return add_gradient(graph, x, gradient, weights, window, INLAY_BACKWARD_WEIGHTS);
}

inlay_value inlay_pooling(inlay_graph *graph, inlay_value x, inlay_pooling_kind kind, const int32_t *taps,
                          const inlay_window *window) {
    const Descriptor *tensor = builder_tensor(graph, x, "x");
    if (!tensor || !builder_given(graph, taps, "list of taps"))
        return NO_VALUE;
    WindowPool pool = {.window = window ? *window : no_window, .kind = kind};
    for (int axis = 0; axis < smaller(tensor->rank - 2, WINDOW_AXES); axis++)
        pool.sizes[axis] = taps[axis];
    return builder_add(graph, &(Node){OP_WINDOW_POOL, {x}, .window_pool = pool});
}
