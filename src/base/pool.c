#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/processor.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "private/clock.h"

enum { CACHE_LINE = 64, SPINS_BEFORE_YIELDING = 256 };

// Longer than the pause between two tokens of a reply.
static const double SECONDS_BEFORE_SLEEPING = 0.002;

typedef struct {
    _Alignas(8) int first;
    int end;
} Range;

// Each thread starts with its own share of a job, so it reads memory in one long run, and the same from job to job.
typedef struct {
    _Alignas(CACHE_LINE) _Atomic Range unclaimed;
    pthread_t thread;
} Share;

struct Pool {
    // A thread reads the job only once it has claimed an item, and the job cannot change until that item is done.
    _Alignas(CACHE_LINE) Task *task;
    const void *job;
    _Alignas(CACHE_LINE) atomic_int unfinished;
    _Alignas(CACHE_LINE) atomic_int sleepers;
    atomic_int named_workers;
    atomic_bool closing, resting;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pid_t owner;
    int thread_count, started;
    Share shares[];
};

// Claims half of what is left at a time, so that threads finish together: its owner from the front, others from the
// back.
static void work_on_share(Pool *pool, int owner, int worker) {
    _Atomic Range *unclaimed = &pool->shares[owner].unclaimed;
    int done = 0;
    for (Range left = atomic_load(unclaimed); left.first < left.end;) {
        int middle = (left.first + (unsigned)left.end + (owner == worker)) / 2;
        Range front = {left.first, middle}, back = {middle, left.end}, claim = owner == worker ? front : back;
        if (!atomic_compare_exchange_weak(unclaimed, &left, owner == worker ? back : front))
            continue;
        pool->task(pool->job, claim.first, claim.end, worker);
        done += claim.end - claim.first;
        left = atomic_load(unclaimed);
    }
    if (done)
        atomic_fetch_sub(&pool->unfinished, done);
}

static void work(Pool *pool, int worker) {
    for (int i = 0; i < pool->thread_count; i++)
        work_on_share(pool, (worker + i) % pool->thread_count, worker);
}

// Yielding lets a thread that holds an item finish it when there are more threads than cores.
static bool spin(unsigned *spins) {
    processor_relax();
    bool yields = ++*spins % SPINS_BEFORE_YIELDING == 0;
    if (yields)
        sched_yield();
    return yields;
}

static bool is_called(Pool *pool, int worker) {
    Range own = atomic_load(&pool->shares[worker].unclaimed);
    return own.first < own.end || atomic_load(&pool->closing);
}

static void sleep_until_called(Pool *pool, int worker) {
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    if (!is_called(pool, worker))
        pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static void wait_for_work(Pool *pool, int worker) {
    double deadline = 0;
    for (unsigned spins = 0; !is_called(pool, worker);) {
        if (!spin(&spins))
            continue;
        if (deadline == 0) {
            deadline = seconds_now() + SECONDS_BEFORE_SLEEPING;
        } else if (atomic_load(&pool->resting) || seconds_now() > deadline) {
            sleep_until_called(pool, worker);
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
        wait_for_work(pool, worker);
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

static int start_threads(Pool *pool) {
    int status = 0;
    while (status == 0 && pool->started < pool->thread_count - 1) {
        status = thread_start(&pool->shares[pool->started + 1].thread, serve, pool);
        pool->started += status == 0;
    }
    return status;
}

int threads_or_default(int wanted) {
    return wanted ? wanted : (int)smaller(usable_cores(), MAX_THREADS);
}

Pool *pool_open(int thread_count, Error *error) {
    if (thread_count < 1 || thread_count > MAX_THREADS) {
        error_set(error, "%d threads is outside 1 to %d", thread_count, MAX_THREADS);
        return NULL;
    }
    Pool *pool = aligned_alloc(CACHE_LINE, sizeof *pool + thread_count * sizeof(Share));
    if (!pool) {
        fail_memory(error);
        return NULL;
    }
    *pool = (Pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                   .wake = PTHREAD_COND_INITIALIZER,
                   .owner = getpid(),
                   .thread_count = thread_count};
    for (int i = 0; i < thread_count; i++)
        atomic_init(&pool->shares[i].unclaimed, ((Range){0, 0}));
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
        pthread_join(pool->shares[i + 1].thread, NULL);
    free(pool);
}

int pool_thread_count(const Pool *pool) {
    return pool->thread_count;
}

void pool_rest(Pool *pool) {
    atomic_store(&pool->resting, true);
}

void pool_run(Pool *pool, Task *task, const void *job, int item_count) {
    if (item_count <= 1 || pool->thread_count == 1) {
        if (item_count > 0)
            task(job, 0, item_count, 0);
        return;
    }
    atomic_store_explicit(&pool->resting, false, memory_order_relaxed);
    pool->task = task;
    pool->job = job;
    atomic_store_explicit(&pool->unfinished, item_count, memory_order_relaxed);
    for (int64_t i = pool->thread_count - 1; i >= 0; i--) {
        Range share = {(int)divide_up(i * item_count, pool->thread_count),
                       (int)divide_up((i + 1) * item_count, pool->thread_count)};
        atomic_store_explicit(&pool->shares[i].unclaimed, share, memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst); // A thread that falls asleep sees its share, or is seen to sleep.
    wake_all(pool);
    work(pool, 0);
    for (unsigned spins = 0; atomic_load(&pool->unfinished) > 0;)
        spin(&spins);
}
