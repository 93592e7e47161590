// Where a graph's stores lie in the cache. A page holds PAGE_TOKENS positions of every store, in one part for each
// rule of retention. Each head of a store has its keys, transposed so that scores need no horizontal sums, and then its
// values, unless they are a latent:
//
//     keys[key_size][PAGE_TOKENS]  values[PAGE_TOKENS][value_stride]
//
// They are f16, or int8 with a scale for each token and each panel of PANEL_COLUMNS, which follow:
//
//     f32 key_scales[panels][PAGE_TOKENS]  f32 value_scales[panels][PAGE_TOKENS]
//
// A few columns of a key are far larger than the rest, so a panel is first mixed by a Hadamard transform.
#pragma once

#include "base/sizes.h"
#include "graph/graph.h"

enum { PAGE_TOKENS = 64, PANEL_COLUMNS = 64 };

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

// Gives every store of the graph this type.
void cache_type_set(Graph *graph, CacheType type);

static inline Retention store_retention(const Store *store) {
    return store->image_size ? KEEP_IMAGE : store->window ? KEEP_WINDOW : KEEP_ALL;
}

// A latent's last panel is mixed with whatever follows it in the key.
static inline int store_value_columns(const Store *store) {
    return store->latent ? (int)smaller(round_up(store->value_size, PANEL_COLUMNS), store->key_size)
                         : store->value_size;
}

// Padded so that any backend can read whole vectors.
static inline int store_value_stride(const Store *store) {
    return (int)round_up(store_value_columns(store), 16);
}

static inline size_t store_element_bytes(const Store *store) {
    return store->type == CACHE_Q8 ? sizeof(int8_t) : sizeof(uint16_t);
}

// In bytes, within a head's share of a page.
typedef struct {
    size_t values, key_scales, value_scales, end;
} HeadOffsets;

static inline HeadOffsets store_offsets(const Store *store) {
    const size_t column = store_element_bytes(store) * PAGE_TOKENS;
    const size_t scales = store->type == CACHE_Q8 ? sizeof(float) * PAGE_TOKENS : 0;
    const int stride = store->latent ? 0 : store_value_stride(store);
    HeadOffsets at = {column * store->key_size, .key_scales = column * (store->key_size + stride)};
    at.value_scales = at.key_scales + scales * divide_up(store->key_size, PANEL_COLUMNS);
    at.end = at.value_scales + scales * divide_up(stride, PANEL_COLUMNS);
    return store->latent ? (HeadOffsets){0, at.key_scales, at.key_scales, at.end} : at;
}

static inline size_t store_page_bytes(const Store *store) {
    return store->head_count * store_offsets(store).end;
}

static inline uint8_t *store_head(const CacheLayout *layout, const Store *store, const Page *page, int head) {
    return page->parts[store_retention(store)] + layout->offsets[store->index] + head * store_offsets(store).end;
}

// The columns of the panel that starts at `column`, of so many in all.
static inline int panel_width(int column, int size) {
    return (int)smaller(PANEL_COLUMNS, size - column);
}

// The transform mixes runs of this many columns: the largest power of two that divides the panel. Applied twice, it
// multiplies by that number.
static inline int panel_mixed_run(int width) {
    return width & -width;
}

typedef enum { STORED_KEY, STORED_VALUE } StoredKind;

// Plain loops between floats and one token's key or value, in the page that starts at `head`. Reading a latent
// gives store_value_columns.
void store_write(const Store *store, uint8_t *head, int slot, StoredKind kind, const float *floats);
void store_read(const Store *store, const uint8_t *head, int slot, StoredKind kind, float *floats);

// The first position that the token at `position` sees.
static inline int store_first_visible(const Store *store, int position) {
    return store->window && position >= store->window ? position - store->window + 1 : 0;
}
