// A cache that repeats what rank 0's did. It has the whole model's rules, so it makes the same choices, but its blocks
// hold only this rank's layers. No page and no table of pages ever crosses the network.
#pragma once

#include "runtime/engine/cache.h"

// A zeroed Mirror is closed.
typedef struct {
    Cache cache;
    void *histories; // A search tree, by their names on rank 0.
    Buffer extended; // The Span of each CACHE_EXTEND that was last replayed.
} Mirror;

bool mirror_open(Mirror *mirror, const Graph *graph, const CacheLayout *own, Pool *pool, Error *error);
void mirror_close(Mirror *mirror);

// Repeats the changes, and returns the last `span_count` spans that they extended, with their pages and states.
const Span *mirror_replay(Mirror *mirror, const CacheChange *changes, int count, int span_count, Error *error);
