// The ops that make each row from the same row of their inputs.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"

static const float *input(const Call *call, int index, int row) {
    return view_row(call->inputs[index], row);
}

static size_t constant_bytes(const Call *call) {
    return call->node->width * sizeof(float);
}

static void prepare_constant(const Call *call) {
    weight_row_to_floats(call->node->weight, 0, call->prepared);
}

static void lookup(const Call *call, int row, float *out) {
    const Lookup *lookup = &call->node->lookup;
    weight_row_to_floats(lookup->table, place_lookup(call->places[row], lookup), out);
}

static void copy(const Call *call, int row, float *out) {
    int from = call->node->op == OP_WANTED ? call->places[row].token_row : row;
    memcpy(out, input(call, 0, from), call->node->width * sizeof(float));
}

void ISA(apply_elementwise)(Op op, Activation activation, float factor, const float *a, const float *b, int count,
                            float *out) {
    for (int i = 0; i < count; i += LANES) {
        Floats x = load(a + i);
        store(out + i, op == OP_ADD        ? x + load(b + i)
                       : op == OP_MULTIPLY ? x * load(b + i)
                       : op == OP_SCALE    ? x * factor
                                           : activate(activation, x));
    }
}

static void elementwise(const Call *call, int row, float *out) {
    const Node *node = call->node;
    const float *a = input(call, 0, row), *b = node->inputs[1] ? input(call, 1, row) : a;
    ISA(apply_elementwise)(node->op, node->activation, node->factor, a, b, node->width, out);
}

static void blend(const Call *call, int row, float *out) {
    const float *a = input(call, 0, row), *b = input(call, 1, row), *share = input(call, 2, row);
    for (int i = 0, width = call->node->width; i < width; i += LANES)
        store(out + i, multiply_add(load(b + i) - load(a + i), load(share + i), load(a + i)));
}

// A gain or bias, for the span that starts at column `first`.
static const float *norm_parameter(const Call *call, int index, int row, int first) {
    if (!call->node->inputs[index])
        return NULL;
    return input(call, index, row) + first % graph_input(call->graph, call->node, index)->width;
}

static void norm(const Call *call, int row, float *out) {
    const Norm norm = call->node->norm;
    for (int first = 0; first < call->node->width; first += norm.span) {
        const float *x = input(call, 0, row) + first;
        const float *gain = norm_parameter(call, 1, row, first), *bias = norm_parameter(call, 2, row, first);
        normalise(norm, x, gain, bias, out + first);
    }
}

const Kernel ISA(constant) = {.prepared_bytes = constant_bytes, .prepare = prepare_constant};
const Kernel ISA(lookup) = {.row = lookup};
const Kernel ISA(copy) = {.row = copy};
const Kernel ISA(elementwise) = {.row = elementwise};
const Kernel ISA(blend) = {.row = blend};
const Kernel ISA(norm) = {.row = norm};
