// Each part of a cache's page is followed by a trailer, in which a backend may note what the part holds.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int references; // The cache's.
    uint64_t stamp; // 0 whenever the cache hands the memory out anew, as it does for a copy.
} PageTrailer;

static inline PageTrailer *page_trailer(void *part, size_t part_bytes) {
    return (PageTrailer *)(void *)((char *)part + part_bytes);
}
