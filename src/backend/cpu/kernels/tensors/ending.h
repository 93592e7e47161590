// What becomes of the sums of a tensor matmul or a convolution:
//
//     activation((sum + compensation + s32 bias) × scale × token scale + float bias + addend), bounded and rounded
//
// Integer results depend on every rounding, so no product is fused with an addition.
#pragma once

#include <math.h>

#include "backend/cpu/kernels/typed.h"
#include "graph/graph.h"

// A row is one of the weights' outputs. Each pointer is at the first token and the first row, or NULL.
typedef struct Ending {
    Type type, bias_type; // The second is INLAY_NO_TYPE without a bias.
    bool integers;        // The sums are the bits of s32s.
    bool accumulates;     // The result is added to atomically, and has `row_step` elements from row to row.
    Activation activation;
    float lowest, highest;
    const uint8_t *compensation, *bias;
    const float *scales, *token_scales;
    const uint8_t *addends; // Laid out as the result is.
    uint8_t *result;
    size_t token_bytes;
    int64_t row_step, token_scale_step;
} Ending;

// A rectifier is only a bound. A ceiling of 0 is none.
INLINE void ending_activate(Ending *ending, Activation activation, float ceiling) {
    ending->activation = activation == ACTIVATION_RELU ? ACTIVATION_NONE : activation;
    ending->lowest = activation == ACTIVATION_RELU ? 0 : -INFINITY;
    ending->highest = ceiling != 0 ? ceiling : INFINITY;
}

// An Ending's figures for one vector of rows.
typedef struct {
    Words offset;
    Floats scale, bias, lowest, highest;
} Channels;

INLINE Channels load_channels(const Ending *ending, int64_t row, int count) {
    Channels channels = {{0}, splat(1), splat(-0.0f), splat(ending->lowest), splat(ending->highest)};
    if (ending->compensation)
        channels.offset = load_words(ending->compensation + row * sizeof(int32_t));
    if (ending->scales)
        channels.scale = load_as_floats(INLAY_F32, ending->scales + row, count);
    if (ending->bias && ending->bias_type == INLAY_S32)
        channels.offset += load_bytes(ending->bias + row * sizeof(int32_t), count * (int64_t)sizeof(int32_t));
    else if (ending->bias && ending->bias_type == INLAY_F32)
        channels.bias = load_as_floats(INLAY_F32, ending->bias + row * sizeof(float), count);
    else if (ending->bias)
        channels.bias = load_as_floats(ending->bias_type == INLAY_F16 ? INLAY_F16 : INLAY_BF16,
                                       ending->bias + row * sizeof(uint16_t), count);
    return channels;
}

// A whole vector, for an Ending that has only scales, a float bias and bounds.
INLINE void end_vector(Type type, Channels channels, Floats sum, uint8_t *result) {
    const Floats value = sum * channels.scale + channels.bias;
    if (type == INLAY_U8) // Its own range is the only lower bound that can matter.
        store_low_bytes(
            result, (Words)(at_most(above(value, splat(0)), at_most(channels.highest, splat(UINT8_MAX))) + ROUNDER));
    else
        store_floats_as(type, result, at_most(at_least(value, channels.lowest), channels.highest), LANES);
}

// Sums that are in memory, for some tokens and rows.
typedef struct {
    const float *data;
    size_t step; // From token to token.
    int64_t token;
    int token_count, row, row_count;
    const size_t *places; // Of each token's results, in bytes; or NULL if the tokens follow each other.
} Sums;

void ISA(end_sums)(const Ending *ending, const Sums *sums);
