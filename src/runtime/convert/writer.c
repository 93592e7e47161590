#include "runtime/convert/writer.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/processor.h"
#include "base/sizes.h"
#include "quant/quantise.h"

// In weights. An item's floats stay in the second cache.
enum { ITEM_SIZE = 1 << 16, ITEMS_A_THREAD = 64 };

typedef struct {
    const PlannedTensor *entry;
    int descriptor;
    int64_t first_row, end_row;
    int item_rows;
    float *scratch; // For each worker: an item's floats, room for its stored bytes, and a row of the source.
    size_t scratch_size;
    _Atomic int64_t *bad_row;
    atomic_int *write_error;
} Stretch;

bool file_write_at(int descriptor, const void *bytes, size_t count, size_t offset) {
    for (size_t done = 0; done < count;) {
        ssize_t written = pwrite(descriptor, (const char *)bytes + done, count - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += larger(written, 0);
    }
    return true;
}

Pool *writer_pool_open(int threads, Error *error) {
    return pool_open(threads_or_default(threads), error);
}

static bool is_copied(const PlannedTensor *entry) {
    return entry->tensor.format == entry->parts->format && !entry->column_order;
}

static float limit_of(const PlannedTensor *entry) {
    return format_limit(is_copied(entry) ? format_find(FORMAT_F32) : entry->tensor.format);
}

static void write_item(const Stretch *stretch, int64_t first, int count, float *values) {
    const PlannedTensor *entry = stretch->entry;
    size_t columns = entry->columns, row_bytes = format_bytes(entry->tensor.format, columns);
    uint8_t *stored = (uint8_t *)(values + stretch->item_rows * columns);
    float *spare = values + 2 * columns * stretch->item_rows;
    for (int i = 0; i < count; i++) {
        blueprint_row_to_floats(entry, first + i, spare, values + i * columns);
        if (!floats_are_within(values + i * columns, columns, limit_of(entry))) {
            *stretch->bad_row = first + i;
            return;
        }
        int index;
        const Weight *part = blueprint_row_source(entry, first + i, &index);
        if (is_copied(entry))
            memcpy(stored + i * row_bytes, weight_row(part, index, spare), row_bytes);
    }
    if (!is_copied(entry))
        format_from_floats(entry->tensor.format, values, count * columns, entry->columns, entry->importance, stored);
    if (!file_write_at(stretch->descriptor, stored, count * row_bytes, entry->offset + first * row_bytes))
        *stretch->write_error = errno;
}

static void write_items(const void *job, int first, int end, int worker) {
    const Stretch *stretch = job;
    uint64_t mode = float_mode_enter();
    for (int item = first; item < end; item++) {
        int64_t row = stretch->first_row + (int64_t)item * stretch->item_rows;
        write_item(stretch, row, (int)smaller(stretch->item_rows, stretch->end_row - row),
                   stretch->scratch + worker * stretch->scratch_size);
    }
    float_mode_restore(mode);
}

static bool refuse_row(const PlannedTensor *entry, int64_t row, float *scratch, Error *error) {
    int index, column = 0;
    const char *name = blueprint_row_source(entry, row, &index)->name;
    blueprint_row_to_floats(entry, row, scratch + entry->columns, scratch);
    while (column < entry->columns - 1 && fabsf(scratch[column]) <= limit_of(entry))
        column++;
    if (!isfinite(scratch[column]))
        return fail(error, "the tensor %s holds %s: the model is damaged", name,
                    isnan(scratch[column]) ? "a NaN" : "an infinity");
    return fail(error, "the tensor %s holds %g, which is too large for %s: BF16 or F32 can hold it", name,
                (double)scratch[column], entry->tensor.format->name);
}

// The source's pages would otherwise count as this process's memory.
static void forget_source(const Stretch *stretch) {
    int index;
    const Weight *last = blueprint_row_source(stretch->entry, stretch->end_row - 1, &index);
    for (const Weight *part = blueprint_row_source(stretch->entry, stretch->first_row, &index); part <= last; part++)
        if (part->in_file)
            mapping_forget(part->data, weight_extent(part));
}

static bool write_stretch(Writer *writer, const PlannedTensor *entry, Pool *pool, Error *error) {
    _Atomic int64_t bad_row = -1;
    atomic_int write_error = 0;
    int threads = pool_thread_count(pool), item_rows = (int)divide_up(ITEM_SIZE, entry->columns);
    int64_t rows = smaller(blueprint_rows(entry) - writer->row, (int64_t)item_rows * ITEMS_A_THREAD * threads);
    size_t scratch_size = round_up(2 * (int64_t)item_rows * entry->columns + entry->parts->columns, 16);
    Stretch stretch = {entry,        writer->descriptor,
                       writer->row,  writer->row + rows,
                       item_rows,    malloc(threads * scratch_size * sizeof(float)),
                       scratch_size, &bad_row,
                       &write_error};
    if (!stretch.scratch)
        return fail_memory(error);
    pool_run(pool, write_items, &stretch, (int)divide_up(rows, item_rows));
    if (bad_row >= 0)
        refuse_row(entry, bad_row, stretch.scratch, error);
    if (write_error)
        error_set(error, "cannot write %s: %s", writer->path, strerror(write_error));
    free(stretch.scratch);
    forget_source(&stretch);
    writer->row += rows;
    writer->weight_count += rows * entry->columns;
    return !failed(error);
}

bool writer_step(Writer *writer, Pool *pool, Error *error) {
    const PlannedTensor *entry = &blueprint_tensors(writer->blueprint)[writer->tensor];
    bool skips = writer->skips && writer->skips(entry);
    if (!skips && !write_stretch(writer, entry, pool, error))
        return false;
    if (skips || writer->row == blueprint_rows(entry)) {
        writer->tensor++;
        writer->row = 0;
    }
    return true;
}
