// What the executor and the kernels agree on. The files in kernels/ are compiled once for each instruction set.
#pragma once

#include "backend/cpu/view.h"
#include "backend/limits.h"
#include "base/pool.h"
#include "graph/step.h"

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
    void (*run)(const Call *call); // On MAX_STEP_TOKENS rows at most, unless the op reads whole spans.
    void (*row)(const Call *call, int row, float *out); // The executor shares out the rows, and quantises them.
} Kernel;

typedef struct {
    const char *name;
    const Kernel *ops[OP_COUNT];
    void (*quantise)(const float *values, int count, Group *out);
    bool (*measure)(Pool *pool, MachineLimits *limits, Error *error);
} InstructionSet;

const InstructionSet *instruction_set_find(const char *name, Error *error);
