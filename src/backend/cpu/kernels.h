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
    bool mapped;  // Its matrices stay in their file, and are packed into scratch on every use.
    // These change with each step.
    const Step *step;
    const Place *places;
    int row_count;
} Call;

// An input's descriptor, or NULL if it is left out.
static inline const Descriptor *call_input(const Call *call, int index) {
    return call->node->inputs[index] ? input_tensor(call->graph, call->node, index) : NULL;
}

// A tensor op has `run`, and is never called for an empty result. Its views point at the first elements, the
// descriptors' offsets already added, and have no stride. They may be the caller's memory, so it touches nothing
// outside the descriptors, and it writes the result's padding as zeros. Until `run`, only constants have data. The pool
// may have fewer threads in `prepare` and `run` than it had in `scratch_bytes`. Several threads may run one op at once.
//
// Kernels neither allocate nor fail. Any member may be NULL, but an op that computes has `run` or `row`.
typedef struct {
    size_t (*prepared_bytes)(const Call *call);
    void (*prepare)(const Call *call);
    size_t (*scratch_bytes)(const Call *call);
    void (*run)(const Call *call); // On MAX_STEP_TOKENS rows at most, unless the op reads whole spans.
    void (*row)(const Call *call, int row, float *out); // The executor shares out the rows, and quantises them.
    // Says which layouts a tensor op wants. `layouts` comes with those that the inputs have and that the result is
    // hoped to have; any may be INLAY_LAYOUT_ANY. What is changed gets a reorder, and what is left INLAY_LAYOUT_ANY
    // becomes row-major.
    void (*choose)(const Graph *graph, const Node *node, Layouts *layouts);
    unsigned packs; // A bit for each input that, if it is a constant, only `prepare` reads. It is then not kept.
} Kernel;

typedef struct {
    const char *name;
    const Kernel *ops[OP_COUNT];
    void (*quantise)(const float *values, int count, Group *out);
    bool (*measure)(Pool *pool, MachineLimits *limits, Error *error);
    GraphTarget target;
} InstructionSet;

const InstructionSet *instruction_set_find(const char *name, Error *error);
