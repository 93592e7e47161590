// Checks that a file holds the tensors that its header promises.
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "files/reader.h"

// Past any real tensor, and low enough that sums of sizes and offsets cannot overflow.
static const uint64_t max_size = (uint64_t)1 << 56;

bool entry_measure(Entry *entry, Error *error) {
    Tensor *tensor = &entry->tensor;
    const Format *format = tensor->format;
    tensor->count = 1;
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] < 0 || !checked_multiply(tensor->count, tensor->shape[i], &tensor->count) ||
            tensor->count > max_size)
            return fail(error, "its shape is impossibly large: the file is damaged");
    if (entry->offset > max_size)
        return fail(error, "its offset is impossibly large: the file is damaged");
    int64_t columns = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
    if (format && columns % format->block_length)
        return fail(error, "its rows of %" PRId64 " are not whole %s blocks of %d", columns, format->name,
                    format->block_length);
    tensor->bytes = format ? format_bytes(format, tensor->count) : tensor->count * entry->plain_bytes;
    return true;
}

static size_t trailing_zeros(const Tensor *tensor) {
    static const uint8_t zeros[256];
    size_t end = tensor->bytes;
    while (end >= sizeof zeros && memcmp(tensor->data + end - sizeof zeros, zeros, sizeof zeros) == 0)
        end -= sizeof zeros;
    while (end && tensor->data[end - 1] == 0)
        end--;
    return tensor->bytes - end;
}

// Whether a model's makers could have left these zeros at the end of a tensor: a few values, or rows of padding.
static bool is_padding(const Tensor *tensor, size_t zeros) {
    enum { FEW_BYTES = 64, PADDING_SHARE = 32 };
    if (zeros < FEW_BYTES)
        return true;
    if (tensor->rank < 2)
        return false;
    size_t row_bytes = tensor->bytes / (tensor->count / tensor->shape[tensor->rank - 1]);
    if (zeros < row_bytes)
        return zeros <= row_bytes / PADDING_SHARE;
    return zeros % row_bytes < FEW_BYTES && zeros <= tensor->bytes / PADDING_SHARE;
}

// Downloaders reserve the whole file first. What they have yet to fill starts anywhere and spares nothing, whereas a
// valid model may end in zero biases and in a few matrices that were zeroed whole.
static bool check_tail(const Entry *entries, size_t count, Error *error) {
    enum { MAX_ZEROED_MATRICES = 3 };
    int matrices = 0, gains = 0;
    while (count--) {
        const Tensor *tensor = &entries[count].tensor;
        size_t zeros = trailing_zeros(tensor);
        bool is_weight = tensor->format && tensor->bytes && !text_ends_with(tensor->name, text_of("bias"));
        bool whole = zeros == tensor->bytes;
        matrices += is_weight && whole && tensor->rank > 1;
        gains += is_weight && whole && tensor->rank == 1;
        if (whole ? matrices > MAX_ZEROED_MATRICES || (matrices && gains) : is_weight && !is_padding(tensor, zeros))
            return fail(error, "the file ends in zeros, as far back as %.*s: its download did not finish",
                        TEXT_ARGUMENTS(tensor->name));
        if (!whole)
            break;
    }
    return true;
}

static int compare_places(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->tensor.bytes > b->tensor.bytes) - (a->tensor.bytes < b->tensor.bytes);
}

bool entries_place(Entry *entries, size_t count, Mapping file, size_t data_start, Buffer *tensors, Error *error) {
    if (count == 0)
        return true;
    qsort(entries, count, sizeof *entries, compare_places);
    for (size_t i = 1; i < count; i++)
        if (entries[i - 1].offset + entries[i - 1].tensor.bytes > entries[i].offset)
            return fail(error, "the tensors %.*s and %.*s overlap: the file is damaged",
                        TEXT_ARGUMENTS(entries[i - 1].tensor.name), TEXT_ARGUMENTS(entries[i].tensor.name));
    size_t needed = data_start + entries[count - 1].offset + entries[count - 1].tensor.bytes;
    if (needed > file.size)
        return fail(error, "the file is truncated: it has %zu bytes, and its tensors need %zu", file.size, needed);
    for (size_t i = 0; i < count; i++) {
        entries[i].tensor.data = file.bytes + data_start + entries[i].offset;
        buffer_append(tensors, &entries[i].tensor, sizeof(Tensor));
    }
    return tensors->failed ? fail_memory(error) : check_tail(entries, count, error);
}
