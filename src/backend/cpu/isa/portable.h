// The compiler's generic vectors, for any little-endian processor. lanes.h says what each part does.
#pragma once

#define LANES 4
#include "backend/cpu/isa/lanes.h"
#include "backend/cpu/isa/signed_dot.h"
#include "tensor/half.h"

enum { TILE_STRIPS = 2, TILE_TOKENS = 2, STREAMED_TOKENS = 2, FLOAT_TOKENS = 2, PANEL_GROUPS = 32 };

typedef int16_t Shorts __attribute__((vector_size(4 * LANES)));
typedef uint16_t UnsignedShorts __attribute__((vector_size(4 * LANES)));

// Rounds twice: without the instruction, a fused one is a slow call.
INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
    return a * b + c;
}

INLINE Ints pick(Ints mask, Ints chosen, Ints otherwise) {
    return (mask & chosen) | (~mask & otherwise);
}

INLINE Floats at_least(Floats x, Floats bound) {
    return (Floats)pick(x < bound, (Ints)bound, (Ints)x);
}

INLINE Floats at_most(Floats x, Floats bound) {
    return (Floats)pick(x > bound, (Ints)bound, (Ints)x);
}

INLINE Words larger_words(Words a, Words b) {
    return (Words)pick((Ints)a > (Ints)b, (Ints)a, (Ints)b);
}

INLINE Floats swap_lanes(Floats x, int distance) {
    return (Floats){x[distance], x[1 ^ distance], x[2 ^ distance], x[3 ^ distance]};
}

INLINE Words zip(Words a, Words b, bool upper) {
    return upper ? (Words){a[2], b[2], a[3], b[3]} : (Words){a[0], b[0], a[1], b[1]};
}

static inline Floats widen_halves(const void *halves) {
    uint16_t in[LANES];
    memcpy(in, halves, sizeof in);
    return (Floats){f16_to_float(in[0]), f16_to_float(in[1]), f16_to_float(in[2]), f16_to_float(in[3])};
}

static inline void narrow_halves(void *halves, Floats x) {
    uint16_t out[LANES] = {f16_from_float(x[0]), f16_from_float(x[1]), f16_from_float(x[2]), f16_from_float(x[3])};
    memcpy(halves, out, sizeof out);
}

INLINE Ints widen_bytes(const void *bytes) {
    const int8_t *in = bytes;
    return (Ints){in[0], in[1], in[2], in[3]};
}

INLINE void narrow_bytes(void *bytes, Ints x) {
    int8_t out[LANES] = {(int8_t)x[0], (int8_t)x[1], (int8_t)x[2], (int8_t)x[3]};
    memcpy(bytes, out, sizeof out);
}

static inline Words look_up_bytes(const void *table, Words bytes) {
    uint8_t each[sizeof bytes];
    memcpy(each, &bytes, sizeof each);
    for (size_t i = 0; i < sizeof each; i++)
        each[i] = ((const uint8_t *)table)[each[i]];
    memcpy(&bytes, each, sizeof each);
    return bytes;
}

INLINE CodeSum dot_sum_codes(const void *codes) {
    CodeSum sum = {0, 0};
    for (int i = 0; i < 16; i++)
        sum.lower += ((const int8_t *)codes)[i];
    return sum;
}

INLINE Shorts even_bytes(Words x) {
    return (Shorts)((UnsignedShorts)x << 8) >> 8;
}

INLINE Words add_halves(Shorts halves) {
    return (Words)((Ints)((Words)halves << 16) >> 16) + (Words)((Ints)halves >> 16);
}

// Two products fit in 16 bits, since inputs stay within ±127.
INLINE Words dot_add(Words dot, Words weights, Words inputs, int bits) {
    weights = signed_weights(weights, bits);
    return dot + add_halves(even_bytes(weights) * even_bytes(inputs) + ((Shorts)weights >> 8) * ((Shorts)inputs >> 8));
}

INLINE Words add_byte_products(Words sums, Words unsigned_bytes, Words signed_bytes) {
    Shorts even = (Shorts)(unsigned_bytes & 0x00ff00ff), odd = (Shorts)((UnsignedShorts)unsigned_bytes >> 8);
    return sums + add_halves(even * even_bytes(signed_bytes)) + add_halves(odd * ((Shorts)signed_bytes >> 8));
}

#define SETTLE(x) (void)(x)

#define PEAK_INTEGER(sum, a) ((sum) = (Floats)dot_add((Words)(sum), (Words)(sum), (Words)(a), 4))
#define PEAK_FLOAT(sum, a) ((sum) = multiply_add(sum, a, a))
