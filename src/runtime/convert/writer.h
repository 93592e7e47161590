// Makes a blueprint's tensors and writes them to a file, a few rows at a time, on a pool's threads.
#pragma once

#include "base/pool.h"
#include "files/blueprint.h"

typedef struct {
    const Blueprint *blueprint; // Laid out.
    int descriptor;
    const char *path;                          // For messages.
    bool (*skips)(const PlannedTensor *entry); // May be NULL.
    // How far it has come.
    size_t tensor;
    int64_t row, weight_count;
} Writer;

static inline bool writer_is_done(const Writer *writer) {
    return writer->tensor == blueprint_tensor_count(writer->blueprint);
}

// A fraction of a second's work. It refuses values that are not finite, or too large for their format.
bool writer_step(Writer *writer, Pool *pool, Error *error);

// `threads` is 0 for as many as this process can keep busy.
Pool *writer_pool_open(int threads, Error *error);

// Leaves the cause in errno.
bool file_write_at(int descriptor, const void *bytes, size_t count, size_t offset);
