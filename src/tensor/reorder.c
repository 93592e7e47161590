#include "tensor/reorder.h"

#include <math.h>

#include "tensor/winograd.h"

static bool is_winograd(const Descriptor *descriptor) {
    return descriptor->layout == INLAY_LAYOUT_WINOGRAD;
}

static int item_rank(const Reordering *reordering) {
    return reordering->to->rank - (is_winograd(reordering->from) || is_winograd(reordering->to) ? 2 : 0);
}

int64_t reorder_item_count(const Reordering *reordering) {
    int64_t count = 1;
    for (int axis = 0; axis < item_rank(reordering); axis++)
        count *= reordering->to->padded[axis];
    return count;
}

static bool is_padding(const Descriptor *descriptor, const int64_t *index, int rank) {
    for (int axis = 0; axis < rank; axis++)
        if (index[axis] >= descriptor->sizes[axis])
            return true;
    return false;
}

// The product is an f32, as in oneDNN.
static double scaled(const Reordering *reordering, const int64_t *index, double value) {
    const Descriptor *scaling = reordering->scaling;
    if (!scaling)
        return value;
    int64_t offset = scaling->offset;
    for (int axis = 0; axis < scaling->rank; axis++)
        offset += scaling->sizes[axis] == 1 ? 0 : index[axis] * scaling->strides[axis];
    return (float)value * reordering->scales[offset];
}

static double read_at(const Reordering *reordering, const int64_t *index) {
    return element_read(reordering->from->type, reordering->source, descriptor_offset(reordering->from, index));
}

static void write_at(const Reordering *reordering, const int64_t *index, double value) {
    const Descriptor *to = reordering->to;
    if (!type_is_float(to->type) && reordering->rounding != INLAY_ROUND_NEAREST_EVEN)
        value = reordering->rounding == INLAY_ROUND_DOWN ? floor(value) : trunc(value);
    bool is_float = reordering->scaling || type_is_float(reordering->from->type);
    if (to->type == INLAY_S32 && is_float && value > type_highest_float(INLAY_S32))
        value = type_highest_float(INLAY_S32);
    element_write(to->type, reordering->destination, descriptor_offset(to, index), value);
}

// `last` is the index's last two axes, which start and end as zeros.
static void read_filter(const Reordering *reordering, int64_t *index, int64_t *last, double *weights) {
    const Descriptor *from = reordering->from;
    const int64_t *sides = (is_winograd(from) ? from->padded : from->sizes) + from->rank - 2;
    double stored[36], *next = is_winograd(from) ? stored : weights;
    do
        *next++ = read_at(reordering, index);
    while (index_next(last, sides, 2));
    if (is_winograd(from))
        winograd_restore((int)sides[0], stored, weights);
    for (int i = 0; i < 9; i++, index_next(last, from->sizes + from->rank - 2, 2))
        weights[i] = scaled(reordering, index, weights[i]);
}

static void reorder_filter(const Reordering *reordering, int64_t *index) {
    const Descriptor *to = reordering->to;
    int64_t *last = index + to->rank - 2;
    const int64_t *sides = to->padded + to->rank - 2;
    double weights[9] = {0}, transformed[36];
    if (!is_padding(to, index, to->rank - 2))
        read_filter(reordering, index, last, weights);
    if (is_winograd(to))
        winograd_transform((int)sides[0], weights, transformed);
    do
        write_at(reordering, index,
                 is_winograd(to)              ? transformed[last[0] * sides[0] + last[1]]
                 : last[0] < 3 && last[1] < 3 ? weights[last[0] * 3 + last[1]]
                                              : 0);
    while (index_next(last, sides, 2));
}

void reorder_items(const Reordering *reordering, int64_t first, int64_t end) {
    const Descriptor *to = reordering->to;
    int64_t index[MAX_RANK] = {0};
    int rank = item_rank(reordering);
    index_of(first, to->padded, rank, index);
    for (int64_t item = first; item < end; item++, index_next(index, to->padded, rank)) {
        if (rank < to->rank)
            reorder_filter(reordering, index);
        else
            write_at(reordering, index,
                     is_padding(to, index, rank) ? 0 : scaled(reordering, index, read_at(reordering, index)));
    }
}

int64_t compensation_count(const Descriptor *descriptor) {
    if (!descriptor->compensated_axes)
        return 0;
    return (int64_t)((descriptor_bytes(descriptor) - descriptor_compensation_start(descriptor)) / sizeof(int32_t));
}

static uint32_t sum_digits(const int8_t *weights, const Digit *digits, int count) {
    uint32_t sum = 0;
    for (int64_t i = 0; i < digits->size; i++)
        sum += count > 1 ? sum_digits(weights + i * digits->stride, digits + 1, count - 1)
                         : (uint32_t)weights[i * digits->stride];
    return sum;
}

void compensate(const Descriptor *descriptor, void *data, int64_t first, int64_t end) {
    int64_t kept[MAX_RANK], index[MAX_RANK];
    Digit summed[MAX_BLOCKS + MAX_RANK + 2] = {{1, 0}};
    int count = 1;
    for (int axis = 0; axis < descriptor->rank; axis++) {
        bool keeps = descriptor->compensated_axes >> axis & 1;
        kept[axis] = keeps ? descriptor->padded[axis] : 1;
        count += keeps ? 0 : descriptor_digits(descriptor, axis, summed + count);
    }
    index_of(first, kept, descriptor->rank, index);
    for (int64_t i = first; i < end; i++, index_next(index, kept, descriptor->rank)) {
        uint32_t sum = -128u * sum_digits((const int8_t *)data + descriptor_offset(descriptor, index), summed, count);
        memcpy((uint8_t *)data + descriptor_compensation_start(descriptor) + i * sizeof sum, &sum, sizeof sum);
    }
}

void reorder_all(const Reordering *reordering) {
    if (descriptor_count(reordering->to) == 0)
        return;
    reorder_items(reordering, 0, reorder_item_count(reordering));
    if (reordering->to->compensated_axes)
        compensate(reordering->to, reordering->destination, 0, compensation_count(reordering->to));
}
