// Where a graph's stores lie in the cache. A page holds PAGE_TOKENS positions of every store, as f16, in one part
// for each rule of retention. Each head of a store has its keys, transposed so that scores need no horizontal sums, and
// then its values:
//
//     keys[key_size][PAGE_TOKENS]  values[PAGE_TOKENS][value_stride]
#pragma once

#include "base/sizes.h"
#include "graph/graph.h"

enum { PAGE_TOKENS = 64 };

// The pages of an image's stores belong to the image, so the cache has no rule for them.
typedef enum { KEEP_ALL, KEEP_WINDOW, RETENTION_COUNT, KEEP_IMAGE = RETENTION_COUNT, PART_COUNT } Retention;

typedef struct {
    uint8_t *parts[PART_COUNT];
} Page;

typedef struct {
    size_t *offsets; // Of each store in its part of a page.
    size_t part_bytes[PART_COUNT];
    int window; // The widest of the stores'; 0 if none has one.
    size_t state_bytes;
} CacheLayout;

CacheLayout cache_layout_measure(const Graph *graph, size_t *offsets); // `offsets` may be NULL.
bool cache_layout_make(CacheLayout *layout, const Graph *graph, Error *error);
void cache_layout_free(CacheLayout *layout);

static inline Retention store_retention(const Store *store) {
    return store->image_size ? KEEP_IMAGE : store->window ? KEEP_WINDOW : KEEP_ALL;
}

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

static inline uint16_t *store_keys(const CacheLayout *layout, const Store *store, const Page *page, int head) {
    uint8_t *part = page->parts[store_retention(store)];
    return (uint16_t *)(void *)(part + layout->offsets[store->index] + head * store_head_bytes(store));
}

static inline uint16_t *store_values(const CacheLayout *layout, const Store *store, const Page *page, int head) {
    return store_keys(layout, store, page, head) + (size_t)PAGE_TOKENS * store->key_size;
}

// The first position that the token at `position` sees.
static inline int store_first_visible(const Store *store, int position) {
    return store->window && position >= store->window ? position - store->window + 1 : 0;
}
