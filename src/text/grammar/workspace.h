// The memory, the first error and the allowance of work that everything in one grammar shares.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "text/tokenizer/lookup.h"

enum { WORKSPACE_STEPS = 40 * 1000 * 1000 };

typedef struct {
    Arena arena;
    Error error;
    int64_t steps; // Each stands for some ten nanoseconds.
} Workspace;

// Counts work. False once there was too much, or anything else has failed.
bool spend(Workspace *workspace, int64_t steps);
// Zeroed memory, and a copy. NULL after a failure.
void *workspace_allocate(Workspace *workspace, size_t count, size_t size);
void *workspace_copy(Workspace *workspace, const void *bytes, size_t length);
// Whether all is well, this buffer included.
bool workspace_check(Workspace *workspace, const Buffer *buffer);

typedef struct {
    Text key;
    const void *value; // The owner's; NULL at first.
} Interned;

// Numbers distinct runs of bytes, from 0. A zeroed one is ready to use.
typedef struct {
    Lookup lookup;
    Buffer entries;
    Arena keys;
} Interner;

// -1 when memory runs out. The copy of a key is aligned for any type, and never moves.
int32_t intern(Interner *interner, const void *key, size_t length, Error *error);
void interner_free(Interner *interner);

static inline int32_t interner_count(const Interner *interner) {
    return (int32_t)BUFFER_COUNT(&interner->entries, Interned);
}

static inline Interned *interned(const Interner *interner, int32_t id) {
    return &BUFFER_ITEMS(&interner->entries, Interned)[id];
}
