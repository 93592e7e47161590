// The quick forms of typed.h, for inner loops: whole vectors, and bytes too.
#pragma once

#include "backend/cpu/kernels/typed.h"

#ifndef OWN_ELEMENTS

INLINE Words widen_shorts(const void *address) {
    HalfWords halves;
    memcpy(&halves, address, sizeof halves);
    return __builtin_convertvector(halves, Words);
}

INLINE void store_low_bytes(void *bytes, Words words) {
    narrow_bytes(bytes, (Ints)(words << 24) >> 24);
}

// Unlike at_least, it turns a NaN into the bound.
INLINE Floats above(Floats x, Floats bound) {
    return choose(x > bound, x, bound);
}

// `count` is from 1 to a vector's size, and the other bytes are zero.
INLINE Words load_some_bytes(const void *address, int count) {
    return load_bytes(address, count);
}

INLINE void store_some_bytes(void *address, Words bytes, int count) {
    store_bytes(address, bytes, count);
}

#endif

// Any type but f16 and s16.
INLINE Floats load_elements(Type type, const void *address) {
    if (type == INLAY_F32)
        return (Floats)load_words(address);
    if (type == INLAY_BF16)
        return (Floats)(widen_shorts(address) << 16);
    Ints values = type == INLAY_S32 ? (Ints)load_words(address) : widen_bytes(address);
    return __builtin_convertvector(type == INLAY_U8 ? values & 0xff : values, Floats);
}

INLINE void store_elements(Type type, void *address, Floats x) {
    const Floats lowest = splat(type == INLAY_U8 ? 0 : INT8_MIN);
    if (type_bytes(type) == 1)
        store_low_bytes(address, (Words)(at_most(above(x, lowest), lowest + UINT8_MAX) + ROUNDER));
    else
        store_floats_as(type, address, x, LANES);
}

// These two touch no more than `count` elements.
INLINE Floats load_some_elements(Type type, const void *address, int count) {
    if (count >= LANES)
        return load_elements(type, address);
    Words some = load_some_bytes(address, count * type_bytes(type));
    return load_elements(type, &some);
}

INLINE void store_some_elements(Type type, void *address, Floats x, int count) {
    if (count >= LANES) {
        store_elements(type, address, x);
        return;
    }
    Words some = {0};
    store_elements(type, &some, x);
    store_some_bytes(address, some, count * type_bytes(type));
}
