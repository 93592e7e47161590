#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/processor.h"
#include "base/sizes.h"

enum { CACHE_LINE = 64, SPINS_BEFORE_YIELDING = 256 };

// Longer than the pause between two tokens of a reply.
static const double SECONDS_BEFORE_SLEEPING = 0.002;

struct Pool {
    // A thread reads the job only once it has claimed an item, and the job cannot change until that item is done.
    _Alignas(CACHE_LINE) atomic_int unclaimed;
    int item_count;
    Task *task;
    const void *job;
    _Alignas(CACHE_LINE) atomic_int unfinished;
    _Alignas(CACHE_LINE) atomic_int sleepers;
    atomic_int named_workers;
    atomic_bool closing;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pid_t owner;
    int thread_count, started;
    pthread_t threads[MAX_THREADS];
};

// Claims shrink as the job runs out, so that memory is read in long runs and yet threads finish together.
static void work(Pool *pool, int worker) {
    int left = atomic_load(&pool->unclaimed);
    while (left > 0) {
        int count = (int)divide_up(left, 2 * (int64_t)pool->thread_count);
        if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - count))
            continue;
        int first = pool->item_count - left;
        pool->task(pool->job, first, first + count, worker);
        atomic_fetch_sub(&pool->unfinished, count);
        left = atomic_load(&pool->unclaimed);
    }
}

// Yielding lets a thread that holds an item finish it when there are more threads than cores.
static bool spin(unsigned *spins) {
    processor_relax();
    bool yields = ++*spins % SPINS_BEFORE_YIELDING == 0;
    if (yields)
        sched_yield();
    return yields;
}

static bool is_called(Pool *pool) {
    return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->closing);
}

static void sleep_until_called(Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    if (!is_called(pool))
        pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static void wait_for_work(Pool *pool) {
    double deadline = 0;
    for (unsigned spins = 0; !is_called(pool);) {
        if (!spin(&spins))
            continue;
        if (deadline == 0) {
            deadline = seconds_now() + SECONDS_BEFORE_SLEEPING;
        } else if (seconds_now() > deadline) {
            sleep_until_called(pool);
            return;
        }
    }
}

static void *serve(void *argument) {
    Pool *pool = argument;
    int worker = atomic_fetch_add(&pool->named_workers, 1) + 1;
    float_mode_enter();
    while (!atomic_load(&pool->closing)) {
        work(pool, worker);
        wait_for_work(pool);
    }
    return NULL;
}

static void wake_all(Pool *pool) {
    if (atomic_load(&pool->sleepers) == 0 || getpid() != pool->owner)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

// The threads block every signal, which leaves signals to the program's own threads.
static int start_threads(Pool *pool) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = 0;
    while (status == 0 && pool->started < pool->thread_count - 1) {
        status = pthread_create(&pool->threads[pool->started], NULL, serve, pool);
        pool->started += status == 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

Pool *pool_open(int thread_count, Error *error) {
    if (thread_count < 1 || thread_count > MAX_THREADS) {
        error_set(error, "%d threads is outside 1 to %d", thread_count, MAX_THREADS);
        return NULL;
    }
    Pool *pool = aligned_alloc(CACHE_LINE, sizeof *pool);
    if (!pool) {
        fail_memory(error);
        return NULL;
    }
    *pool = (Pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                   .wake = PTHREAD_COND_INITIALIZER,
                   .owner = getpid(),
                   .thread_count = thread_count};
    int status = start_threads(pool);
    if (status == 0)
        return pool;
    error_set(error, "cannot start %d threads: %s", thread_count, strerror(status));
    pool_close(pool);
    return NULL;
}

void pool_close(Pool *pool) {
    if (!pool)
        return;
    atomic_store(&pool->closing, true);
    wake_all(pool);
    for (int i = 0; getpid() == pool->owner && i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}

int pool_thread_count(const Pool *pool) {
    return pool->thread_count;
}

void pool_run(Pool *pool, Task *task, const void *job, int item_count) {
    if (item_count <= 1 || pool->thread_count == 1) {
        if (item_count > 0)
            task(job, 0, item_count, 0);
        return;
    }
    pool->task = task;
    pool->job = job;
    pool->item_count = item_count;
    atomic_store_explicit(&pool->unfinished, item_count, memory_order_relaxed);
    atomic_store(&pool->unclaimed, item_count);
    wake_all(pool);
    work(pool, 0);
    for (unsigned spins = 0; atomic_load(&pool->unfinished) > 0;)
        spin(&spins);
}
