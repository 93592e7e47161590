#include "runtime/engine/stock.h"

#include <unistd.h>

#include "backend/page_trailer.h"
#include "base/memory.h"
#include "base/sizes.h"

enum { SMALL_PAGE = 4 << 10, TOUCHED_AT_ONCE = 2 << 20, RESERVED_AT_ONCE = 16 << 20 };

// A block's count of references follows its contents.
static size_t full_size(const Stock *stock) {
    return round_up((int64_t)(stock->block_bytes + sizeof(PageTrailer)), sysconf(_SC_PAGESIZE));
}

static int *references(const Stock *stock, void *block) {
    return &page_trailer(block, stock->block_bytes)->references;
}

static void touch(const void *block, int first, int end, int worker) {
    (void)worker;
    for (size_t at = (size_t)first * TOUCHED_AT_ONCE; at < (size_t)end * TOUCHED_AT_ONCE; at += SMALL_PAGE)
        ((char *)block)[at] = 0;
}

// Blocks lie side by side, so that small ones share huge pages. Each still goes back to the system alone.
static void *cut_block(Stock *stock) {
    const size_t size = full_size(stock);
    if (!stock->uncut_bytes) {
        const size_t bytes = round_up(RESERVED_AT_ONCE, (int64_t)size);
        if (!(stock->uncut = memory_reserve(bytes)))
            return NULL;
        stock->uncut_bytes = bytes;
    }
    stock->uncut += size;
    stock->uncut_bytes -= size;
    return stock->uncut - size;
}

// A kernel's threads would meet in each huge page, and the system would clear it once for every one of them.
static void *fresh_block(Stock *stock) {
    void *block = cut_block(stock);
    if (block && stock->pool)
        pool_run(stock->pool, touch, block, (int)(stock->block_bytes / TOUCHED_AT_ONCE));
    return block;
}

void *stock_take(Stock *stock) {
    void *block = stock->spare_count ? stock->spare[--stock->spare_count] : fresh_block(stock);
    if (block) {
        *page_trailer(block, stock->block_bytes) = (PageTrailer){.references = 1};
        stock->used_count++;
    }
    return block;
}

void *stock_share(Stock *stock, void *block) {
    if (block)
        ++*references(stock, block);
    return block;
}

void stock_drop(Stock *stock, void *block) {
    if (!block || --*references(stock, block) > 0)
        return;
    stock->used_count--;
    if (stock->spare_count < stock->spare_limit)
        stock->spare[stock->spare_count++] = block;
    else
        memory_release(block, full_size(stock));
}

bool stock_is_own(Stock *stock, void *block) {
    return block && *references(stock, block) == 1;
}

bool stock_add_spare(Stock *stock) {
    void *block = stock->spare_count < MAX_SPARE_BLOCKS ? fresh_block(stock) : NULL;
    if (block)
        stock->spare[stock->spare_count++] = block;
    return block != NULL;
}

bool stock_release_spare(Stock *stock) {
    if (!stock->spare_count)
        return false;
    memory_release(stock->spare[--stock->spare_count], full_size(stock));
    return true;
}

void stock_free(Stock *stock) {
    while (stock_release_spare(stock))
        continue;
    memory_release(stock->uncut_bytes ? stock->uncut : NULL, stock->uncut_bytes);
    stock->uncut_bytes = 0;
}
