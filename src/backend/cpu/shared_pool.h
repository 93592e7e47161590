// The threads that all graphs of tensors share, so that compiling one starts none.
#pragma once

#include "base/pool.h"

typedef struct SharedPool SharedPool;

// The process's pool of this many threads, or of one a core for 0. It is never closed.
SharedPool *shared_pool(int threads, Error *error);
Pool *shared_pool_threads(const SharedPool *shared);

// While another thread has the pool, this gives one in which the caller works alone.
Pool *shared_pool_take(SharedPool *shared);
void shared_pool_give_back(SharedPool *shared, const Pool *taken);
