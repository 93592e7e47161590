// Elementwise ops, softmax and norms.
#include "backend/api/builder.h"

_Static_assert((int)INLAY_EXP == (int)ACTIVATION_EXP, "the public activations are the graph's");

inlay_value inlay_add(inlay_graph *graph, inlay_value a, inlay_value b) {
    return builder_add(graph, &(Node){OP_MAP, {a, b}, .map = {.op = OP_ADD}});
}

inlay_value inlay_multiply(inlay_graph *graph, inlay_value a, inlay_value b) {
    return builder_add(graph, &(Node){OP_MAP, {a, b}, .map = {.op = OP_MULTIPLY}});
}

inlay_value inlay_scale(inlay_graph *graph, inlay_value x, float factor) {
    return builder_add(graph, &(Node){OP_MAP, {x}, .map = {OP_SCALE, .factor = factor}});
}

inlay_value inlay_activate(inlay_graph *graph, inlay_value x, inlay_activation activation) {
    return builder_add(graph, &(Node){OP_MAP, {x}, .map = {OP_ACTIVATE, .activation = (Activation)activation}});
}

inlay_value inlay_softmax(inlay_graph *graph, inlay_value x, int32_t axis) {
    return builder_add(graph, &(Node){OP_MAP, {x}, .map = {OP_MAP, .softmax = true, .axis = axis}});
}

inlay_value inlay_layer_norm(inlay_graph *graph, inlay_value x, int32_t axis, inlay_value gain, inlay_value bias,
                             float epsilon) {
    Map map = {OP_NORM, .centred = true, .axis = axis, .epsilon = epsilon};
    return builder_add(graph, &(Node){OP_MAP, {x, gain, bias}, .map = map});
}

inlay_value inlay_rms_norm(inlay_graph *graph, inlay_value x, int32_t axis, inlay_value gain, float epsilon) {
    return builder_add(graph, &(Node){OP_MAP, {x, gain}, .map = {OP_NORM, .axis = axis, .epsilon = epsilon}});
}
