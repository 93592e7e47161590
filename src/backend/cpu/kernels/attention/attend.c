// The attention op: shares queries out among the threads, and merges each query's segments from left to right.
#include <math.h>

#include "backend/cpu/kernels/attention/segment.h"
#include "backend/cpu/kernels/ops.h"

enum { BLOCK_QUERIES = 144, UNITS_PER_THREAD = 8, SHARED_BYTES = 1 << 19 };

// A unit is one stored head for a block of rows of one span. Its queries count through the heads that share it first.
typedef struct {
    const Call *call;
    const Store *store;
    int group; // Query heads for each stored head.
    int block_count, block_starts[MAX_STEP_TOKENS + 1];
    int unit_count;
    // Where units are too few to share out, their segments are. The partials then wait in the workers' scratch.
    int segment_count, most_queries, slots_per_worker;
    int segments_before[MAX_STEP_TOKENS + 1]; // Each of a head's units.
} Job;

typedef struct {
    Head head;
    int first_row, query_count;
    int first_segment, end_segment;
} Unit;

static const Store *store_of(const Call *call) {
    return &graph_input(call->graph, call->node, 1)->store;
}

static int group_of(const Call *call) {
    return call->node->attend.head_count / store_of(call)->head_count;
}

static int query_panels(const Store *store) {
    return (int)divide_up(store->key_size, PANEL_COLUMNS);
}

// After SHARED_BYTES of waiting partials, scratch has what Room points to.
static size_t scratch_bytes(const Call *call) {
    const Store *store = store_of(call);
    return SHARED_BYTES + (BLOCK_QUERIES + group_of(call)) * ((query_panels(store) + SEGMENT_PAGES) * sizeof(PanelRow) +
                                                              2 * partial_bytes(store) + sizeof(Keys));
}

typedef struct {
    QueryBlock block;
    View running, latest; // Partials.
} Room;

static Room room_for(const Job *job, Unit unit, int worker) {
    const size_t count = unit.query_count, bytes = partial_bytes(job->store);
    Room room = {.block = {unit.head, unit.query_count, .cap = job->call->node->attend.cap * (float)M_LOG2E}};
    room.block.queries = (PanelRow *)view_row(job->call->scratch, worker) + SHARED_BYTES / sizeof(PanelRow);
    room.block.scores = room.block.queries + query_panels(job->store) * count;
    room.running = (View){(uint8_t *)(room.block.scores + SEGMENT_PAGES * count), bytes};
    room.latest = (View){view_row(room.running, unit.query_count), bytes};
    room.block.seen = view_row(room.latest, unit.query_count);
    return room;
}

static View waiting_partials(const Job *job, int slot) {
    size_t bytes = partial_bytes(job->store), index = (size_t)(slot % job->slots_per_worker) * job->most_queries;
    return (View){(uint8_t *)view_row(job->call->scratch, slot / job->slots_per_worker) + index * bytes, bytes};
}

static Keys keys_seen(const Job *job, int row) {
    Place place = job->call->places[row];
    return (Keys){store_first_visible(job->store, place.position), place_visible_end(place, job->store)};
}

// A head's later blocks come first, since they see the most keys.
static Unit unit_at(const Job *job, int index) {
    int block = job->block_count - 1 - index % job->block_count;
    int first = job->block_starts[block], end = job->block_starts[block + 1];
    Keys keys = {keys_seen(job, first).first, keys_seen(job, end - 1).end};
    Head head = {job->call->step->cache, job->store, span_pages(job->call->places[first].span, job->store),
                 index / job->block_count, keys};
    return (Unit){head, first, (end - first) * job->group, keys.first / SEGMENT_KEYS,
                  (int)divide_up(keys.end, SEGMENT_KEYS)};
}

// The segment that follows one of unit `index`.
static Fetch fetch_after(const Job *job, int index, const Unit *unit, int segment) {
    if (segment + 1 < unit->end_segment)
        return ISA(segment_fetch)(&unit->head, segment + 1);
    if (index + 1 == job->unit_count)
        return (Fetch){0};
    Unit next = unit_at(job, index + 1);
    return ISA(segment_fetch)(&next.head, next.first_segment);
}

// The transform applied to both sides of a product, or twice to a result, multiplies it by the length of a run.
INLINE void scale_panel(const Store *stored, const float *x, int width, float factor, float *out) {
    const bool mixes = stored->type == CACHE_Q8;
    factor = mixes ? factor / (float)panel_mixed_run(width) : factor;
    for (int i = 0; i < width; i += LANES)
        store(out + i, load(x + i) * factor);
    if (mixes)
        ISA(mix_panel)(out, width);
}

static void take_queries(const Job *job, Unit unit, const QueryBlock *block) {
    enum { ROWS_AHEAD = 4 };
    const Attend *attend = &job->call->node->attend;
    const float factor = attend->cap != 0 ? attend->scale / attend->cap : (float)(attend->scale * M_LOG2E);
    const int size = job->store->key_size;
    const View rows = job->call->inputs[0];
    for (int query = 0, row = unit.first_row; query < block->count; row++) {
        const float *x = (float *)view_row(rows, row) + (size_t)unit.head.head * job->group * size;
        const Keys seen = keys_seen(job, row);
        prefetch_bytes(beyond(x, ROWS_AHEAD * (intptr_t)rows.stride), sizeof(float) * job->group * size);
        for (int i = 0; i < job->group; i++, query++, x += size) {
            block->seen[query] = seen;
            for (int column = 0; column < size; column += PANEL_COLUMNS)
                scale_panel(job->store, x + column, panel_width(column, size), factor,
                            block->queries[column / PANEL_COLUMNS * block->count + query]);
        }
    }
}

// Its sums are then unset. Where a query has seen keys and yet has no largest score, its totals are NaN.
INLINE bool is_empty(const Partial *partial) {
    return partial->largest[0] == -INFINITY && partial->totals[0] == 0;
}

// The side with the larger score has a factor of one. Which side that is cannot be foreseen, so nothing branches on it.
INLINE void merge(Partial *running, const Partial *next, int stride) {
    if (is_empty(next))
        return;
    if (is_empty(running)) {
        for (int i = 0; i < stride; i += LANES)
            store(running->sums + i, load(next->sums + i));
        *running = *next;
        return;
    }
    Floats rise = next->largest - running->largest, lesser = at_most(rise, -rise);
    powers_of_two(&lesser, 1);
    Floats kept = choose(rise > 0, lesser, splat(1)), added = choose(rise > 0, splat(1), lesser);
    for (int i = 0; i < stride; i += LANES)
        store(running->sums + i, multiply_add(load(running->sums + i), kept, load(next->sums + i) * added));
    running->totals = multiply_add(running->totals, kept, next->totals * added);
    running->largest = at_least(next->largest, running->largest);
}

// A sink is a score that comes before every key's.
static void begin(const Job *job, Unit unit, View running) {
    const float *sinks = job->call->node->inputs[2] ? view_row(job->call->inputs[2], 0) : NULL;
    for (int query = 0; query < unit.query_count; query++) {
        Partial *partial = view_row(running, query);
        partial->largest =
            splat(sinks ? sinks[unit.head.head * job->group + query % job->group] * (float)M_LOG2E : -INFINITY);
        partial->totals = (Floats){sinks ? 1 : 0};
        if (sinks)
            memset(partial->sums, 0, store_value_stride(job->store) * sizeof(float));
    }
}

// The divisions come first, so that no result waits for its own.
static void finish(const Job *job, Unit unit, View running) {
    const int size = job->store->value_size, columns = store_value_columns(job->store);
    for (int query = 0; query < unit.query_count; query++) {
        Partial *partial = view_row(running, query);
        if (is_empty(partial))
            memset(partial->sums, 0, store_value_stride(job->store) * sizeof(float));
        else
            partial->totals[0] = 1 / sum_lanes(partial->totals)[0];
    }
    for (int query = 0, row = unit.first_row; query < unit.query_count; row++) {
        for (int head = unit.head.head * job->group, i = 0; i < job->group; i++, head++) {
            Partial *partial = view_row(running, query++);
            for (int column = 0; column < columns; column += PANEL_COLUMNS)
                scale_panel(job->store, partial->sums + column, panel_width(column, columns), partial->totals[0],
                            partial->sums + column);
            write_result(job->call, row, head * size, partial->sums, size);
        }
    }
}

static int first_slot(const Job *job, int index) {
    return index / job->block_count * job->segments_before[job->block_count] +
           job->segments_before[index % job->block_count];
}

static void attend_units(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    const int stride = store_value_stride(job->store);
    for (int index = first; index < end; index++) {
        const Unit unit = unit_at(job, index);
        const Room room = room_for(job, unit, worker);
        if (!job->slots_per_worker)
            take_queries(job, unit, &room.block);
        begin(job, unit, room.running);
        for (int segment = unit.first_segment; segment < unit.end_segment; segment++) {
            View partials = room.latest;
            if (job->slots_per_worker)
                partials = waiting_partials(job, first_slot(job, index) + segment - unit.first_segment);
            else
                ISA(attend_segment)(&room.block, segment, fetch_after(job, index, &unit, segment), partials);
            for (int query = 0; query < unit.query_count; query++)
                merge(view_row(room.running, query), view_row(partials, query), stride);
        }
        finish(job, unit, room.running);
    }
}

static void attend_segments(const void *argument, int slot, int end, int worker) {
    const Job *job = argument;
    for (int index = 0; slot < end; index++) {
        if (first_slot(job, index + 1) <= slot)
            continue;
        const Unit unit = unit_at(job, index);
        const Room room = room_for(job, unit, worker);
        take_queries(job, unit, &room.block);
        for (; slot < end && slot < first_slot(job, index + 1); slot++) {
            int segment = unit.first_segment + slot - first_slot(job, index);
            ISA(attend_segment)
            (&room.block, segment, fetch_after(job, index, &unit, segment), waiting_partials(job, slot));
        }
    }
}

static void cut_blocks(Job *job) {
    const Call *call = job->call;
    int block_rows = (int)divide_up(BLOCK_QUERIES, job->group);
    job->block_count = 0;
    for (int row = 0, start = 0; row < call->row_count; row++)
        if (row == 0 || row - start == block_rows || call->places[row].span != call->places[start].span)
            job->block_starts[job->block_count++] = start = row;
    job->block_starts[job->block_count] = call->row_count;
    job->unit_count = job->block_count * job->store->head_count;
}

static bool shares_segments(Job *job) {
    const int threads = pool_thread_count(job->call->pool);
    job->most_queries = 1;
    job->slots_per_worker = job->segments_before[0] = 0;
    if (threads == 1 || job->unit_count >= UNITS_PER_THREAD * threads)
        return false;
    for (int block = 0; block < job->block_count; block++) {
        Unit unit = unit_at(job, block);
        job->segments_before[block + 1] = job->segments_before[block] + unit.end_segment - unit.first_segment;
        job->most_queries = (int)larger(job->most_queries, unit.query_count);
    }
    job->segment_count = job->store->head_count * job->segments_before[job->block_count];
    int slots = (int)(SHARED_BYTES / (job->most_queries * partial_bytes(job->store)));
    if (job->segment_count > job->unit_count && job->segment_count <= (int64_t)slots * threads)
        job->slots_per_worker = slots;
    return job->slots_per_worker > 0;
}

static void run(const Call *call) {
    Job job;
    job.call = call;
    job.store = store_of(call);
    job.group = group_of(call);
    cut_blocks(&job);
    if (shares_segments(&job))
        pool_run(call->pool, attend_segments, &job, job.segment_count);
    pool_run(call->pool, attend_units, &job, job.unit_count);
}

const Kernel ISA(attend) = {.scratch_bytes = scratch_bytes, .run = run};
