// Element types, and single elements of them.
#pragma once

#include "base/error.h"
#include <inlay/tensor_types.h>

typedef inlay_type Type;

static inline bool type_is_valid(Type type) {
    return type >= INLAY_F32 && type <= INLAY_U8;
}

static inline bool type_is_float(Type type) {
    return type >= INLAY_F32 && type <= INLAY_BF16;
}

static inline int type_bytes(Type type) {
    return type == INLAY_F32 || type == INLAY_S32 ? 4 : type == INLAY_S8 || type == INLAY_U8 ? 1 : 2;
}

// Of an integer type.
static inline double type_lowest(Type type) {
    return type == INLAY_S32 ? INT32_MIN : type == INLAY_S16 ? INT16_MIN : type == INLAY_S8 ? INT8_MIN : 0;
}

static inline double type_highest(Type type) {
    return type == INLAY_U8 ? UINT8_MAX : -type_lowest(type) - 1;
}

// Where a float saturates. For s32 that is the last float below 2³¹, as in oneDNN.
static inline float type_highest_float(Type type) {
    return type == INLAY_S32 ? 0x1.fffffep30f : (float)type_highest(type);
}

const char *type_name(Type type);
bool type_widens(Type from, Type to);
Type type_accumulator(Type source, Type weights, Type destination, inlay_direction direction, Error *error);

// `offset` is in elements. Writing rounds to nearest even; integers saturate, and a NaN becomes their lowest.
double element_read(Type type, const void *data, int64_t offset);
void element_write(Type type, void *data, int64_t offset, double value);
