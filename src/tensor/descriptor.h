// Memory descriptors. The struct is the public one, in tensor.h.
#pragma once

#include "base/buffer.h"
#include "base/sizes.h"
#include "tensor/type.h"

typedef inlay_descriptor Descriptor;
enum { MAX_RANK = INLAY_MAX_RANK, MAX_BLOCKS = INLAY_MAX_BLOCKS };

// On a size, a stride and a count of elements. Sums and small multiples of them then cannot overflow.
#define MAX_ELEMENTS ((int64_t)1 << 46)

// These check their arguments. `out` may be where they come from.
bool descriptor_any(Descriptor *out, Type type, int rank, const int64_t *sizes, Error *error);
bool descriptor_from_tag(Descriptor *out, Type type, int rank, const int64_t *sizes, const char *tag, Error *error);
bool descriptor_strided(Descriptor *out, Type type, int rank, const int64_t *sizes, const int64_t *strides,
                        Error *error);
bool descriptor_view(Descriptor *out, const Descriptor *whole, const int64_t *sizes, const int64_t *starts,
                     Error *error);

// Whether a caller's descriptor is one that the functions above could have made.
bool descriptor_check(const Descriptor *descriptor, Error *error);

// The same type and sizes, row-major.
Descriptor descriptor_plain(const Descriptor *like);

// The same, laid out by a tag that the code itself gives. If padding overflows, the graph refuses the result.
Descriptor descriptor_with_tag(const Descriptor *like, const char *tag);

static inline bool descriptor_is_placed(const Descriptor *descriptor) {
    return descriptor->layout >= INLAY_LAYOUT_BLOCKED;
}

// The product of the sizes of axes [first, end).
static inline int64_t descriptor_span(const Descriptor *descriptor, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++)
        count *= descriptor->sizes[axis];
    return count;
}

static inline int64_t descriptor_count(const Descriptor *descriptor) {
    return descriptor->layout == INLAY_LAYOUT_EMPTY ? 0 : descriptor_span(descriptor, 0, descriptor->rank);
}

// Without blocks or anything appended: element i is at offset + Σ i[axis] × strides[axis].
static inline bool descriptor_is_strided(const Descriptor *descriptor) {
    return descriptor->layout == INLAY_LAYOUT_BLOCKED && !descriptor->block_count && !descriptor->compensated_axes;
}

int64_t descriptor_block(const Descriptor *descriptor, int axis); // All of the axis's blocks, multiplied.
bool descriptor_is_dense(const Descriptor *descriptor);           // Elements and padding leave no gaps.

// From the start of the buffer to the end of the tensor, and to its compensation.
size_t descriptor_bytes(const Descriptor *descriptor);
size_t descriptor_compensation_start(const Descriptor *descriptor);

// In elements. An element's offset is the descriptor's own, plus a part for each axis. Indices may reach the padding.
int64_t descriptor_axis_offset(const Descriptor *descriptor, int axis, int64_t index);
int64_t descriptor_offset(const Descriptor *descriptor, const int64_t *index);

// One digit of an axis's index, when that is written in the mixed radix of its blocks.
typedef struct {
    int64_t size, stride;
} Digit;

// Least significant first, with none of size 1 and none that only continues the one before. Returns the count.
int descriptor_digits(const Descriptor *descriptor, int axis, Digit digits[MAX_BLOCKS + 1]);

bool descriptor_same_sizes(const Descriptor *a, const Descriptor *b);
bool descriptor_equal(const Descriptor *a, const Descriptor *b);
uint64_t descriptor_hash(const Descriptor *descriptor);

// For messages: "f32 2x3x8x8", and then " aBcd16b" if it is placed.
typedef struct {
    char text[320];
} DescriptorText;
DescriptorText descriptor_text(const Descriptor *descriptor);

// The index of the element that is this far along in row-major order.
static inline void index_of(int64_t item, const int64_t *sizes, int rank, int64_t *index) {
    for (int axis = rank - 1; axis >= 0; item /= sizes[axis--])
        index[axis] = item % sizes[axis];
}

// Steps an index through `sizes` in row-major order. False once it has wrapped round to zeros.
static inline bool index_next(int64_t *index, const int64_t *sizes, int rank) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < sizes[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

static inline uint64_t hash_add(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}
