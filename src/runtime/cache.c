#include "runtime/cache.h"

#include "base/memory.h"

// A page's count of references follows its contents.
static size_t page_size(const Cache *cache) {
    return cache->layout.page_bytes + sizeof(int);
}

static int *references(const Cache *cache, uint8_t *page) {
    return (int *)(void *)(page + cache->layout.page_bytes);
}

static uint8_t *take_page(Cache *cache) {
    uint8_t *page = cache->spare_count ? cache->spare[--cache->spare_count] : memory_reserve(page_size(cache));
    if (page)
        *references(cache, page) = 1;
    return page;
}

static void drop_page(Cache *cache, uint8_t *page) {
    if (--*references(cache, page) > 0)
        return;
    if (cache->spare_count < MAX_SPARE_PAGES)
        cache->spare[cache->spare_count++] = page;
    else
        memory_release(page, page_size(cache));
}

static int page_count(const PageTable *table) {
    return (int)BUFFER_COUNT(&table->pages, uint8_t *);
}

bool cache_open(Cache *cache, const Graph *graph, Error *error) {
    *cache = (Cache){0};
    return cache_layout_make(&cache->layout, graph, error);
}

void cache_close(Cache *cache) {
    for (int i = 0; i < cache->spare_count; i++)
        memory_release(cache->spare[i], page_size(cache));
    cache_layout_free(&cache->layout);
}

static bool own_page(Cache *cache, uint8_t **slot) {
    if (*references(cache, *slot) == 1)
        return true;
    uint8_t *copy = take_page(cache);
    if (!copy)
        return false;
    memcpy(copy, *slot, cache->layout.page_bytes);
    drop_page(cache, *slot);
    *slot = copy;
    return true;
}

static bool add_page(Cache *cache, PageTable *table) {
    uint8_t *page = take_page(cache);
    if (!page)
        return false;
    if (buffer_append(&table->pages, (const void *)&page, sizeof page))
        return true;
    table->pages.failed = false;
    drop_page(cache, page);
    return false;
}

bool cache_reserve(Cache *cache, PageTable *table, int first, int end, Error *error) {
    for (int index = first / PAGE_TOKENS; index < divide_up(end, PAGE_TOKENS); index++)
        if (!(index < page_count(table) ? own_page(cache, &page_table_pages(table)[index]) : add_page(cache, table)))
            return fail(error, "out of memory for the cache of %d tokens", end);
    return true;
}

bool cache_share(Cache *cache, const PageTable *table, int length, PageTable *copy, Error *error) {
    int count = (int)divide_up(length, PAGE_TOKENS);
    if (count && !buffer_append(&copy->pages, table->pages.data, count * sizeof(uint8_t *)))
        return fail_memory(error);
    for (int i = 0; i < count; i++)
        ++*references(cache, page_table_pages(copy)[i]);
    return true;
}

void cache_truncate(Cache *cache, PageTable *table, int length) {
    int kept = (int)smaller(divide_up(length, PAGE_TOKENS), page_count(table));
    for (int i = kept; i < page_count(table); i++)
        drop_page(cache, page_table_pages(table)[i]);
    buffer_truncate(&table->pages, kept * sizeof(uint8_t *));
}
