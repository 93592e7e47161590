#include "backend/cpu/shared.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "backend/cpu/view.h"
#include "base/memory.h"
#include "base/processor.h"

enum { SMALLEST_MAPPED = 1 << 20 };

struct SharedPool {
    Pool *pool, *alone;
    atomic_bool taken;
};

static SharedPool *open_shared(int threads, Error *error) {
    SharedPool *shared = calloc(1, sizeof *shared);
    if (shared && (shared->pool = pool_open(threads, error)) && (shared->alone = pool_open(1, error)))
        return shared;
    fail_memory(error);
    pool_close(shared ? shared->pool : NULL);
    free(shared);
    return NULL;
}

SharedPool *shared_pool(int threads, Error *error) {
    static SharedPool *_Atomic pools[MAX_THREADS + 1];
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (threads < 0 || threads > MAX_THREADS) {
        error_set(error, "%d threads is outside 1 to %d", threads, MAX_THREADS);
        return NULL;
    }
    if (pools[threads])
        return pools[threads];
    int count = threads ? threads : (int)smaller(usable_cores(), MAX_THREADS);
    pthread_mutex_lock(&lock);
    if (!pools[count])
        pools[count] = open_shared(count, error);
    SharedPool *shared = pools[count];
    pools[threads] = shared;
    pthread_mutex_unlock(&lock);
    return shared;
}

Pool *shared_pool_threads(const SharedPool *shared) {
    return shared->pool;
}

Pool *shared_pool_take(SharedPool *shared) {
    return atomic_exchange_explicit(&shared->taken, true, memory_order_acquire) ? shared->alone : shared->pool;
}

void shared_pool_give_back(SharedPool *shared, const Pool *taken) {
    if (taken == shared->pool)
        atomic_store_explicit(&shared->taken, false, memory_order_release);
}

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
