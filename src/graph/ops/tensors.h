// The parameters of padding, and of the row ops on tensors.
#pragma once

#include "graph/ops/list.h"
#include "graph/ops/rows.h"
#include "tensor/descriptor.h"

typedef struct {
    int64_t left[MAX_RANK], right[MAX_RANK];
    double fill;
    bool circular;
} Pad;

// The index that a padded one reads, or -1 for the fill value.
static inline int64_t pad_source(const Pad *pad, int axis, int64_t index, int64_t size) {
    index -= pad->left[axis];
    return index >= 0 && index < size ? index : pad->circular ? (index % size + size) % size : -1;
}

typedef struct {
    Op op; // OP_NORM or an elementwise op, unless it is a softmax.
    Activation activation;
    float factor, epsilon;
    int axis; // A softmax's; or the first of those that a norm combines.
    int span; // The elements of a row. An elementwise op takes any, and 0 leaves it open.
    bool softmax, centred;
} Map;

static inline bool map_has_fixed_rows(const Map *map) {
    return map->softmax || map->op == OP_NORM;
}
