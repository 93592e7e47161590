#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/vector.h"

extern const Kernel ISA(constant), ISA(lookup), ISA(copy), ISA(elementwise), ISA(norm), ISA(angles), ISA(rope);
extern const Kernel ISA(matmul), ISA(store), ISA(attend);
extern const Kernel ISA(blend), ISA(linear_attend);
extern const Kernel ISA(convolve), ISA(scan);
extern const Kernel ISA(convolution), ISA(window_pool);
extern const Kernel ISA(input), ISA(attend_span), ISA(pool);
extern const Kernel ISA(gemm), ISA(rnn);
extern const Kernel ISA(route), ISA(routed), ISA(mix), ISA(join);
extern const Kernel ISA(reorder), ISA(pad), ISA(map);

bool ISA(measure)(Pool *pool, MachineLimits *limits, Error *error);

void ISA(quantise)(const float *values, int count, Group *out);

// It reads and writes whole vectors.
void ISA(apply_elementwise)(Op op, Activation activation, float factor, const float *a, const float *b, int count,
                            float *out);

// Writes columns of a row of the call's result, in whichever form it is kept.
INLINE void write_result(const Call *call, int row, int column, const float *values, int count) {
    if (call->node->quantised) {
        ISA(quantise)(values, count, (Group *)view_row(call->output, row) + column / QUANTISED_GROUP);
        return;
    }
    for (int i = 0; i < count; i += LANES)
        store_some((float *)view_row(call->output, row) + column + i, load(values + i), count - i);
}
