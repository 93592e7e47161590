// Cuts a reorder into nests of loops with constant strides, whatever the blocks on either side.
#pragma once

#include "tensor/reorder.h"

enum { SIDE_FROM, SIDE_TO, SIDE_SCALES, SIDE_COUNT };
enum { MAX_LOOPS = 2 * MAX_BLOCKS + MAX_RANK };

typedef struct {
    int64_t size, strides[SIDE_COUNT]; // In elements.
} Loop;

typedef struct {
    int64_t starts[SIDE_COUNT]; // From the buffers.
    bool is_padding;            // It has no source, and is to be zeroed.
    int count;
    Loop loops[MAX_LOOPS]; // By their strides in the destination, smallest first.
} Nest;

typedef void NestVisitor(const Nest *nest, const void *context);

// The nests cover the destination once. Neither side may be Winograd's.
void visit_nests(const Reordering *reordering, NestVisitor *visitor, const void *context);
