// For short jobs that are repeated on the same memory.
#pragma once

#include "base/pool.h"

// As pool_run, but the items are cut into one share a thread. A thread takes the same share each time, unless it is
// late, and so finds that share's memory still in its cache.
void pool_run_shares(Pool *pool, Task *task, const void *job, int item_count);
