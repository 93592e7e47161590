// Standard layers need a sequence's keys and values in one piece, and as floats. A mirror is such a copy. It is kept
// between steps, so a step copies only its own tokens; the pages stay the truth, and refill it after a fork or a
// rewind.
#pragma once

#include <stdatomic.h>

#include "backend/openvino/translate.h"
#include "graph/step.h"

// The stores of one retention. Position p lies in slot p mod `slots`.
typedef struct {
    int slots;
    float *floats; // For each store, its keys and then its values, as PORT_KEYS and PORT_VALUES.
    size_t size;   // In bytes.
    int32_t *held; // By slot, as are the stamps that their pages had. Whoever writes to a page renews its stamp.
    uint64_t *stamps;
} Ring;

typedef struct {
    Ring rings[PART_COUNT];
    uint64_t last_step;    // That used it.
    atomic_bool is_spoilt; // It holds a NaN or an infinity, which a weight of 0 would not hide from another sequence.
} Mirror;

// It starts zeroed but for the plan and the pool, which its caller puts to rest.
typedef struct {
    const Plan *plan;
    Pool *pool;
    Buffer all; // Mirror
    uint64_t step, last_stamp;
    size_t *offsets;           // By Value: a store's place in its ring, in floats for each slot.
    size_t widths[PART_COUNT]; // The floats of a slot.
    int window;                // The widest.
    float *scratch;            // For one head of one token, for each worker.
    size_t scratch_size;
} Mirrors;

bool mirrors_open(Mirrors *mirrors, Arena *arena, Error *error);
void mirrors_close(Mirrors *mirrors);

// Also frees the mirrors that have long been idle.
void mirrors_begin_step(Mirrors *mirrors);

// The span's sequence's, or another; valid until the next call.
Mirror *mirrors_choose(Mirrors *mirrors, const Step *step, const Span *span, Error *error);

// Keeps what it holds, where the slots have not wrapped round.
bool mirror_resize(const Mirrors *mirrors, Mirror *mirror, const Sizes *sizes, Error *error);

// Resizes it, and makes it hold all that the span sees before itself.
bool mirror_update(Mirrors *mirrors, Mirror *mirror, const Step *step, const Sizes *sizes, Error *error);

float *mirror_floats(const Mirrors *mirrors, const Mirror *mirror, Value value, StoredKind kind);

// After every part has run: stores the step's keys or values, which have `rows` slots, in the pages and the mirror;
void mirror_store(const Mirrors *mirrors, Mirror *mirror, const Step *step, Value value, StoredKind kind,
                  const float *floats, int rows);
// and then notes that it holds them.
void mirror_commit(Mirrors *mirrors, Mirror *mirror, const Step *step);
