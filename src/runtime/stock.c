#include "runtime/stock.h"

#include "base/memory.h"

enum { SMALL_PAGE = 4 << 10, TOUCHED_AT_ONCE = 2 << 20 };

// A block's count of references follows its contents.
static size_t full_size(const Stock *stock) {
    return stock->block_bytes + sizeof(int);
}

static int *references(const Stock *stock, void *block) {
    return (int *)(void *)((char *)block + stock->block_bytes);
}

static void touch(const void *block, int first, int end, int worker) {
    (void)worker;
    for (size_t at = (size_t)first * TOUCHED_AT_ONCE; at < (size_t)end * TOUCHED_AT_ONCE; at += SMALL_PAGE)
        ((char *)block)[at] = 0;
}

// A kernel's threads would meet in each huge page, and the system would clear it once for every one of them.
static void *fresh_block(const Stock *stock) {
    void *block = memory_reserve(full_size(stock));
    if (block && stock->pool)
        pool_run(stock->pool, touch, block, (int)(stock->block_bytes / TOUCHED_AT_ONCE));
    return block;
}

void *stock_take(Stock *stock) {
    void *block = stock->spare_count ? stock->spare[--stock->spare_count] : fresh_block(stock);
    if (block) {
        *references(stock, block) = 1;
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
}
