// Each rotated column becomes column × cosine + partner × signed sine.
#include <math.h>

#include "backend/cpu/kernels/ops.h"

static void angles(const Call *call, int row, float *out) {
    const Rope *rope = &call->node->rope;
    float *cosines = out, *sines = out + 2 * rope->pair_count;
    for (int pair = 0; pair < rope->pair_count; pair++) {
        int a = rope->neighbours ? 2 * pair : pair, b = a + (rope->neighbours ? 1 : rope->pair_count);
        float angle = (float)place_rope_position(call->places[row], rope, pair) * rope->frequencies[pair];
        cosines[a] = cosines[b] = cosf(angle) * rope->magnitude;
        sines[b] = sinf(angle) * rope->magnitude;
        sines[a] = -sines[b];
    }
}

// Neighbours are each other's partners.
INLINE void rotate(bool neighbours, const float *x, const float *partners, const float *cosines, const float *sines,
                   int count, float *out) {
    for (int i = 0; i < count; i += LANES) {
        Floats partner = neighbours ? swap_lanes(load(partners + i), 1) : load(partners + i);
        store_some(out + i, multiply_add(partner, load(sines + i), load(x + i) * load(cosines + i)), count - i);
    }
}

static void rope(const Call *call, int row, float *out) {
    const Rope rope = call->node->rope;
    int half = rope.pair_count, rotated = 2 * half;
    const float *x = view_row(call->inputs[0], row), *cosines = view_row(call->inputs[1], row);
    const float *sines = cosines + rotated, *end = x + call->node->width;
    for (; x < end; x += rope.head_size, out += rope.head_size) {
        if (rope.neighbours) {
            rotate(true, x, x, cosines, sines, rotated, out);
        } else {
            rotate(false, x, x + half, cosines, sines, half, out);
            rotate(false, x + half, x, cosines + half, sines + half, half, out + half);
        }
        if (rotated < rope.head_size)
            memcpy(out + rotated, x + rotated, (rope.head_size - rotated) * sizeof(float));
    }
}

const Kernel ISA(angles) = {.row = angles};
const Kernel ISA(rope) = {.row = rope};
