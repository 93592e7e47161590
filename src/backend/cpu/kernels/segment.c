#include "backend/cpu/kernels/segment.h"

#include "backend/cpu/kernels/functions.h"

typedef struct {
    const QueryTile *tile;
    int start;                                    // The segment's first position.
    int firsts[FLOAT_TOKENS], ends[FLOAT_TOKENS]; // The keys that each query sees, counted from there.
    const void *rows[FLOAT_TOKENS];
    _Alignas(ALIGNMENT) float scores[FLOAT_TOKENS][SEGMENT_KEYS];
} Segment;

static const uint16_t *page_keys(const Segment *segment, int key) {
    const QueryTile *tile = segment->tile;
    return store_keys(tile->cache, tile->store, &tile->pages[(segment->start + key) / PAGE_TOKENS], tile->head);
}

static const uint16_t *page_values(const Segment *segment, int key) {
    return page_keys(segment, key) + (size_t)PAGE_TOKENS * segment->tile->store->key_size;
}

// The order of reading is the segment's pages of keys, then its pages of values, then the next segment's keys.
static intptr_t distance_to_next(const Segment *segment, int key, bool reads_values) {
    const QueryTile *tile = segment->tile;
    int next = key - key % PAGE_TOKENS + PAGE_TOKENS;
    if (!tile->prefetches || (reads_values && segment->start + next >= tile->ends[tile->count - 1]))
        return 0;
    const uint16_t *from = (reads_values ? page_values : page_keys)(segment, key), *to;
    if (next < segment->ends[tile->count - 1])
        to = (reads_values ? page_values : page_keys)(segment, next);
    else
        to = reads_values ? page_keys(segment, next) : page_values(segment, segment->firsts[0]);
    return (intptr_t)to - (intptr_t)from;
}

static void score(Segment *segment) {
    const QueryTile *tile = segment->tile;
    FloatTile product = {.column_step = PAGE_TOKENS * sizeof(uint16_t),
                         .inputs = tile->queries,
                         .end = tile->store->key_size,
                         .token_step = SEGMENT_KEYS};
    for (int key = segment->firsts[0] / FLOAT_ROWS * FLOAT_ROWS; key < segment->ends[tile->count - 1];
         key += FLOAT_ROWS) {
        product.weights = page_keys(segment, key) + key % PAGE_TOKENS;
        product.ahead = distance_to_next(segment, key, false);
        product.sums = &segment->scores[0][key];
        ISA(f16_tiles)[tile->count - 1](&product);
    }
}

// Turns one query's scores into weights.
static void weigh(Segment *segment, int query, Partial *partial) {
    const int first = segment->firsts[query], end = segment->ends[query], from = first / LANES * LANES;
    const float scale = segment->tile->attend->scale, cap = segment->tile->attend->cap;
    float *scores = segment->scores[query];
    Floats largest = splat(-INFINITY), total = splat(0);
    for (int key = from; key < end; key += LANES) {
        Floats value = load(scores + key) * scale;
        if (cap != 0)
            value = hyperbolic_tangent(value * (1 / cap)) * cap;
        if (key < first || key + LANES > end)
            value = choose(lanes_below(end - key) & ~lanes_below(first - key), value, splat(-INFINITY));
        store(scores + key, value);
        largest = at_least(value, largest);
    }
    largest = splat(largest_lane(largest)[0]);
    for (int key = from; key < end; key += LANES) {
        Floats weight = exponential(load(scores + key) - largest);
        store(scores + key, weight);
        total += weight;
    }
    partial->largest = largest[0];
    partial->total = first < end ? sum_lanes(total)[0] : 0;
}

// Adds the values of keys [first, end) for some queries.
static void gather(const Segment *segment, int query, int count, int first, int end, View partials) {
    const int stride = store_value_stride(segment->tile->store), size = segment->tile->store->value_size;
    FloatTile product = {.column_step = stride * sizeof(uint16_t),
                         .inputs = segment->rows + query,
                         .token_step = partials.stride / sizeof(float),
                         .resumes = true};
    for (product.first = first; product.first < end; product.first = product.end) {
        product.end = (int)smaller(end, round_up(product.first + 1, PAGE_TOKENS));
        product.ahead = distance_to_next(segment, product.first, true);
        const uint16_t *values = page_values(segment, product.first) + (size_t)(product.first % PAGE_TOKENS) * stride;
        for (int column = 0; column < size;) {
            bool wide = column + FLOAT_ROWS <= stride;
            product.weights = values + column;
            product.sums = ((Partial *)view_row(partials, query))->sums + column;
            (wide ? ISA(f16_tiles)[count - 1] : ISA(narrow_f16_tiles)[count - 1])(&product);
            column += wide ? FLOAT_ROWS : LANES;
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
    // Keys that only some of the queries see are added one query at a time, so that a masked slot is never read.
    int shared_first = segment.firsts[count - 1], shared_end = segment.ends[0];
    if (shared_first >= shared_end)
        shared_first = shared_end = SEGMENT_KEYS;
    for (int q = 0; q < count; q++) {
        Partial *partial = view_row(partials, q);
        weigh(&segment, q, partial);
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
