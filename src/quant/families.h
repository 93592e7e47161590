// The block formats, one file a family.
#pragma once

#include <string.h>

#include "quant/format.h"

extern const Format format_q4_0, format_q4_1, format_q5_0, format_q5_1, format_q8_0;
extern const Format format_q4_k, format_q5_k, format_q6_k;
extern const Format format_mxfp4;

static inline uint16_t read_half(const uint8_t *bytes) {
    uint16_t half;
    memcpy(&half, bytes, sizeof half);
    return half;
}

// The low nibbles of `count` bytes give the first `count` codes, and the high nibbles the next.
static inline void split_nibbles(const uint8_t *restrict bytes, int count, uint8_t *restrict codes) {
    for (int i = 0; i < count; i++) {
        codes[i] = bytes[i] & 15;
        codes[count + i] = bytes[i] >> 4;
    }
}
