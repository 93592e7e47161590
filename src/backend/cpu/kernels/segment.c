#include "backend/cpu/kernels/segment.h"

#include "backend/cpu/kernels/functions.h"

typedef struct {
    const QueryTile *tile;
    int start;                                    // The segment's first position.
    int firsts[FLOAT_TOKENS], ends[FLOAT_TOKENS]; // The keys that each query sees, counted from there.
    const void *rows[FLOAT_TOKENS];
    _Alignas(ALIGNMENT) float scores[FLOAT_TOKENS][SEGMENT_KEYS];
} Segment;

enum { WIDENED_AHEAD = 1024 };

static const uint16_t *stored_page(const QueryTile *tile, int position) {
    return store_keys(tile->cache, tile->store, &tile->pages[position / PAGE_TOKENS], tile->head);
}

static size_t page_elements(const Store *store) {
    return store_head_bytes(store) / sizeof(uint16_t);
}

void ISA(widen_segment)(const QueryTile *tile, int index, int first, int end, float *out) {
    const Store *stored = tile->store;
    const int start = index * SEGMENT_KEYS, stop = (int)smaller(end, start + SEGMENT_KEYS);
    for (int page = (int)larger(first, start) / PAGE_TOKENS * PAGE_TOKENS; page < stop; page += PAGE_TOKENS) {
        const uint16_t *halves = stored_page(tile, page);
        const uint16_t *next = page + PAGE_TOKENS < end ? stored_page(tile, page + PAGE_TOKENS) : halves;
        float *floats = out + (page - start) / PAGE_TOKENS * page_elements(stored);
        size_t count =
            (size_t)PAGE_TOKENS * stored->key_size + smaller(PAGE_TOKENS, stop - page) * store_value_stride(stored);
        for (size_t i = 0; i < count; i += LANES) {
            prefetch(next + i);
            store(floats + i, widen_halves(halves + i));
        }
    }
}

static size_t element_bytes(const Segment *segment) {
    return segment->tile->widened ? sizeof(float) : sizeof(uint16_t);
}

static FormatId element_type(const Segment *segment) {
    return segment->tile->widened ? FORMAT_F32 : FORMAT_F16;
}

static const uint8_t *page_keys(const Segment *segment, int key) {
    const QueryTile *tile = segment->tile;
    if (tile->widened)
        return (const uint8_t *)(tile->widened + key / PAGE_TOKENS * page_elements(tile->store));
    return (const uint8_t *)stored_page(tile, segment->start + key);
}

static const uint8_t *page_values(const Segment *segment, int key) {
    return page_keys(segment, key) + element_bytes(segment) * PAGE_TOKENS * segment->tile->store->key_size;
}

// The order of reading is the segment's pages of keys, then its pages of values, then the next segment's keys.
static intptr_t distance_to_next(const Segment *segment, int key, bool reads_values) {
    const QueryTile *tile = segment->tile;
    int next = key - key % PAGE_TOKENS + PAGE_TOKENS;
    if (tile->widened)
        return WIDENED_AHEAD;
    if (!tile->prefetches || (reads_values && segment->start + next >= tile->ends[tile->count - 1]))
        return 0;
    const uint8_t *from = (reads_values ? page_values : page_keys)(segment, key), *to;
    if (next < segment->ends[tile->count - 1])
        to = (reads_values ? page_values : page_keys)(segment, next);
    else
        to = reads_values ? page_keys(segment, next) : page_values(segment, segment->firsts[0]);
    return (intptr_t)to - (intptr_t)from;
}

static void score(Segment *segment) {
    const QueryTile *tile = segment->tile;
    FloatTile product = {.column_step = PAGE_TOKENS * element_bytes(segment),
                         .inputs = tile->queries,
                         .end = tile->store->key_size,
                         .token_step = SEGMENT_KEYS};
    for (int key = segment->firsts[0] / FLOAT_ROWS * FLOAT_ROWS; key < segment->ends[tile->count - 1];
         key += FLOAT_ROWS) {
        product.weights = page_keys(segment, key) + key % PAGE_TOKENS * element_bytes(segment);
        product.ahead = distance_to_next(segment, key, false);
        product.sums = &segment->scores[0][key];
        run_float_tile(element_type(segment), FLOAT_STRIPS, tile->count, &product);
    }
}

// Scales, caps and masks one query's scores, and returns the largest.
static float adjust(Segment *segment, int query) {
    const int first = segment->firsts[query], end = segment->ends[query];
    const float scale = segment->tile->attend->scale, cap = segment->tile->attend->cap;
    float *scores = segment->scores[query];
    Floats largest = splat(-INFINITY);
    for (int key = first / LANES * LANES; key < end; key += LANES) {
        Floats value = load(scores + key) * scale;
        if (cap != 0)
            value = hyperbolic_tangent(value * (1 / cap)) * cap;
        if (key < first || key + LANES > end)
            value = choose(lanes_below(end - key) & ~lanes_below(first - key), value, splat(-INFINITY));
        store(scores + key, value);
        largest = at_least(value, largest);
    }
    return largest_lane(largest)[0];
}

// Turns one query's scores into weights, and returns their total.
static float weigh(Segment *segment, int query, float largest) {
    const int first = segment->firsts[query], end = segment->ends[query];
    float *scores = segment->scores[query];
    Floats total = splat(0);
    for (int key = first / LANES * LANES; key < end; key += LANES) {
        Floats weight = exponential(load(scores + key) - largest);
        store(scores + key, weight);
        total += weight;
    }
    return first < end ? sum_lanes(total)[0] : 0;
}

// Adds the values of keys [first, end) for some queries.
static void gather(const Segment *segment, int query, int count, int first, int end, View partials) {
    const int stride = store_value_stride(segment->tile->store), size = segment->tile->store->value_size;
    FloatTile product = {.column_step = stride * element_bytes(segment),
                         .inputs = segment->rows + query,
                         .token_step = partials.stride / sizeof(float),
                         .resumes = true};
    for (product.first = first; product.first < end; product.first = product.end) {
        product.end = (int)smaller(end, round_up(product.first + 1, PAGE_TOKENS));
        product.ahead = distance_to_next(segment, product.first, true);
        const uint8_t *values = page_values(segment, product.first) + product.first % PAGE_TOKENS * product.column_step;
        for (int column = 0, strips = FLOAT_STRIPS; column < size; column += strips * LANES) {
            while (column + strips * LANES > stride)
                strips /= 2;
            product.weights = values + column * element_bytes(segment);
            product.sums = ((Partial *)view_row(partials, query))->sums + column;
            run_float_tile(element_type(segment), strips, count, &product);
        }
    }
}

static int within_segment(int key) {
    return (int)larger(0, smaller(key, SEGMENT_KEYS));
}

void ISA(attend_segment)(const QueryTile *tile, int index, View partials) {
    Segment segment;
    segment.tile = tile;
    segment.start = index * SEGMENT_KEYS;
    const int count = tile->count;
    if (count < 1)
        __builtin_unreachable();
    for (int q = 0; q < count; q++) {
        segment.firsts[q] = within_segment(tile->firsts[q] - segment.start);
        segment.ends[q] = within_segment(tile->ends[q] - segment.start);
        segment.rows[q] = segment.scores[q];
    }
    score(&segment);
    // For every query first, so that no weight waits for its maximum.
    for (int q = 0; q < count; q++)
        ((Partial *)view_row(partials, q))->largest = adjust(&segment, q);
    // Keys that only some of the queries see are added one query at a time, so that a masked slot is never read.
    int shared_first = segment.firsts[count - 1], shared_end = segment.ends[0];
    if (shared_first >= shared_end)
        shared_first = shared_end = SEGMENT_KEYS;
    for (int q = 0; q < count; q++) {
        Partial *partial = view_row(partials, q);
        partial->total = weigh(&segment, q, partial->largest);
        for (int i = 0; i < store_value_stride(tile->store); i += LANES)
            store(partial->sums + i, splat(0));
        if (segment.firsts[q] < shared_first)
            gather(&segment, q, 1, segment.firsts[q], (int)smaller(shared_first, segment.ends[q]), partials);
    }
    gather(&segment, 0, count, shared_first, shared_end, partials);
    for (int q = 0; q < count; q++)
        if (shared_end < segment.ends[q])
            gather(&segment, q, 1, shared_end, segment.ends[q], partials);
}
