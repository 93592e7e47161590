#include "graph/scalar.h"

#include <math.h>

float scalar_activate(Activation activation, float x) {
    double wide = x;
    switch (activation) {
    case ACTIVATION_SILU:
        return (float)(wide / (1 + exp(-wide)));
    case ACTIVATION_GELU:
        return (float)(wide * erfc(-wide * M_SQRT1_2) / 2);
    case ACTIVATION_GELU_TANH:
        return (float)(wide * (1 + tanh(sqrt(M_2_PI) * (wide + 0.044715 * wide * wide * wide))) / 2);
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_RELU_SQUARED:
        return x < 0 ? 0 : x * x;
    case ACTIVATION_SIGMOID:
        return (float)(1 / (1 + exp(-wide)));
    case ACTIVATION_TANH:
        return (float)tanh(wide);
    case ACTIVATION_SOFTPLUS:
        return (float)(fmax(wide, 0) + log1p(exp(-fabs(wide))));
    case ACTIVATION_EXP:
        return (float)exp(wide);
    case ACTIVATION_NONE:
        break;
    }
    return x;
}

bool op_is_elementwise(Op op) {
    return op == OP_ADD || op == OP_MULTIPLY || op == OP_SCALE || op == OP_ACTIVATE;
}

float scalar_apply(const Node *node, float a, float b) {
    switch (node->op) {
    case OP_ADD:
        return a + b;
    case OP_MULTIPLY:
        return a * b;
    case OP_SCALE:
        return a * node->factor;
    default:
        return scalar_activate(node->activation, a);
    }
}
