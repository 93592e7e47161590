// Vectors of any element type, from and to the caller's memory. Each function touches `count` elements at most.
#pragma once

#include "backend/cpu/kernels/vector.h"
#include "tensor/type.h"

typedef uint16_t HalfWords __attribute__((vector_size(2 * LANES)));

// Up to a vector of bytes. The rest is zeros.
INLINE Words load_bytes(const void *address, int64_t bytes) {
    return bytes >= (int64_t)sizeof(Words) ? load_words(address) : load_first(address, (int)bytes);
}

// Of a float type.
INLINE Floats load_as_floats(Type type, const void *address, int count) {
    Words part;
    if (count < LANES) {
        part = load_first(address, count * type_bytes(type));
        address = &part;
    }
    if (type != INLAY_BF16)
        return type == INLAY_F16 ? widen_halves(address) : (Floats)load_words(address);
    HalfWords halves;
    memcpy(&halves, address, sizeof halves);
    return (Floats)(__builtin_convertvector(halves, Words) << 16);
}

// To nearest even. The result saturates, for s32 at the last float below 2³¹, and a NaN gives the type's lowest.
INLINE Ints round_to_integers(Type type, Floats x) {
    x = choose(x >= (float)type_lowest(type), x, splat((float)type_lowest(type)));
    x = at_most(x, splat(type == INLAY_S32 ? 0x1.fffffep30f : (float)type_highest(type)));
    if (type != INLAY_S32)
        return (Ints)(x + ROUNDER) - (Ints)splat(ROUNDER);
    const Floats rounder = (Floats)(((Words)x & 0x80000000) | (Words)splat(0x1p23f));
    x = choose((x < 0x1p23f) & (x > -0x1p23f), x + rounder - rounder, x);
    return __builtin_convertvector(x, Ints);
}

INLINE HalfWords round_to_bfloats(Floats x) {
    const Words bits = (Words)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    const Ints is_nan = (Ints)(bits & 0x7fffffff) > 0x7f800000;
    return __builtin_convertvector((Words)choose(is_nan, (Floats)(bits | 0x400000), (Floats)rounded) >> 16, HalfWords);
}

INLINE void store_bytes(void *address, Words words, int64_t bytes) {
    if (bytes >= (int64_t)sizeof words)
        store_words(address, words);
    else
        store_first(address, words, (int)bytes);
}

// Of any type but s16.
INLINE void store_floats_as(Type type, void *address, Floats x, int count) {
    if (type_bytes(type) == 4) {
        store_bytes(address, type == INLAY_F32 ? (Words)x : (Words)round_to_integers(type, x), 4 * (int64_t)count);
        return;
    }
    Words part = {0};
    void *to = count < LANES ? &part : address;
    if (type == INLAY_F16) {
        narrow_halves(to, x);
    } else if (type == INLAY_BF16) {
        const HalfWords halves = round_to_bfloats(x);
        memcpy(to, &halves, sizeof halves);
    } else {
        const Ints codes = round_to_integers(type, x);
        narrow_bytes(to, type == INLAY_U8 ? (Ints)((Words)codes << 24) >> 24 : codes);
    }
    if (count < LANES)
        store_first(address, part, count * type_bytes(type));
}
