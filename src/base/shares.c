#include "base/shares.h"

#include <stdatomic.h>

#include "base/sizes.h"

typedef struct {
    Task *task;
    const void *job;
    int item_count, share_count;
    atomic_bool taken[MAX_THREADS];
} Shares;

static void take_shares(const void *argument, int first, int end, int worker) {
    Shares *shares = (Shares *)argument;
    for (int64_t share = worker % shares->share_count; first < end; first++) {
        while (atomic_exchange_explicit(&shares->taken[share], true, memory_order_relaxed))
            share = (share + 1) % shares->share_count;
        shares->task(shares->job, (int)(shares->item_count * share / shares->share_count),
                     (int)(shares->item_count * (share + 1) / shares->share_count), worker);
    }
}

void pool_run_shares(Pool *pool, Task *task, const void *job, int item_count) {
    Shares shares;
    shares.task = task;
    shares.job = job;
    shares.item_count = item_count;
    shares.share_count = (int)smaller(pool_thread_count(pool), item_count);
    for (int i = 0; i < shares.share_count; i++)
        atomic_init(&shares.taken[i], false);
    pool_run(pool, take_shares, &shares, shares.share_count);
}
