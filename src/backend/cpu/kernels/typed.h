// Vectors of any element type, from and to the caller's memory. Each function touches `count` elements at most.
#pragma once

#include "backend/cpu/kernels/vector.h"
#include "tensor/type.h"

typedef uint16_t HalfWords __attribute__((vector_size(2 * LANES)));

#ifndef OWN_ELEMENTS

INLINE Words widen_shorts(const void *address) {
    HalfWords halves;
    memcpy(&halves, address, sizeof halves);
    return __builtin_convertvector(halves, Words);
}

INLINE Words widen_unsigned_bytes(const void *bytes) {
    return (Words)widen_bytes(bytes) & 0xff;
}

INLINE void store_low_bytes(void *bytes, Words words) {
    narrow_bytes(bytes, (Ints)(words << 24) >> 24);
}

// Unlike at_least, it turns a NaN into the bound.
INLINE Floats above(Floats x, Floats bound) {
    return choose(x > bound, x, bound);
}

#endif

INLINE void store_low_shorts(void *address, Words words) {
    const HalfWords halves = __builtin_convertvector(words, HalfWords);
    memcpy(address, &halves, sizeof halves);
}

INLINE Floats to_floats(Words integers) {
    return __builtin_convertvector((Ints)integers, Floats);
}

// Up to a vector of bytes. The rest is zeros.
INLINE Words load_bytes(const void *address, int64_t bytes) {
    return bytes >= (int64_t)sizeof(Words) ? load_words(address) : load_first(address, (int)bytes);
}

INLINE void store_bytes(void *address, Words words, int64_t bytes) {
    if (bytes >= (int64_t)sizeof words)
        store_words(address, words);
    else
        store_first(address, words, (int)bytes);
}

INLINE Floats load_as_floats(Type type, const void *address, int count) {
    if (type_bytes(type) == 4) {
        const Words words = load_bytes(address, 4 * (int64_t)count);
        return type == INLAY_F32 ? (Floats)words : to_floats(words);
    }
    Words part;
    if (count < LANES) {
        part = load_first(address, count * type_bytes(type));
        address = &part;
    }
    return type == INLAY_F16    ? widen_halves(address)
           : type == INLAY_BF16 ? (Floats)(widen_shorts(address) << 16)
           : type == INLAY_S16  ? to_floats((Words)((Ints)(widen_shorts(address) << 16) >> 16))
           : type == INLAY_S8   ? to_floats((Words)widen_bytes(address))
                                : to_floats(widen_unsigned_bytes(address));
}

INLINE Floats nearest_whole(Floats x) {
    Floats size = (Floats)((Words)x & 0x7fffffff);
    return choose(size < 0x1p23f, (Floats)((Words)(size + 0x1p23f - 0x1p23f) | ((Words)x & 0x80000000)), x);
}

// To an integer type's range. A NaN becomes its lowest.
INLINE Floats saturate(Type type, Floats x) {
    return at_most(above(x, splat((float)type_lowest(type))), splat(type_highest_float(type)));
}

INLINE Words round_to_bfloats(Floats x) {
    const Words bits = (Words)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (Words)choose((Ints)(bits & 0x7fffffff) > 0x7f800000, (Floats)(bits | 0x400000), (Floats)rounded) >> 16;
}

// Rounds to nearest even.
INLINE void store_floats_as(Type type, void *address, Floats x, int count) {
    if (type_bytes(type) == 4) {
        store_bytes(address,
                    type == INLAY_F32 ? (Words)x
                                      : (Words) __builtin_convertvector(nearest_whole(saturate(INLAY_S32, x)), Ints),
                    4 * (int64_t)count);
        return;
    }
    Words part = {0};
    void *to = count < LANES ? &part : address;
    if (type == INLAY_F16)
        narrow_halves(to, x);
    else if (type_bytes(type) == 2)
        store_low_shorts(to, type == INLAY_BF16 ? round_to_bfloats(x) : (Words)(saturate(INLAY_S16, x) + ROUNDER));
    else
        store_low_bytes(to, (Words)(saturate(type, x) + ROUNDER));
    if (count < LANES)
        store_first(address, part, count * type_bytes(type));
}

#ifndef OWN_SHUFFLES

// Lane i takes lane order[i].
INLINE Words permute_words(Words words, Words order) {
    Words result;
    unrolled_for (int i = 0; i < LANES; i++)
        result[i] = words[order[i] % LANES];
    return result;
}

// Four vectors as s8 or u8, as store_floats_as gives them. None is above the type's range.
INLINE Words pack_bytes(const Floats x[4], bool is_signed) {
    Words bytes;
    unrolled_for (int i = 0; i < 4; i++)
        store_floats_as(is_signed ? INLAY_S8 : INLAY_U8, (uint8_t *)&bytes + i * LANES, x[i], LANES);
    return bytes;
}

#endif
