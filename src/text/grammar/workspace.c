#include "text/grammar/workspace.h"

#include <xxhash.h>

enum { BYTES_PER_STEP = 4 };

bool spend(Workspace *workspace, int64_t steps) {
    workspace->steps += steps;
    if (workspace->steps > WORKSPACE_STEPS)
        error_set(&workspace->error,
                  "too complex: its alternatives, patterns and lengths take more than %d million steps",
                  WORKSPACE_STEPS / 1000000);
    return !failed(&workspace->error);
}

void *workspace_allocate(Workspace *workspace, size_t count, size_t size) {
    if (!spend(workspace, (int64_t)(count * size / BYTES_PER_STEP)))
        return NULL;
    void *memory = arena_allocate(&workspace->arena, count, size);
    if (!memory)
        fail_memory(&workspace->error);
    return memory;
}

void *workspace_copy(Workspace *workspace, const void *bytes, size_t length) {
    void *copy = workspace_allocate(workspace, length, 1);
    if (copy && length)
        memcpy(copy, bytes, length);
    return copy;
}

bool workspace_check(Workspace *workspace, const Buffer *buffer) {
    return buffer->failed ? fail_memory(&workspace->error) : !failed(&workspace->error);
}

int32_t intern(Interner *interner, const void *key, size_t length, Error *error) {
    Text text = {key, length};
    LookupSlot *slot;
    for (uint64_t hash = XXH3_64bits(key, length) | 1; (slot = lookup_insert(&interner->lookup, hash)); hash += 2) {
        if (slot->id >= 0 && text_equal(interned(interner, slot->id)->key, text))
            return slot->id;
        if (slot->id >= 0)
            continue;
        Interned entry = {.key = {arena_copy(&interner->keys, text), length}};
        if (!entry.key.data || !buffer_append(&interner->entries, &entry, sizeof entry))
            break;
        return slot->id = interner_count(interner) - 1;
    }
    fail_memory(error);
    return -1;
}

void interner_free(Interner *interner) {
    lookup_free(&interner->lookup);
    buffer_free(&interner->entries);
    arena_free(&interner->keys);
}
