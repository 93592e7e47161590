// What running a model's steps and running a graph of tensors have in common.
#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernels.h"

static inline size_t padded(size_t bytes) {
    return round_up((int64_t)bytes, ALIGNMENT) + ALIGNMENT;
}

size_t call_prepared_bytes(const Kernel *kernel, const Call *call);
size_t call_scratch_bytes(const Kernel *kernel, const Call *call);

typedef void RowFunction(const Call *call, int row, float *out);

// The calls of kernels with `row` that take each row together.
typedef struct {
    int count;
    Call calls[MAX_TILE_NODES];
    RowFunction *functions[MAX_TILE_NODES];
} Tile;

// Adds a call, and runs and empties the tile if it is the last.
void tile_add(Tile *tile, const InstructionSet *set, const Call *call, RowFunction *function);

Backend *cpu_open_tensors(const InstructionSet *set, const Graph *graph, int threads, Error *error);
