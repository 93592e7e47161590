// Threads that share out numbered items. They spin briefly between jobs, and then sleep.
#pragma once

#include "base/error.h"

enum { MAX_THREADS = 1024 };

typedef struct Pool Pool;

// Does items [first, end). `worker` is below the thread count, and no two calls have the same one at once.
typedef void Task(const void *job, int first, int end, int worker);

// `wanted`, or for 0 as many as this process can keep busy.
int threads_or_default(int wanted);

// The count includes the thread that calls pool_run.
Pool *pool_open(int thread_count, Error *error);
void pool_close(Pool *pool);
int pool_thread_count(const Pool *pool);

// Returns when every item is done. It waits for items, never for threads, so it also works in a forked child.
void pool_run(Pool *pool, Task *task, const void *job, int item_count);

// Until the next job, the threads sleep rather than spin: for a caller that takes turns with another library's threads.
void pool_rest(Pool *pool);
