// The ops that bring an encoder's rows in, and that make one row of each span.
#include <math.h>

#include "backend/cpu/kernels/ops.h"

static void input(const Call *call, int row, float *out) {
    const float *given = place_input(call->places[row], call->node->width);
    memcpy(out, given ? given : view_row(call->inputs[0], row), call->node->width * sizeof(float));
}

static void pool(const Call *call, int row, float *out) {
    const Place place = call->places[row];
    const Pooling pooling = call->node->pooling;
    const int first = place.span->first_row, count = pooling == POOL_FIRST ? 1 : place.span->count;
    const int width = call->node->width;
    memcpy(out, view_row(call->inputs[0], first), width * sizeof(float));
    for (int token = first + 1; token < first + count; token++)
        for (int i = 0; i < width; i += LANES) {
            Floats so_far = load(out + i), next = load((float *)view_row(call->inputs[0], token) + i);
            // Written so that a NaN on either side stays.
            store(out + i,
                  pooling == POOL_MAX ? choose(so_far >= -INFINITY, at_least(next, so_far), so_far) : so_far + next);
        }
    for (int i = 0; pooling == POOL_MEAN && i < width; i += LANES)
        store(out + i, load(out + i) / (float)count);
}

const Kernel ISA(input) = {.row = input};
const Kernel ISA(pool) = {.row = pool};
