#include "backend/cpu/kernels/attention/segment.h"

#include "backend/cpu/kernels/functions.h"

typedef struct {
    _Alignas(ALIGNMENT) PanelRow widened[PANEL_SIDE];
    PanelRow staged[FLOAT_TOKENS]; // A tile's scores before a panel's scales, or its weights after them.
    const QueryBlock *block;
    const Store *store;
    HeadOffsets offsets;
    int start; // Its first position.
    Fetch fetch;
    View partials;
} Segment;

// A page, and the queries [first, end) that see any of it.
typedef struct {
    const uint8_t *head;
    int start;
    int first, end;
    PanelRow *scores;
} Visit;

INLINE Keys within(Keys keys, int start, int count) {
    return (Keys){(int)larger(0, smaller(keys.first - start, count)), (int)larger(0, smaller(keys.end - start, count))};
}

// The slots of the page that a query sees.
INLINE Keys slots_seen(const Segment *segment, Visit visit, int query) {
    return within(segment->block->seen[query], visit.start, PAGE_TOKENS);
}

static const uint8_t *head_page(const Head *head, int page) {
    return store_head(head->cache, head->store, &head->pages[page], head->head);
}

Fetch ISA(segment_fetch)(const Head *head, int index) {
    const Keys keys = within(head->keys, index * SEGMENT_KEYS, SEGMENT_KEYS);
    Fetch fetch = {0};
    for (int i = 0; keys.first < keys.end && i < SEGMENT_PAGES; i++) {
        int page = (int)larger(keys.first / PAGE_TOKENS, smaller(i, (keys.end - 1) / PAGE_TOKENS));
        fetch.pages[i] = head_page(head, index * SEGMENT_PAGES + page);
        fetch.end += store_offsets(head->store).end / ALIGNMENT;
    }
    return fetch;
}

static Visit visit_page(const Segment *segment, int page) {
    const QueryBlock *block = segment->block;
    Visit visit = {.start = segment->start + page * PAGE_TOKENS,
                   .end = block->count,
                   .scores = block->scores + page * block->count};
    while (visit.first < visit.end && block->seen[visit.first].end <= visit.start)
        visit.first++;
    while (visit.first < visit.end && block->seen[visit.end - 1].first >= visit.start + PAGE_TOKENS)
        visit.end--;
    if (visit.first < visit.end)
        visit.head = head_page(&block->head, visit.start / PAGE_TOKENS);
    return visit;
}

// The last two tiles share their queries evenly.
INLINE int tile_queries(int left) {
    return left > 2 * FLOAT_TOKENS ? FLOAT_TOKENS : left > FLOAT_TOKENS ? (left + 1) / 2 : left;
}

// Widening takes the multipliers' time, so it is done once for a panel that meets several tiles.
static Panel widen_if_shared(Segment *segment, Visit visit, Panel panel, Keys rows, int width) {
    if (visit.end - visit.first <= FLOAT_TOKENS)
        return panel;
    return ISA(widen_panel)(panel, rows.first, rows.end, width, segment->widened);
}

static Panel key_panel(const Segment *segment, Visit visit, int column) {
    const size_t row_bytes = store_element_bytes(segment->store) * PAGE_TOKENS;
    return (Panel){(PanelType)segment->store->type, visit.head + column * row_bytes, row_bytes};
}

static Panel value_panel(Segment *segment, Visit visit, int column, int width) {
    const Store *store = segment->store;
    const Keys slots = within(segment->block->head.keys, visit.start, PAGE_TOKENS);
    if (store->latent)
        return ISA(transpose_panel)(key_panel(segment, visit, column), slots.first, slots.end, width, segment->widened);
    const size_t element = store_element_bytes(store);
    Panel panel = {(PanelType)store->type, visit.head + segment->offsets.values + column * element,
                   store_value_stride(store) * element};
    return widen_if_shared(segment, visit, panel, slots, width);
}

// One for each key, or NULL where the cache has none.
static const float *panel_scales(const Segment *segment, Visit visit, size_t offset, int column) {
    return segment->store->type == CACHE_Q8 ? (const float *)(const void *)(visit.head + offset) + column : NULL;
}

INLINE void scale_rows(PanelRow *rows, const float *scales, int count, bool adds, PanelRow *out) {
    for (int row = 0; row < count; row++)
        unrolled_for (int i = 0; i < PANEL_SIDE; i += LANES)
            store(out[row] + i,
                  multiply_add(load(rows[row] + i), load(scales + i), adds ? load(out[row] + i) : splat(0)));
}

INLINE Partial *partial_of(const Segment *segment, int query) {
    return view_row(segment->partials, query);
}

// Whether the query sees none of the segment's earlier pages.
INLINE bool is_first_visit(const Segment *segment, Visit visit, int query) {
    return visit.start == segment->start || segment->block->seen[query].first >= visit.start;
}

// Whether queries [first, end) all see the whole page.
INLINE bool is_seen_whole(const Segment *segment, Visit visit, int first, int end) {
    const Keys *seen = segment->block->seen;
    return seen[end - 1].first <= visit.start && seen[first].end >= visit.start + PAGE_TOKENS;
}

// Caps and masks the scores of queries [first, end).
static void adjust(const Segment *segment, Visit visit, int first, int end) {
    const float cap = segment->block->cap;
    for (int query = first; query < end; query++) {
        float *scores = visit.scores[query];
        const Keys slots = slots_seen(segment, visit, query);
        for (int i = 0; cap != 0 && i < slots.end; i += LANES)
            store(scores + i, hyperbolic_tangent(load(scores + i)) * cap);
        unrolled_for (int i = 0; i < PAGE_TOKENS; i += LANES)
            store(scores + i, choose(lanes_below(slots.end - i) & ~lanes_below(slots.first - i), load(scores + i),
                                     splat(-INFINITY)));
    }
}

// Until the last page, each lane has its own.
INLINE void track_largest(const Segment *segment, Visit visit, int first, int end) {
    const View partials = segment->partials;
    for (int query = first; query < end; query++) {
        Partial *partial = view_row(partials, query);
        Floats largest = partial->largest;
        unrolled_for (int i = 0; i < PAGE_TOKENS; i += LANES)
            largest = at_least(load(visit.scores[query] + i), largest);
        partial->largest = largest;
    }
}

static void score(Segment *segment, Visit visit, int column) {
    const QueryBlock *block = segment->block;
    const Keys rows = {0, panel_width(column, segment->store->key_size)};
    const float *scales = panel_scales(segment, visit, segment->offsets.key_scales, column);
    const bool is_last = column + rows.end == segment->store->key_size;
    PanelRow *queries = block->queries + column / PANEL_COLUMNS * block->count;
    PanelTile tile = {widen_if_shared(segment, visit, key_panel(segment, visit, column), rows, PAGE_TOKENS),
                      .end = rows.end, .resumes = column > 0 && !scales, .fetch = &segment->fetch};
    for (int first = visit.first, end; first < visit.end; first = end) {
        end = first + tile_queries(visit.end - first);
        tile.inputs = queries + first;
        tile.sums = (View){(uint8_t *)(scales ? segment->staged : visit.scores + first), sizeof(PanelRow)};
        ISA(multiply_panel)(&tile, end - first, slots_seen(segment, visit, end - 1).end);
        if (scales)
            scale_rows(segment->staged, scales, end - first, column > 0, visit.scores + first);
        if (is_last && (block->cap != 0 || !is_seen_whole(segment, visit, first, end)))
            adjust(segment, visit, first, end);
        if (is_last)
            track_largest(segment, visit, first, end);
    }
}

// Turns the scores of queries [first, end) into weights.
INLINE void weigh(const Segment *segment, Visit visit, int first, int end) {
    const View partials = segment->partials;
    for (int query = first; query < end; query++) {
        Partial *partial = view_row(partials, query);
        Floats largest = partial->largest, totals = partial->totals, weights[FLOAT_STRIPS];
        for (float *scores = visit.scores[query]; scores < visit.scores[query] + PAGE_TOKENS; scores += FLOAT_ROWS) {
            unrolled_for (int s = 0; s < FLOAT_STRIPS; s++)
                weights[s] = load(scores + s * LANES) - largest;
            powers_of_two(weights, FLOAT_STRIPS);
            unrolled_for (int s = 0; s < FLOAT_STRIPS; s++) {
                store(scores + s * LANES, weights[s]);
                totals += weights[s];
            }
        }
        partial->totals = totals;
    }
}

// Adds the values in some slots, for `count` of the tile's queries from its `first`.
INLINE void add_values(PanelTile tile, int first, int count, Keys slots, int width) {
    if (slots.first >= slots.end)
        return;
    tile.first = slots.first;
    tile.end = slots.end;
    tile.inputs += first;
    tile.sums.data = view_row(tile.sums, first);
    ISA(multiply_panel)(&tile, count, width);
}

// Keys that only some of a tile's queries see are added one query at a time, so that a masked slot is never read.
static void add_some_values(const Segment *segment, Visit visit, PanelTile tile, int first, int count, int width) {
    tile.resumes = true;
    for (int query = 0; query < count; query++)
        for (int i = 0; is_first_visit(segment, visit, first + query) && i < width; i += LANES)
            store((float *)view_row(tile.sums, query) + i, splat(0));
    const Keys earliest = slots_seen(segment, visit, first), latest = slots_seen(segment, visit, first + count - 1);
    const Keys shared = {latest.first, (int)larger(latest.first, earliest.end)};
    for (int i = 0; earliest.first < shared.first && i < count; i++) {
        Keys own = slots_seen(segment, visit, first + i);
        add_values(tile, i, 1, (Keys){own.first, (int)smaller(own.end, shared.first)}, width);
    }
    add_values(tile, 0, count, shared, width);
    for (int i = 0; shared.end < latest.end && i < count; i++)
        add_values(tile, i, 1, (Keys){shared.end, slots_seen(segment, visit, first + i).end}, width);
}

static void gather(Segment *segment, Visit visit, int column) {
    const int width = panel_width(column, store_value_columns(segment->store));
    const float *scales = panel_scales(segment, visit, segment->offsets.value_scales, column);
    PanelTile tile = {value_panel(segment, visit, column, width), .end = PAGE_TOKENS, .fetch = &segment->fetch};
    for (int first = visit.first, end; first < visit.end; first = end) {
        end = first + tile_queries(visit.end - first);
        if (column == 0)
            weigh(segment, visit, first, end);
        if (scales)
            scale_rows(visit.scores + first, scales, end - first, false, segment->staged);
        tile.inputs = scales ? segment->staged : visit.scores + first;
        tile.sums = (View){(uint8_t *)(partial_of(segment, first)->sums + column), segment->partials.stride};
        tile.resumes = !is_first_visit(segment, visit, first);
        if (is_seen_whole(segment, visit, first, end) && tile.resumes != is_first_visit(segment, visit, end - 1))
            ISA(multiply_panel)(&tile, end - first, width);
        else
            add_some_values(segment, visit, tile, first, end - first, width);
    }
}

void ISA(attend_segment)(const QueryBlock *block, int index, Fetch upcoming, View partials) {
    const Store *stored = block->head.store;
    const int stride = store_value_stride(stored);
    Segment segment;
    segment.block = block;
    segment.store = stored;
    segment.offsets = store_offsets(stored);
    segment.start = index * SEGMENT_KEYS;
    segment.partials = partials;
    segment.fetch = upcoming;
    segment.fetch.per_tile = divide_up((int64_t)upcoming.end, SEGMENT_PAGES * divide_up(block->count, FLOAT_TOKENS) *
                                                                  divide_up(stored->key_size + stride, PANEL_COLUMNS));
    for (int query = 0; query < block->count; query++) {
        partial_of(&segment, query)->largest = splat(-INFINITY);
        partial_of(&segment, query)->totals = splat(0);
    }
    Visit visits[SEGMENT_PAGES];
    for (int page = 0; page < SEGMENT_PAGES; page++) {
        visits[page] = visit_page(&segment, page);
        for (int column = 0; visits[page].head && column < stored->key_size; column += PANEL_COLUMNS)
            score(&segment, visits[page], column);
    }
    for (int query = 0; query < block->count; query++)
        partial_of(&segment, query)->largest = largest_lane(partial_of(&segment, query)->largest);
    for (int page = 0; page < SEGMENT_PAGES; page++)
        for (int column = 0; visits[page].head && column < stride; column += PANEL_COLUMNS)
            gather(&segment, visits[page], column);
    while (segment.fetch.done < segment.fetch.end)
        fetch_line(&segment.fetch, segment.fetch.done++);
}
