#include "runtime/stock.h"

#include "base/memory.h"

// A block's count of references follows its contents.
static size_t full_size(const Stock *stock) {
    return stock->block_bytes + sizeof(int);
}

static int *references(const Stock *stock, void *block) {
    return (int *)(void *)((char *)block + stock->block_bytes);
}

void *stock_take(Stock *stock) {
    void *block = stock->spare_count ? stock->spare[--stock->spare_count] : memory_reserve(full_size(stock));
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

void stock_free(Stock *stock) {
    while (stock->spare_count)
        memory_release(stock->spare[--stock->spare_count], full_size(stock));
}
