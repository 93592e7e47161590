#include "runtime/ranks/mirror.h"

#include <search.h>
#include <stdlib.h>

typedef struct {
    uint64_t name; // First, so that a name alone serves as a key.
    History history;
} Entry;

static int compare_names(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

// One that was never named is empty.
static Entry *find_entry(Mirror *mirror, uint64_t name, Error *error) {
    Entry **found = (Entry **)tfind(&name, &mirror->histories, compare_names);
    if (found)
        return *found;
    Entry *entry = calloc(1, sizeof *entry);
    if (entry) {
        entry->name = name;
        if (tsearch(entry, &mirror->histories, compare_names))
            return entry;
    }
    free(entry);
    fail_memory(error);
    return NULL;
}

static void drop_entry(Mirror *mirror, Entry *entry) {
    cache_settle(&mirror->cache, &entry->history, 0);
    tdelete(entry, &mirror->histories, compare_names);
    buffer_free(&entry->history.pages);
    free(entry);
}

bool mirror_open(Mirror *mirror, const Graph *graph, const CacheLayout *own, Pool *pool, Error *error) {
    if (!cache_open(&mirror->cache, graph, pool, error))
        return false;
    cache_narrow(&mirror->cache, own);
    return true;
}

void mirror_close(Mirror *mirror) {
    while (mirror->histories)
        drop_entry(mirror, *(Entry **)mirror->histories);
    cache_close(&mirror->cache);
    buffer_free(&mirror->extended);
    *mirror = (Mirror){0};
}

static bool extend(Mirror *mirror, History *history, const CacheChange *change, Error *error) {
    Span span = {.position = change->position, .count = change->count};
    return cache_extend(&mirror->cache, history, &span, error) &&
           (buffer_append(&mirror->extended, &span, sizeof span) || fail_memory(error));
}

static bool replay(Mirror *mirror, const CacheChange *change, Error *error) {
    Entry *entry = find_entry(mirror, change->history, error), *copy;
    if (!entry)
        return false;
    switch (change->kind) {
    case CACHE_EXTEND:
        return extend(mirror, &entry->history, change, error);
    case CACHE_RELEASE:
        cache_release_committed(&mirror->cache, &entry->history);
        return true;
    case CACHE_CHECKPOINT:
        cache_checkpoint(&mirror->cache, &entry->history);
        return true;
    case CACHE_SHARE:
        copy = find_entry(mirror, change->copy, error);
        return copy && cache_share(&mirror->cache, &entry->history, &copy->history, error);
    default:
        if (change->position == 0) {
            drop_entry(mirror, entry);
            return true;
        }
        return cache_settle(&mirror->cache, &entry->history, change->position) == change->position ||
               fail(error, "this rank's cache cannot resume at position %d, as rank 0's did", change->position);
    }
}

const Span *mirror_replay(Mirror *mirror, const CacheChange *changes, int count, int span_count, Error *error) {
    buffer_truncate(&mirror->extended, 0);
    for (int i = 0; i < count; i++)
        if (!replay(mirror, &changes[i], error))
            return NULL;
    // Any before them belong to a step that was cancelled before it left rank 0.
    return BUFFER_ITEMS(&mirror->extended, Span) + BUFFER_COUNT(&mirror->extended, Span) - span_count;
}
