// The layers that several translators need.
#include "backend/openvino/ir.h"

Wire ir_convert(Ir *ir, Wire x, Element type) {
    return LAYER_WITH(ir, "Convert", ir_text(ir, "destination_type=\"%s\"", element_name(type)), x);
}

Wire ir_reshape(Ir *ir, Wire x, Shape shape) {
    return LAYER_WITH(ir, "Reshape", "special_zero=\"false\"", x, ir_sizes(ir, shape));
}

Wire ir_transpose(Ir *ir, Wire x, Shape order) {
    return LAYER(ir, "Transpose", x, ir_sizes(ir, order));
}

Wire ir_slice(Ir *ir, Wire x, int axis, int64_t first, int64_t end) {
    return LAYER(ir, "Slice", x, ir_sizes(ir, SHAPE(first)), ir_sizes(ir, SHAPE(end)), ir_sizes(ir, SHAPE(1)),
                 ir_sizes(ir, SHAPE(axis)));
}

Wire ir_gather(Ir *ir, Wire x, Wire indices, int axis) {
    return LAYER_WITH(ir, "Gather", "batch_dims=\"0\"", x, indices, ir_integer(ir, axis));
}

Wire ir_concat(Ir *ir, Wire a, Wire b, int axis) {
    return a && b ? LAYER_WITH(ir, "Concat", ir_text(ir, "axis=\"%d\"", axis), a, b) : a + b;
}

Wire ir_pad(Ir *ir, Wire x, Shape before, Shape after, Wire fill) {
    return LAYER_WITH(ir, "Pad", "pad_mode=\"constant\"", x, ir_sizes(ir, before), ir_sizes(ir, after), fill);
}

Wire ir_reduce(Ir *ir, const char *type, Wire x, int axis) {
    return LAYER_WITH(ir, type, "keep_dims=\"true\"", x, ir_sizes(ir, SHAPE(axis)));
}

Wire ir_matmul(Ir *ir, Wire a, Wire b, bool transpose_b) {
    return LAYER_WITH(ir, "MatMul", transpose_b ? "transpose_b=\"true\"" : NULL, a, b);
}

Wire ir_softmax(Ir *ir, Wire x, int axis) {
    return LAYER_WITH(ir, "Softmax", ir_text(ir, "axis=\"%d\"", axis), x);
}

Wire ir_size_of(Ir *ir, Wire x, int axis) {
    return ir_gather(ir, LAYER_WITH(ir, "ShapeOf", "output_type=\"i64\"", x), ir_sizes(ir, SHAPE(axis)), 0);
}

Wire ir_expand(Ir *ir, Wire x, Wire sizes) {
    return LAYER_WITH(ir, "Broadcast", "mode=\"bidirectional\"", x, sizes);
}

Wire ir_add(Ir *ir, Wire a, Wire b) {
    return b ? LAYER(ir, "Add", a, b) : a;
}

Wire ir_multiply(Ir *ir, Wire a, Wire b) {
    return b ? LAYER(ir, "Multiply", a, b) : a;
}

Wire ir_scale(Ir *ir, Wire x, float factor) {
    return factor == 1 ? x : ir_multiply(ir, x, ir_float(ir, factor));
}

// Veltkamp's split.
Wire ir_round_bits(Ir *ir, Wire x, int bits) {
    Wire large = ir_add(ir, ir_scale(ir, x, (float)(1 << (24 - bits))), x);
    return LAYER(ir, "Subtract", large, LAYER(ir, "Subtract", large, x));
}

Wire ir_activate(Ir *ir, Wire x, Activation activation) {
    static const Layer layers[] = {
        [ACTIVATION_SILU] = {.type = "Swish"},
        [ACTIVATION_GELU] = {"Gelu", .attributes = "approximation_mode=\"ERF\""},
        [ACTIVATION_GELU_TANH] = {"Gelu", .attributes = "approximation_mode=\"TANH\""},
        [ACTIVATION_RELU] = {.type = "Relu"},
        [ACTIVATION_RELU_SQUARED] = {.type = "Relu"},
        [ACTIVATION_SIGMOID] = {.type = "Sigmoid"},
        [ACTIVATION_TANH] = {.type = "Tanh"},
        [ACTIVATION_SOFTPLUS] = {.type = "SoftPlus"},
        [ACTIVATION_EXP] = {.type = "Exp"},
    };
    if (activation == ACTIVATION_NONE)
        return x;
    x = LAYER_WITH(ir, layers[activation].type, layers[activation].attributes, x);
    return activation == ACTIVATION_RELU_SQUARED ? ir_multiply(ir, x, x) : x;
}

Wire ir_elementwise(Ir *ir, Op op, Wire a, Wire b, float factor, Activation activation) {
    if (op == OP_ADD || op == OP_MULTIPLY)
        return (op == OP_ADD ? ir_add : ir_multiply)(ir, a, b);
    return op == OP_SCALE ? ir_scale(ir, a, factor) : ir_activate(ir, a, activation);
}

// Spelt as the plugins expect it, so that they make one kernel of it.
Wire ir_normalise(Ir *ir, Wire x, float epsilon, bool centred) {
    if (centred)
        x = LAYER(ir, "Subtract", x, ir_reduce(ir, "ReduceMean", x, -1));
    Wire variance = ir_reduce(ir, "ReduceMean", LAYER(ir, "Power", x, ir_float(ir, 2)), -1);
    Wire deviation = LAYER(ir, "Sqrt", ir_add(ir, variance, ir_float(ir, epsilon)));
    return ir_multiply(ir, x, LAYER(ir, "Power", deviation, ir_float(ir, -1)));
}
