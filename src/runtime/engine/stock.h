// Blocks of memory of one size, counted by reference. NULL stands for no block, and may be shared and dropped.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/pool.h"

enum { MAX_SPARE_BLOCKS = 32 };

typedef struct {
    size_t block_bytes;
    int spare_limit;               // Beyond this many, dropped blocks go back to the system.
    Pool *pool;                    // Touches fresh blocks. May be NULL.
    void *spare[MAX_SPARE_BLOCKS]; // Kept, since fresh memory costs a fault for each of the system's pages.
    int spare_count, used_count;
    char *uncut; // Reserved for the next fresh blocks.
    size_t uncut_bytes;
} Stock;

void *stock_take(Stock *stock); // NULL if memory runs out. Its contents are unset.
void *stock_share(Stock *stock, void *block);
void stock_drop(Stock *stock, void *block);
bool stock_is_own(Stock *stock, void *block); // Whether it has exactly one reference.

// Each is false if it cannot.
bool stock_add_spare(Stock *stock);
bool stock_release_spare(Stock *stock);

void stock_free(Stock *stock);
