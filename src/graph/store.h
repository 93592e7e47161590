// Where a graph's stores lie in the cache. A page holds PAGE_TOKENS positions of every store, as f16. In it, each head
// of a store has its keys, transposed so that scores need no horizontal sums, and then its values:
//
//     keys[key_size][PAGE_TOKENS]  values[PAGE_TOKENS][value_stride]
#pragma once

#include "base/sizes.h"
#include "graph/graph.h"

enum { PAGE_TOKENS = 64 };

typedef struct {
    size_t *offsets; // Of each store in a page.
    size_t page_bytes;
} CacheLayout;

bool cache_layout_make(CacheLayout *layout, const Graph *graph, Error *error);
void cache_layout_free(CacheLayout *layout);

// Padded so that any backend can read whole vectors.
static inline int store_value_stride(const Store *store) {
    return (int)round_up(store->value_size, 16);
}

static inline size_t store_head_bytes(const Store *store) {
    return sizeof(uint16_t) * PAGE_TOKENS * (store->key_size + store_value_stride(store));
}

static inline size_t store_page_bytes(const Store *store) {
    return store->head_count * store_head_bytes(store);
}

static inline uint16_t *store_keys(const CacheLayout *layout, const Store *store, uint8_t *page, int head) {
    return (uint16_t *)(void *)(page + layout->offsets[store->index] + head * store_head_bytes(store));
}

static inline uint16_t *store_values(const CacheLayout *layout, const Store *store, uint8_t *page, int head) {
    return store_keys(layout, store, page, head) + (size_t)PAGE_TOKENS * store->key_size;
}

// The first position that the token at `position` sees.
static inline int store_first_visible(const Store *store, int position) {
    return store->window && position >= store->window ? position - store->window + 1 : 0;
}
