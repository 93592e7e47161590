// The cache's pages, counted by reference, and each sequence's table of them. The caller holds the engine's lock.
#pragma once

#include "base/buffer.h"
#include "graph/store.h"

enum { MAX_SPARE_PAGES = 8 };

typedef struct {
    CacheLayout layout;
    uint8_t *spare[MAX_SPARE_PAGES]; // Kept, since fresh memory costs a fault for each of the system's pages.
    int spare_count;
} Cache;

// A zeroed table is empty.
typedef struct {
    Buffer pages;
} PageTable;

bool cache_open(Cache *cache, const Graph *graph, Error *error);
void cache_close(Cache *cache);

// Makes positions [first, end) writable, by adding pages and by copying one that another table shares.
bool cache_reserve(Cache *cache, PageTable *table, int first, int end, Error *error);

// Gives the empty table `copy` the first `length` positions of `table`.
bool cache_share(Cache *cache, const PageTable *table, int length, PageTable *copy, Error *error);

// Lets go of the pages past the first `length` positions.
void cache_truncate(Cache *cache, PageTable *table, int length);

static inline uint8_t **page_table_pages(const PageTable *table) {
    return BUFFER_ITEMS(&table->pages, uint8_t *);
}
