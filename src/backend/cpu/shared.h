// What all graphs of tensors share, so that compiling one starts no thread and maps no memory.
#pragma once

#include <stddef.h>

#include "base/pool.h"

typedef struct SharedPool SharedPool;

// The process's pool of this many threads, or of one a core for 0. It is never closed.
SharedPool *shared_pool(int threads, Error *error);
Pool *shared_pool_threads(const SharedPool *shared);

// While another thread has the pool, this gives one in which the caller works alone.
Pool *shared_pool_take(SharedPool *shared);
void shared_pool_give_back(SharedPool *shared, const Pool *taken);

// Unset and aligned to 64 bytes. Large blocks are mapped, for their huge pages.
void *block_allocate(size_t size);
void block_free(void *block, size_t size);

// This thread's memory for one run. It is kept for the next, until the thread ends.
void *workspace(size_t size, Error *error);
