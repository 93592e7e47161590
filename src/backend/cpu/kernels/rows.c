// The ops that make each row from the same row of their inputs.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"

static const float *input(const Call *call, int index, int row) {
    return view_row(call->inputs[index], row);
}

static size_t constant_bytes(const Node *node) {
    return node->width * sizeof(float);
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

static void elementwise(const Call *call, int row, float *out) {
    const Node node = *call->node;
    const float *a = input(call, 0, row), *b = node.inputs[1] ? input(call, 1, row) : a;
    for (int i = 0; i < node.width; i += LANES) {
        Floats x = load(a + i);
        store(out + i, node.op == OP_ADD        ? x + load(b + i)
                       : node.op == OP_MULTIPLY ? x * load(b + i)
                       : node.op == OP_SCALE    ? x * node.factor
                                                : activate(node.activation, x));
    }
}

// The mean of (x − centre), or of its square. Two sums hide the addition's latency.
INLINE float mean_of(const float *x, int count, float centre, bool squared) {
    Floats sum = splat(0), other = splat(0);
    for (int i = 0; i < count; i += LANES) {
        Floats value = keep_some(load(x + i) - centre, count - i), next = other;
        other = squared ? multiply_add(value, value, sum) : value + sum;
        sum = next;
    }
    return sum_lanes(sum + other)[0] / (float)count;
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
        float mean = norm.centred ? mean_of(x, norm.span, 0, false) : 0;
        float variance = mean_of(x, norm.span, mean, true);
        // An overflow must not pass for a row of zeros.
        float factor = isinf(variance) ? NAN : 1 / sqrtf(variance + norm.epsilon);
        for (int i = 0; i < norm.span; i += LANES) {
            Floats value = (load(x + i) - mean) * factor;
            value = gain ? value * load(gain + i) : value;
            store_some(out + first + i, bias ? value + load(bias + i) : value, norm.span - i);
        }
    }
}

const Kernel ISA(constant) = {.prepared_bytes = constant_bytes, .prepare = prepare_constant};
const Kernel ISA(lookup) = {.row = lookup};
const Kernel ISA(copy) = {.row = copy};
const Kernel ISA(elementwise) = {.row = elementwise};
const Kernel ISA(norm) = {.row = norm};
