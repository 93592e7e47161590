#include "backend/openvino/mirror.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "backend/page_trailer.h"
#include "base/memory.h"

// A sequence that is being answered is in nearly every step.
enum { STEPS_BEFORE_REUSE = 4, STEPS_BEFORE_FREEING = 64 };
enum { FIRST_ROOM = 2048 }; // In slots. Only those in use take memory.

static const Store *store_of(const Mirrors *mirrors, Value value) {
    return &graph_node(&mirrors->plan->graph, value)->store;
}

static int stored_size(const Store *store, StoredKind kind) {
    return kind == STORED_KEY ? store->key_size : store->value_size;
}

bool mirrors_open(Mirrors *mirrors, Arena *arena, Error *error) {
    const Graph *graph = &mirrors->plan->graph;
    if (!(mirrors->offsets = ARENA_NEW(arena, size_t, graph_size(graph) + 1)))
        return fail_memory(error);
    int widest = 0;
    for (Value value = 1; value <= graph_size(graph); value++) {
        if (!plan_mirrors(mirrors->plan, value))
            continue;
        const Store *store = store_of(mirrors, value);
        size_t *width = &mirrors->widths[store_retention(store)];
        mirrors->offsets[value] = *width;
        *width += (size_t)store->head_count * (store->key_size + store->value_size);
        mirrors->window = (int)larger(mirrors->window, store->window);
        widest = (int)larger(widest, larger(store->key_size, store->value_size));
    }
    return (mirrors->scratch = ARENA_NEW(arena, float, widest + 1)) || fail_memory(error);
}

static void free_ring(Ring *ring) {
    memory_release(ring->floats, ring->size);
    free(ring->held);
    free(ring->stamps);
    *ring = (Ring){0};
}

static void empty_mirror(Mirror *mirror) {
    for (int rule = 0; rule < PART_COUNT; rule++)
        free_ring(&mirror->rings[rule]);
    mirror->is_spoilt = false;
}

void mirrors_close(Mirrors *mirrors) {
    for (size_t i = 0; i < BUFFER_COUNT(&mirrors->all, Mirror); i++)
        empty_mirror(&BUFFER_ITEMS(&mirrors->all, Mirror)[i]);
    buffer_free(&mirrors->all);
}

void mirrors_begin_step(Mirrors *mirrors) {
    mirrors->step++;
    for (size_t i = 0; i < BUFFER_COUNT(&mirrors->all, Mirror); i++) {
        Mirror *mirror = &BUFFER_ITEMS(&mirrors->all, Mirror)[i];
        if (mirror->is_spoilt || mirrors->step - mirror->last_step > STEPS_BEFORE_FREEING)
            empty_mirror(mirror);
    }
}

static uint64_t *stamp_at(const CacheLayout *cache, const Span *span, Retention rule, int position) {
    return &page_trailer(span->pages[position / PAGE_TOKENS].parts[rule], cache->part_bytes[rule])->stamp;
}

static bool ring_holds(const Ring *ring, int position, uint64_t stamp) {
    return ring->slots && stamp && ring->held[position % ring->slots] == position &&
           ring->stamps[position % ring->slots] == stamp;
}

// The last page is a fresh copy after a fork, and then the one before it tells.
static int likeness(const Mirrors *mirrors, const Mirror *mirror, const CacheLayout *cache, const Span *span) {
    Retention rule = mirrors->widths[KEEP_ALL] ? KEEP_ALL : KEEP_WINDOW;
    for (int back = 0, position = span->position - 1; mirrors->widths[rule] && back < 2 && position >= 0; back++) {
        if (!span->pages[position / PAGE_TOKENS].parts[rule])
            break;
        if (ring_holds(&mirror->rings[rule], position, *stamp_at(cache, span, rule, position)))
            return 3 - back;
        position = position / PAGE_TOKENS * PAGE_TOKENS - 1;
    }
    return mirrors->step - mirror->last_step > STEPS_BEFORE_REUSE || !mirrors->widths[rule];
}

Mirror *mirrors_choose(Mirrors *mirrors, const CacheLayout *cache, const Span *span, Error *error) {
    Mirror *chosen = NULL;
    for (int i = 0, best = 0; i < (int)BUFFER_COUNT(&mirrors->all, Mirror); i++) {
        Mirror *mirror = &BUFFER_ITEMS(&mirrors->all, Mirror)[i];
        int own = mirror->last_step == mirrors->step ? 0 : likeness(mirrors, mirror, cache, span);
        chosen = own > best ? mirror : chosen;
        best = (int)larger(best, own);
    }
    if (!chosen && (chosen = buffer_extend(&mirrors->all, sizeof *chosen)))
        *chosen = (Mirror){0};
    mirrors->all.failed = false;
    if (chosen)
        chosen->last_step = mirrors->step;
    else
        fail_memory(error);
    return chosen;
}

// The ring's memory has room to grow into, since fresh memory costs more than the move.
static bool make_room(Ring *ring, int slots, size_t width, Error *error) {
    if (slots * width * sizeof(float) <= ring->size)
        return true;
    size_t most = larger(FIRST_ROOM, 4 * (int64_t)slots), size = most * width * sizeof(float);
    Ring roomy = {ring->slots, memory_reserve(size), size, calloc(most, sizeof *ring->held),
                  calloc(most, sizeof *ring->stamps)};
    if (!roomy.floats || !roomy.held || !roomy.stamps) {
        free_ring(&roomy);
        return fail(error, "out of memory: the device's copy of the cache needs %zu MB", size >> 20);
    }
    if (ring->slots) {
        memcpy(roomy.floats, ring->floats, ring->slots * width * sizeof(float));
        memcpy(roomy.held, ring->held, ring->slots * sizeof *ring->held);
        memcpy(roomy.stamps, ring->stamps, ring->slots * sizeof *ring->stamps);
    }
    free_ring(ring);
    *ring = roomy;
    return true;
}

// Each head of each store moves to its place for the new number of slots: from the last when they spread out.
static void move_heads(const Mirrors *mirrors, const Ring *ring, Retention rule, size_t slots) {
    const int count = graph_size(&mirrors->plan->graph);
    const bool grows = slots > (size_t)ring->slots;
    for (int i = 0; i < count; i++) {
        Value value = grows ? count - i : i + 1;
        const Store *store = store_of(mirrors, value);
        if (!plan_mirrors(mirrors->plan, value) || store_retention(store) != rule)
            continue;
        for (int j = 0, heads = store->head_count; j < 2 * heads; j++) {
            size_t head = grows ? 2 * heads - 1 - j : j, keys = smaller((int64_t)head, heads);
            size_t at = mirrors->offsets[value] + keys * store->key_size + (head - keys) * store->value_size;
            size_t size = stored_size(store, head < (size_t)heads ? STORED_KEY : STORED_VALUE);
            memmove(ring->floats + at * slots, ring->floats + at * ring->slots,
                    (grows ? (size_t)ring->slots : slots) * size * sizeof(float));
        }
    }
}

// A slot keeps its position, and whether that is still the position's slot is checked before each use.
bool mirror_resize(const Mirrors *mirrors, Mirror *mirror, const Sizes *sizes, Error *error) {
    for (Retention rule = 0; rule < PART_COUNT; rule++) {
        Ring *ring = &mirror->rings[rule];
        int slots = sizes->slots[rule];
        if (!mirrors->widths[rule] || ring->slots == slots)
            continue;
        if (!make_room(ring, slots, mirrors->widths[rule], error))
            return false;
        move_heads(mirrors, ring, rule, slots);
        for (; ring->slots < slots; ring->slots++)
            ring->held[ring->slots] = NO_POSITION;
        ring->slots = slots;
    }
    return true;
}

float *mirror_floats(const Mirrors *mirrors, const Mirror *mirror, Value value, StoredKind kind) {
    const Store *store = store_of(mirrors, value);
    const Ring *ring = &mirror->rings[store_retention(store)];
    size_t keys = kind == STORED_VALUE ? (size_t)store->head_count * store->key_size : 0;
    return ring->floats + (mirrors->offsets[value] + keys) * ring->slots;
}

static void put(const Mirrors *mirrors, Mirror *mirror, Value value, StoredKind kind, int head, int position,
                const float *floats) {
    const Store *store = store_of(mirrors, value);
    size_t slots = mirror->rings[store_retention(store)].slots, size = stored_size(store, kind);
    memcpy(mirror_floats(mirrors, mirror, value, kind) + (head * slots + position % slots) * size, floats,
           size * sizeof *floats);
    bool is_finite = true;
    for (size_t i = 0; i < size; i++)
        is_finite &= fabsf(floats[i]) <= FLT_MAX;
    mirror->is_spoilt |= !is_finite;
}

static void load(const Mirrors *mirrors, Mirror *mirror, const Step *step, Value value, StoredKind kind, int position) {
    const Store *store = store_of(mirrors, value);
    const Page *page = &span_pages(step->spans, store)[position / PAGE_TOKENS];
    for (int head = 0; head < store->head_count; head++) {
        store_read(store, store_head(step->cache, store, page, head), position % PAGE_TOKENS, kind, mirrors->scratch);
        put(mirrors, mirror, value, kind, head, position, mirrors->scratch);
    }
}

// An image's pages are not the cache's, and are never written again, so their contents stamp them.
static uint64_t image_stamp(const Step *step) {
    Digest digest = {{step->spans->image_keys}};
    if (step->spans->image_keys)
        digest_add(&digest, step->spans->image_pages->parts[KEEP_IMAGE], step->cache->part_bytes[KEEP_IMAGE]);
    return hash_add(hash_add(digest.lanes[0], digest.lanes[1]), hash_add(digest.lanes[2], digest.lanes[3]));
}

static void update_ring(Mirrors *mirrors, Mirror *mirror, const Step *step, Retention rule) {
    const Span *span = step->spans;
    Ring *ring = &mirror->rings[rule];
    int end = rule == KEEP_IMAGE ? span->image_keys : span->position;
    int first = rule == KEEP_WINDOW ? (int)larger(0, end - mirrors->window + 1) : 0;
    uint64_t of_image = rule == KEEP_IMAGE ? image_stamp(step) : 0;
    for (int position = first; position < end; position++) {
        uint64_t *stamp = rule == KEEP_IMAGE ? &of_image : stamp_at(step->cache, span, rule, position);
        *stamp = *stamp ? *stamp : ++mirrors->last_stamp;
        if (ring_holds(ring, position, *stamp))
            continue;
        for (Value value = 1; value <= graph_size(&mirrors->plan->graph); value++) {
            if (plan_mirrors(mirrors->plan, value) && store_retention(store_of(mirrors, value)) == rule) {
                load(mirrors, mirror, step, value, STORED_KEY, position);
                load(mirrors, mirror, step, value, STORED_VALUE, position);
            }
        }
        ring->held[position % ring->slots] = position;
        ring->stamps[position % ring->slots] = *stamp;
    }
    for (int position = end; position < first + ring->slots; position++)
        ring->held[position % ring->slots] = NO_POSITION;
}

bool mirror_update(Mirrors *mirrors, Mirror *mirror, const Step *step, const Sizes *sizes, Error *error) {
    if (!mirror_resize(mirrors, mirror, sizes, error))
        return false;
    for (Retention rule = 0; rule < PART_COUNT; rule++)
        if (mirrors->widths[rule])
            update_ring(mirrors, mirror, step, rule);
    return true;
}

// The device has rounded them as f16 does. What an 8-bit cache makes of them has to be read back.
void mirror_store(const Mirrors *mirrors, Mirror *mirror, const Step *step, Value value, StoredKind kind,
                  const float *floats, int rows) {
    const Span *span = step->spans;
    const Store *store = store_of(mirrors, value);
    for (int head = 0; head < store->head_count; head++) {
        for (int row = 0, position = span->position; row < span->count; row++, position++) {
            const float *own = floats + ((size_t)head * rows + row) * stored_size(store, kind);
            uint8_t *stored = store_head(step->cache, store, &span->pages[position / PAGE_TOKENS], head);
            store_write(store, stored, position % PAGE_TOKENS, kind, own);
            put(mirrors, mirror, value, kind, head, position, own);
        }
    }
    for (int row = 0; store->type != CACHE_F16 && row < span->count; row++)
        load(mirrors, mirror, step, value, kind, span->position + row);
}

void mirror_commit(Mirrors *mirrors, Mirror *mirror, const Step *step) {
    const Span *span = step->spans;
    for (Retention rule = 0; rule < RETENTION_COUNT; rule++) {
        Ring *ring = &mirror->rings[rule];
        uint64_t stamp = 0;
        int first = span->position / PAGE_TOKENS * PAGE_TOKENS;
        for (int position = first; ring->slots && position < span->position + span->count; position++) {
            if (position % PAGE_TOKENS == 0)
                stamp = *stamp_at(step->cache, span, rule, position) = ++mirrors->last_stamp;
            if (position >= span->position)
                ring->held[position % ring->slots] = position;
            if (ring->held[position % ring->slots] == position)
                ring->stamps[position % ring->slots] = stamp;
        }
    }
}
