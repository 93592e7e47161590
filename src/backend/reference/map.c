// Elementwise ops, softmax, norms and pad, on tensors.
#include "backend/reference/map.h"

#include <math.h>

#include "graph/scalar.h"

static float broadcast(const Operands *operands, int input, const int64_t *index) {
    const Descriptor *tensor = operands->tensors[input];
    int64_t offset = 0;
    for (int axis = 0; tensor && axis < tensor->rank; axis++)
        offset = offset * tensor->sizes[axis] + index[axis] % tensor->sizes[axis];
    return tensor ? (float)operands->in[input][offset] : 0;
}

static void elementwise(const Operands *operands) {
    const Map *map = &operands->node->map;
    const Descriptor *result = &operands->node->tensor;
    Node scalar =
        map->op == OP_SCALE ? (Node){OP_SCALE, .factor = map->factor} : (Node){map->op, .activation = map->activation};
    int64_t index[MAX_RANK] = {0};
    double *out = operands->out;
    do
        *out++ = scalar_apply(&scalar, broadcast(operands, 0, index), broadcast(operands, 1, index));
    while (index_next(index, result->sizes, result->rank));
}

static void softmax(const double *x, int count, int64_t step, double *out) {
    double largest = -INFINITY, sum = 0;
    for (int i = 0; i < count; i++)
        largest = fmax(largest, x[i * step]);
    for (int i = 0; i < count; i++)
        sum += exp(x[i * step] - largest);
    for (int i = 0; i < count; i++)
        out[i * step] = exp(x[i * step] - largest) / sum;
}

static void norm(const Map *map, const double *x, const double *gain, const double *bias, double *out) {
    double mean = 0, variance = 0;
    for (int i = 0; map->centred && i < map->span; i++)
        mean += x[i] / map->span;
    for (int i = 0; i < map->span; i++)
        variance += (x[i] - mean) * (x[i] - mean) / map->span;
    for (int i = 0; i < map->span; i++)
        out[i] = (x[i] - mean) / sqrt(variance + map->epsilon) * (gain ? gain[i] : 1) + (bias ? bias[i] : 0);
}

bool reference_map(const Operands *operands) {
    const Map *map = &operands->node->map;
    const Descriptor *result = &operands->node->tensor;
    if (!map_has_fixed_rows(map)) {
        elementwise(operands);
        return true;
    }
    int64_t step = map->softmax ? descriptor_span(result, map->axis + 1, result->rank) : 1;
    for (int64_t row = 0; row < descriptor_count(result) / map->span; row++) {
        int64_t first = row / step * step * map->span + row % step;
        if (map->softmax)
            softmax(operands->in[0] + first, map->span, step, operands->out + first);
        else
            norm(map, operands->in[0] + first, operands->in[1], operands->in[2], operands->out + first);
    }
    return true;
}

bool reference_pad(const Operands *operands) {
    const Descriptor *x = operands->tensors[0];
    int64_t index[MAX_RANK] = {0};
    double *out = operands->out;
    do {
        int64_t offset = 0;
        for (int axis = 0; axis < x->rank && offset >= 0; axis++) {
            int64_t source = pad_source(&operands->node->pad, axis, index[axis], x->sizes[axis]);
            offset = source < 0 ? -1 : offset * x->sizes[axis] + source;
        }
        *out++ = offset < 0 ? operands->node->pad.fill : operands->in[0][offset];
    } while (index_next(index, operands->node->tensor.sizes, x->rank));
    return true;
}
