#include "backend/cpu/shared_pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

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
    int count = threads_or_default(threads);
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
