#include "backend/cpu/workspace.h"

#include <pthread.h>
#include <stdlib.h>

#include "backend/cpu/view.h"
#include "base/memory.h"

enum { SMALLEST_MAPPED = 1 << 20 };

void *block_allocate(size_t size) {
    return size < SMALLEST_MAPPED ? aligned_alloc(ALIGNMENT, round_up((int64_t)size + 1, ALIGNMENT))
                                  : memory_reserve(size);
}

void block_free(void *block, size_t size) {
    if (size < SMALLEST_MAPPED)
        free(block);
    else
        memory_release(block, size);
}

typedef struct {
    void *block;
    size_t size;
} Workspace;

static pthread_key_t workspace_key;
static bool has_workspace_key;

static void free_workspace(void *argument) {
    Workspace *own = argument;
    block_free(own->block, own->size);
    *own = (Workspace){0};
}

static void make_workspace_key(void) {
    has_workspace_key = pthread_key_create(&workspace_key, free_workspace) == 0;
}

void *workspace(size_t size, Error *error) {
    static _Thread_local Workspace own;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (own.block && size <= own.size)
        return own.block;
    pthread_once(&once, make_workspace_key);
    free_workspace(&own);
    if (has_workspace_key && pthread_setspecific(workspace_key, &own) == 0 && (own.block = block_allocate(size)))
        own.size = size;
    else
        error_set(error, "out of memory: a run needs %zu MB", size >> 20);
    return own.block;
}
