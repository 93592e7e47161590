#include "backend/openvino/mirror.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "backend/page_trailer.h"
#include "base/memory.h"
#include "tensor/half.h"

// A sequence that is being answered is in nearly every step.
enum { STEPS_BEFORE_REUSE = 4, STEPS_BEFORE_FREEING = 64 };
enum { FIRST_ROOM = 2048 };         // In slots. Only those in use take memory.
enum { FEWEST_SHARED_TOKENS = 16 }; // Fewer are not worth waking threads for.

static const Store *store_of(const Mirrors *mirrors, Value value) {
    return &graph_node(&mirrors->plan->graph, value)->store;
}

static int stored_size(const Store *store, StoredKind kind) {
    return kind == STORED_KEY ? store->key_size : store->value_size;
}

// A store's keys or values are lines, each with `unit` floats for each slot: a column of a head's keys, or its values.
typedef struct {
    size_t count, unit;
    size_t offset; // In its ring, in floats for each slot.
} Lines;

static Lines lines_of(const Mirrors *mirrors, Value value, StoredKind kind) {
    const Store *store = store_of(mirrors, value);
    size_t columns = (size_t)store->head_count * store->key_size;
    return kind == STORED_KEY ? (Lines){columns, 1, mirrors->offsets[value]}
                              : (Lines){store->head_count, store->value_size, mirrors->offsets[value] + columns};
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
    mirrors->scratch_size = round_up(widest, 16) + 16; // No two workers share a cache line.
    mirrors->scratch = ARENA_NEW(arena, float, mirrors->scratch_size * mirrors->plan->device.threads);
    return mirrors->scratch || fail_memory(error);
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

// A sequence that starts alone most likely follows one that has ended, and takes over memory that is already mapped.
Mirror *mirrors_choose(Mirrors *mirrors, const Step *step, const Span *span, Error *error) {
    const bool starts_alone = step->span_count == 1 && span->position == 0;
    Mirror *chosen = NULL;
    for (int i = 0, best = 0; i < (int)BUFFER_COUNT(&mirrors->all, Mirror); i++) {
        Mirror *mirror = &BUFFER_ITEMS(&mirrors->all, Mirror)[i];
        int own = mirror->last_step == mirrors->step ? 0 : likeness(mirrors, mirror, step->cache, span) + starts_alone;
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

typedef struct {
    float *floats;
    size_t unit, old_slots, slots;
    size_t offset; // Of the first line, as in Lines.
} Move;

static void move_lines(const void *job, int first, int end, int worker) {
    (void)worker;
    const Move *move = job;
    const bool grows = move->slots > move->old_slots;
    for (int i = first; i < end; i++) {
        size_t at = move->offset + (grows ? end - 1 - (i - first) : i) * move->unit;
        memmove(move->floats + at * move->slots, move->floats + at * move->old_slots,
                (grows ? move->old_slots : move->slots) * move->unit * sizeof(float));
    }
}

// Each line moves to its place for the new number of slots: from the last when they spread out. Threads share the
// lines that go clear of where any of them lay.
static void move_stores(const Mirrors *mirrors, const Ring *ring, Retention rule, size_t slots) {
    const int halves = 2 * graph_size(&mirrors->plan->graph);
    for (int i = 0; ring->slots && i < halves; i++) {
        int half = slots > (size_t)ring->slots ? halves - 1 - i : i;
        Value value = half / 2 + 1;
        if (!plan_mirrors(mirrors->plan, value) || store_retention(store_of(mirrors, value)) != rule)
            continue;
        Lines lines = lines_of(mirrors, value, half % 2 ? STORED_VALUE : STORED_KEY);
        Move move = {ring->floats, lines.unit, ring->slots, slots, lines.offset};
        if (lines.offset * slots >= (lines.offset + lines.count * lines.unit) * ring->slots)
            pool_run(mirrors->pool, move_lines, &move, (int)lines.count);
        else
            move_lines(&move, 0, (int)lines.count, 0);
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
        move_stores(mirrors, ring, rule, slots);
        for (; ring->slots < slots; ring->slots++)
            ring->held[ring->slots] = NO_POSITION;
        ring->slots = slots;
    }
    return true;
}

float *mirror_floats(const Mirrors *mirrors, const Mirror *mirror, Value value, StoredKind kind) {
    const Ring *ring = &mirror->rings[store_retention(store_of(mirrors, value))];
    return ring->floats + lines_of(mirrors, value, kind).offset * ring->slots;
}

// Where one head of one token lies, among keys or values that have so many slots.
typedef struct {
    size_t first, step;
} Stride;

static Stride stride_of(const Store *store, StoredKind kind, size_t slots, int head, int slot) {
    return kind == STORED_KEY ? (Stride){head * slots * store->key_size + slot, slots}
                              : (Stride){(head * slots + slot) * store->value_size, 1};
}

// A store's keys or values, for a run of positions.
typedef struct {
    const Mirrors *mirrors;
    Mirror *mirror;
    const Step *step;
    Value value;
    StoredKind kind;
    int first, end;
    const float *fresh; // From the device, in `rows` slots, and for the pages too; or NULL to read the pages.
    int rows;
} Copy;

static bool are_finite(const float *floats, int count) {
    int faults = 0;
    for (int i = 0; i < count; i++)
        faults += !(fabsf(floats[i]) <= FLT_MAX);
    return !faults;
}

// Each token goes through the pages, in whatever form they have.
static void copy_tokens(const Copy *copy, int head, float *scratch) {
    const Store *store = store_of(copy->mirrors, copy->value);
    const int slots = copy->mirror->rings[store_retention(store)].slots, size = stored_size(store, copy->kind);
    const Page *pages = span_pages(copy->step->spans, store);
    float *floats = mirror_floats(copy->mirrors, copy->mirror, copy->value, copy->kind);
    for (int position = copy->first; position < copy->end; position++) {
        uint8_t *stored = store_head(copy->step->cache, store, &pages[position / PAGE_TOKENS], head);
        if (copy->fresh) {
            const Stride from = stride_of(store, copy->kind, copy->rows, head, position - copy->first);
            for (int i = 0; i < size; i++)
                scratch[i] = copy->fresh[from.first + i * from.step];
            store_write(store, stored, position % PAGE_TOKENS, copy->kind, scratch);
        }
        store_read(store, stored, position % PAGE_TOKENS, copy->kind, scratch);
        const Stride to = stride_of(store, copy->kind, slots, head, position % slots);
        for (int i = 0; i < size; i++)
            floats[to.first + i * to.step] = scratch[i];
        if (!are_finite(scratch, size))
            copy->mirror->is_spoilt = true;
    }
}

// False if one is not finite as an f16.
static bool keep_floats(const float *fresh, float *mirrored, uint16_t *stored, int count) {
    int faults = 0;
    for (int i = 0; i < count; i++) {
        mirrored[i] = fresh[i];
        stored[i] = f16_from_float(fresh[i]);
        faults += (stored[i] & F16_EXPONENT) == F16_EXPONENT;
    }
    return !faults;
}

// The usual case, faster: f16 pages lie as the mirror does, and the device has already rounded as they do.
static void copy_runs(const Copy *copy, int head) {
    const Store *store = store_of(copy->mirrors, copy->value);
    const int slots = copy->mirror->rings[store_retention(store)].slots;
    float *floats = mirror_floats(copy->mirrors, copy->mirror, copy->value, copy->kind);
    bool is_finite = true;
    for (int position = copy->first, count; position < copy->end; position += count) {
        const size_t slot = position % PAGE_TOKENS;
        count = (int)smaller(copy->end - position, smaller(PAGE_TOKENS - (int)slot, slots - position % slots));
        const Stride from = stride_of(store, copy->kind, copy->rows, head, position - copy->first),
                     to = stride_of(store, copy->kind, slots, head, position % slots);
        const Page *page = &copy->step->spans->pages[position / PAGE_TOKENS];
        uint16_t *keys = (void *)store_head(copy->step->cache, store, page, head),
                 *values = keys + store_offsets(store).values / sizeof *keys;
        for (size_t i = 0; copy->kind == STORED_KEY && i < (size_t)store->key_size; i++)
            is_finite &= keep_floats(copy->fresh + from.first + i * from.step, floats + to.first + i * to.step,
                                     keys + i * PAGE_TOKENS + slot, count);
        for (size_t i = 0, size = store->value_size; copy->kind == STORED_VALUE && i < (size_t)count; i++)
            is_finite &= keep_floats(copy->fresh + from.first + i * size, floats + to.first + i * size,
                                     values + (slot + i) * store_value_stride(store), (int)size);
    }
    if (!is_finite)
        copy->mirror->is_spoilt = true;
}

static void copy_heads(const void *job, int first, int end, int worker) {
    const Copy *copy = job;
    const Store *store = store_of(copy->mirrors, copy->value);
    for (int head = first; head < end; head++) {
        if (copy->fresh && store->type == CACHE_F16 && !store->latent)
            copy_runs(copy, head);
        else
            copy_tokens(copy, head, copy->mirrors->scratch + worker * copy->mirrors->scratch_size);
    }
}

static void run_copy(Copy copy) {
    int heads = store_of(copy.mirrors, copy.value)->head_count;
    if (copy.end - copy.first < FEWEST_SHARED_TOKENS)
        copy_heads(&copy, 0, heads, 0);
    else
        pool_run(copy.mirrors->pool, copy_heads, &copy, heads);
}

static void load_stores(const Mirrors *mirrors, Mirror *mirror, const Step *step, Retention rule, int first, int end) {
    for (Value value = 1; first < end && value <= graph_size(&mirrors->plan->graph); value++) {
        if (plan_mirrors(mirrors->plan, value) && store_retention(store_of(mirrors, value)) == rule) {
            run_copy((Copy){mirrors, mirror, step, value, STORED_KEY, first, .end = end});
            run_copy((Copy){mirrors, mirror, step, value, STORED_VALUE, first, .end = end});
        }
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
    int first_missing = first; // They are loaded in runs, since neighbouring keys share cache lines.
    for (int position = first; position < end; position++) {
        uint64_t *stamp = rule == KEEP_IMAGE ? &of_image : stamp_at(step->cache, span, rule, position);
        *stamp = *stamp ? *stamp : ++mirrors->last_stamp;
        if (ring_holds(ring, position, *stamp)) {
            load_stores(mirrors, mirror, step, rule, first_missing, position);
            first_missing = position + 1;
        }
        ring->held[position % ring->slots] = position;
        ring->stamps[position % ring->slots] = *stamp;
    }
    load_stores(mirrors, mirror, step, rule, first_missing, end);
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

void mirror_store(const Mirrors *mirrors, Mirror *mirror, const Step *step, Value value, StoredKind kind,
                  const float *floats, int rows) {
    const Span *span = step->spans;
    run_copy((Copy){mirrors, mirror, step, value, kind, span->position, span->position + span->count, floats, rows});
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
