// What the executor and the kernels agree on. The files in kernels/ are compiled once for each instruction set.
#pragma once

#include "backend/limits.h"
#include "base/pool.h"
#include "graph/step.h"

// Every row and every piece of scratch starts on this boundary, and may be read that far past its end.
enum { ALIGNMENT = 64 };

// 32 columns of a quantised row, in one cache line: value = scale × code.
typedef struct {
    _Alignas(ALIGNMENT) int8_t codes[QUANTISED_GROUP];
    float scale;
    float sum; // Of the values. It multiplies a weight's min.
    // What an integer dot product starts from, to cancel the zero point of weights with this many bits.
    uint32_t start_4, start_5, start_6[2], start_8;
} Group;

// A value's rows: floats, or Groups if its node is quantised.
typedef struct {
    uint8_t *data;
    size_t stride; // In bytes; 0 for a constant.
} View;

static inline void *view_row(View view, int row) {
    return view.data + row * view.stride;
}

// One node, ready to run.
typedef struct {
    const Graph *graph;
    const Node *node;
    void *prepared;
    View inputs[MAX_INPUTS], output;
    Pool *pool;
    View scratch; // A row for each worker.
    // These change with each step.
    const Step *step;
    const Place *places;
    int row_count;
} Call;

// Kernels neither allocate nor fail. Any member may be NULL, but an op that computes has `run` or `row`.
typedef struct {
    size_t (*prepared_bytes)(const Node *node);
    void (*prepare)(const Call *call);
    size_t (*scratch_bytes)(const Call *call);
    void (*run)(const Call *call);
    void (*row)(const Call *call, int row, float *out); // The executor shares out the rows, and quantises them.
} Kernel;

typedef struct {
    const char *name;
    const Kernel *ops[OP_COUNT];
    void (*quantise)(const float *values, int count, Group *out);
    bool (*measure)(Pool *pool, MachineLimits *limits, Error *error);
} InstructionSet;

const InstructionSet *instruction_set_find(const char *name, Error *error);
