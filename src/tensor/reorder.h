// What a reorder means, an element at a time. The CPU's kernel does the common cases faster, with the same bytes.
#pragma once

#include "tensor/descriptor.h"

typedef struct {
    const Descriptor *from, *to;
    const Descriptor *scaling; // Of `scales`, which are strided; NULL if there are none.
    const void *source;
    void *destination;
    const float *scales;
    inlay_rounding rounding;
} Reordering;

// An item is an element of the destination, padding included, or a whole 3 × 3 where either side is Winograd's.
int64_t reorder_item_count(const Reordering *reordering);
void reorder_items(const Reordering *reordering, int64_t first, int64_t end);

// Once the elements are there, fills in the destination's sums [first, end): −128 × Σ weights.
int64_t compensation_count(const Descriptor *descriptor);
void compensate(const Descriptor *descriptor, void *data, int64_t first, int64_t end);

// Both of the above, for all of it.
void reorder_all(const Reordering *reordering);
