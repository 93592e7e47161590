// Memory for graphs of tensors, which are compiled and run too often to map their own each time.
#pragma once

#include <stddef.h>

#include "base/error.h"

// Unset and aligned to 64 bytes. Large blocks are mapped, for their huge pages.
void *block_allocate(size_t size);
void block_free(void *block, size_t size);

// This thread's memory for one run. It is kept for the next, until the thread ends.
void *workspace(size_t size, Error *error);
