#include "tensor/descriptor.h"

// Empty axes count as 1, so that the product of any of the sizes is within the limit too.
static bool check_product(int rank, const int64_t *sizes, Error *error) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] < 0)
            return fail(error, "the size of axis %d is negative", axis);
        if (!checked_multiply(count, larger(sizes[axis], 1), &count) || count > MAX_ELEMENTS)
            return fail(error, "the sizes overflow: a tensor has at most 2^46 elements");
    }
    return true;
}

static bool check_shape(Type type, int rank, const int64_t *sizes, Error *error) {
    if (!type_is_valid(type))
        return fail(error, "the type %d is unknown", type);
    if (rank < 1 || rank > MAX_RANK)
        return fail(error, "the rank %d is outside 1 to %d", rank, MAX_RANK);
    return check_product(rank, sizes, error);
}

static Descriptor unplaced(Type type, int rank, const int64_t *sizes) {
    static const Descriptor empty; // Quicker to copy than a struct of this size is to clear.
    Descriptor descriptor = empty;
    descriptor.type = type;
    descriptor.layout = INLAY_LAYOUT_ANY;
    descriptor.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        descriptor.sizes[axis] = descriptor.padded[axis] = sizes[axis];
    return descriptor;
}

bool descriptor_any(Descriptor *out, Type type, int rank, const int64_t *sizes, Error *error) {
    if (!check_shape(type, rank, sizes, error))
        return false;
    *out = unplaced(type, rank, sizes);
    return true;
}

Descriptor descriptor_plain(const Descriptor *like) {
    Descriptor plain = unplaced(like->type, like->rank, like->sizes);
    plain.layout = INLAY_LAYOUT_BLOCKED;
    int64_t stride = 1;
    for (int axis = plain.rank - 1; axis >= 0; stride *= larger(plain.sizes[axis--], 1))
        plain.strides[axis] = stride;
    return plain;
}

int64_t descriptor_block(const Descriptor *descriptor, int axis) {
    int64_t size = 1;
    for (int i = 0; i < descriptor->block_count; i++)
        size *= descriptor->block_axes[i] == axis ? descriptor->block_sizes[i] : 1;
    return size;
}

static int64_t block_elements(const Descriptor *descriptor) {
    int64_t count = 1;
    for (int i = 0; i < descriptor->block_count; i++)
        count *= descriptor->block_sizes[i];
    return count;
}

static int64_t outer_size(const Descriptor *descriptor, int axis) {
    int64_t block = descriptor_block(descriptor, axis);
    return block == 1 ? descriptor->padded[axis] : descriptor->padded[axis] / block;
}

static bool check_blocks(const Descriptor *descriptor, Error *error) {
    int64_t sizes[MAX_BLOCKS];
    if (descriptor->block_count < 0 || descriptor->block_count > MAX_BLOCKS)
        return fail(error, "the count of blocks is outside 0 to %d", MAX_BLOCKS);
    for (int i = 0; i < descriptor->block_count; i++)
        if ((sizes[i] = descriptor->block_sizes[i]) < 1 || descriptor->block_axes[i] >= descriptor->rank)
            return fail(error, "block %d is not valid", i);
    return check_product(descriptor->block_count, sizes, error);
}

static bool check_padding(const Descriptor *descriptor, Error *error) {
    bool winograd = descriptor->layout == INLAY_LAYOUT_WINOGRAD;
    if (winograd && (descriptor->rank < 4 || !type_is_float(descriptor->type)))
        return fail(error, "Winograd weights are floats, with four axes at least");
    for (int axis = 0; axis < descriptor->rank; axis++) {
        int64_t size = descriptor->sizes[axis], padded = descriptor->padded[axis];
        int64_t block = descriptor_block(descriptor, axis);
        if (!winograd || axis < descriptor->rank - 2) {
            if (padded != (block == 1 ? size : round_up(size, block)))
                return fail(error, "axis %d is not padded to whole blocks", axis);
        } else if (size != 3 || block != 1 || (padded != 4 && padded != 6) ||
                   padded != descriptor->padded[descriptor->rank - 1]) {
            return fail(error, "Winograd weights end in 3 x 3, and those axes have no blocks");
        }
    }
    return check_product(descriptor->rank, descriptor->padded, error);
}

// Each stride must step over everything that the smaller ones reach.
static bool check_strides(const Descriptor *descriptor, Error *error) {
    size_t reach[MAX_RANK], end = descriptor->offset;
    if (descriptor->offset < 0 || descriptor->offset > MAX_ELEMENTS)
        return fail(error, "the offset is outside 0 to 2^46");
    for (int axis = 0; axis < descriptor->rank; axis++) {
        if (descriptor->strides[axis] < 0)
            return fail(error, "the stride of axis %d is negative", axis);
        if (!checked_multiply(larger(outer_size(descriptor, axis) - 1, 0), descriptor->strides[axis], &reach[axis]) ||
            descriptor->strides[axis] > MAX_ELEMENTS || reach[axis] > MAX_ELEMENTS ||
            (end += reach[axis]) > MAX_ELEMENTS)
            return fail(error, "the strides overflow: a tensor spans at most 2^46 elements");
    }
    for (int axis = 0, rank = descriptor_count(descriptor) ? descriptor->rank : 0; axis < rank; axis++) {
        int64_t inside = block_elements(descriptor);
        for (int other = 0; other < rank; other++)
            if (other != axis && descriptor->strides[other] <= descriptor->strides[axis])
                inside += (int64_t)reach[other];
        if (outer_size(descriptor, axis) > 1 && descriptor->strides[axis] < inside)
            return fail(error, "the stride of axis %d makes elements overlap", axis);
    }
    return true;
}

bool descriptor_check(const Descriptor *descriptor, Error *error) {
    if (descriptor->layout == INLAY_LAYOUT_EMPTY)
        return fail(error, "the descriptor is empty");
    if ((unsigned)descriptor->layout > INLAY_LAYOUT_PACKED_RNN)
        return fail(error, "the layout %d is unknown", descriptor->layout);
    if (!check_shape(descriptor->type, descriptor->rank, descriptor->sizes, error))
        return false;
    if (descriptor->layout == INLAY_LAYOUT_PACKED_RNN &&
        (descriptor->rank != 5 || !descriptor->block_count ||
         (descriptor->type != INLAY_F32 && descriptor->type != INLAY_S8)))
        return fail(error, "packed RNN weights are f32 or s8, with five axes");
    if (descriptor->compensated_axes &&
        (descriptor->type != INLAY_S8 || descriptor->compensated_axes >> descriptor->rank))
        return fail(error, "only s8 weights have compensation");
    return check_blocks(descriptor, error) && (descriptor->layout == INLAY_LAYOUT_ANY ||
                                               (check_padding(descriptor, error) && check_strides(descriptor, error)));
}

bool descriptor_strided(Descriptor *out, Type type, int rank, const int64_t *sizes, const int64_t *strides,
                        Error *error) {
    Descriptor strided;
    if (!descriptor_any(&strided, type, rank, sizes, error))
        return false;
    strided.layout = INLAY_LAYOUT_BLOCKED;
    memcpy(strided.strides, strides, rank * sizeof *strides);
    if (!check_strides(&strided, error))
        return false;
    *out = strided;
    return true;
}

bool descriptor_view(Descriptor *out, const Descriptor *whole, const int64_t *sizes, const int64_t *starts,
                     Error *error) {
    if (whole->layout != INLAY_LAYOUT_BLOCKED || whole->compensated_axes)
        return fail(error, "only a plain, strided or blocked tensor has views");
    Descriptor view = *whole;
    for (int axis = 0; axis < whole->rank; axis++) {
        int64_t start = starts[axis], size = sizes[axis], block = descriptor_block(whole, axis);
        if (start < 0 || size < 0 || size > whole->sizes[axis] - start)
            return fail(error, "the view's start and size leave axis %d", axis);
        if (start % block || (size % block && start + size != whole->sizes[axis]))
            return fail(error, "the view's start or size cuts a block of axis %d", axis);
        view.sizes[axis] = size;
        view.padded[axis] = round_up(size, block);
        view.offset += descriptor_axis_offset(whole, axis, start);
    }
    *out = view;
    return true;
}

// From the first element to past the last.
static int64_t extent(const Descriptor *descriptor) {
    int64_t end = block_elements(descriptor);
    for (int axis = 0; axis < descriptor->rank; axis++)
        end += (outer_size(descriptor, axis) - 1) * descriptor->strides[axis];
    return end;
}

bool descriptor_is_dense(const Descriptor *descriptor) {
    int64_t count = 1;
    for (int axis = 0; axis < descriptor->rank; axis++)
        count *= descriptor->padded[axis];
    return descriptor_is_placed(descriptor) && (count == 0 || extent(descriptor) == count);
}

size_t descriptor_compensation_start(const Descriptor *descriptor) {
    return round_up(descriptor->offset + extent(descriptor), sizeof(int32_t));
}

size_t descriptor_bytes(const Descriptor *descriptor) {
    if (!descriptor_is_placed(descriptor) || descriptor_count(descriptor) == 0)
        return 0;
    if (!descriptor->compensated_axes)
        return (descriptor->offset + extent(descriptor)) * type_bytes(descriptor->type);
    size_t sums = sizeof(int32_t);
    for (int axis = 0; axis < descriptor->rank; axis++)
        sums *= descriptor->compensated_axes >> axis & 1 ? descriptor->padded[axis] : 1;
    return descriptor_compensation_start(descriptor) + sums;
}

int64_t descriptor_axis_offset(const Descriptor *descriptor, int axis, int64_t index) {
    int64_t offset = 0, stride = 1;
    for (int i = descriptor->block_count - 1; i >= 0; stride *= descriptor->block_sizes[i--]) {
        if (descriptor->block_axes[i] == axis) {
            offset += index % descriptor->block_sizes[i] * stride;
            index /= descriptor->block_sizes[i];
        }
    }
    return offset + index * descriptor->strides[axis];
}

int64_t descriptor_offset(const Descriptor *descriptor, const int64_t *index) {
    int64_t offset = descriptor->offset;
    for (int axis = 0; axis < descriptor->rank; axis++)
        offset += descriptor_axis_offset(descriptor, axis, index[axis]);
    return offset;
}

static int add_digit(Digit *digits, int count, Digit digit) {
    if (count && digit.stride == digits[count - 1].size * digits[count - 1].stride)
        digits[count - 1].size *= digit.size;
    else if (digit.size != 1)
        digits[count++] = digit;
    return count;
}

int descriptor_digits(const Descriptor *descriptor, int axis, Digit digits[MAX_BLOCKS + 1]) {
    int count = 0;
    int64_t stride = 1;
    for (int i = descriptor->block_count - 1; i >= 0; stride *= descriptor->block_sizes[i--])
        if (descriptor->block_axes[i] == axis)
            count = add_digit(digits, count, (Digit){descriptor->block_sizes[i], stride});
    return add_digit(digits, count, (Digit){outer_size(descriptor, axis), descriptor->strides[axis]});
}

bool descriptor_same_sizes(const Descriptor *a, const Descriptor *b) {
    return a->rank == b->rank && memcmp(a->sizes, b->sizes, a->rank * sizeof *a->sizes) == 0;
}

static bool places_elements(const Descriptor *descriptor) {
    return descriptor_is_placed(descriptor) && descriptor_count(descriptor) > 0;
}

// Packed RNN weights equal the blocked layout that places them alike.
static inlay_layout family_of(const Descriptor *descriptor) {
    return descriptor->layout == INLAY_LAYOUT_PACKED_RNN ? INLAY_LAYOUT_BLOCKED : descriptor->layout;
}

bool descriptor_equal(const Descriptor *a, const Descriptor *b) {
    if (memcmp(a, b, sizeof *a) == 0)
        return true;
    if (a->type != b->type || family_of(a) != family_of(b) || !descriptor_same_sizes(a, b))
        return false;
    if (!places_elements(a))
        return true;
    for (int axis = 0; axis < a->rank; axis++) {
        Digit ours[MAX_BLOCKS + 1], theirs[MAX_BLOCKS + 1];
        int count = descriptor_digits(a, axis, ours);
        if (count != descriptor_digits(b, axis, theirs) || memcmp(ours, theirs, count * sizeof *ours) != 0)
            return false;
    }
    return a->offset == b->offset && a->compensated_axes == b->compensated_axes;
}

uint64_t descriptor_hash(const Descriptor *descriptor) {
    uint64_t hash = hash_add(hash_add(descriptor->rank + 1, descriptor->type), family_of(descriptor));
    for (int axis = 0; axis < descriptor->rank; axis++)
        hash = hash_add(hash, descriptor->sizes[axis]);
    if (!places_elements(descriptor))
        return hash;
    for (int axis = 0; axis < descriptor->rank; axis++) {
        Digit digits[MAX_BLOCKS + 1];
        for (int i = 0, count = descriptor_digits(descriptor, axis, digits); i < count; i++)
            hash = hash_add(hash_add(hash, digits[i].size), digits[i].stride);
    }
    return hash_add(hash_add(hash, descriptor->offset), descriptor->compensated_axes);
}
