// The attention op: shares queries out among the threads, and merges each query's segments from left to right.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"
#include "backend/cpu/kernels/segment.h"

enum { BLOCK_QUERIES = 144, UNITS_PER_THREAD = 8, SHARED_BYTES = 1 << 19 };

// A unit is one stored head for a block of rows of one span. Its queries count through the heads that share it first.
typedef struct {
    const Call *call;
    const Store *store;
    int group; // Query heads for each stored head.
    int block_count, block_starts[MAX_STEP_TOKENS + 1];
    // Where units are too few to share out, their segments are. The partials then wait in the workers' scratch.
    int most_segments, most_queries, slots_per_worker;
} Job;

typedef struct {
    int head, first_row, query_count;
    int first_key, end_key; // What any of its queries sees.
    int first_segment, end_segment;
} Unit;

static const Store *store_of(const Call *call) {
    return &graph_input(call->graph, call->node, 1)->store;
}

static int group_of(const Call *call) {
    return call->node->attend.head_count / store_of(call)->head_count;
}

// Scratch has SHARED_BYTES of waiting partials, a widened segment, one tile's partials, and a running one for each
// query of a unit.
static size_t scratch_bytes(const Call *call) {
    return SHARED_BYTES + widened_segment_bytes(store_of(call)) +
           (FLOAT_TOKENS + BLOCK_QUERIES + group_of(call)) * partial_bytes(store_of(call));
}

static float *widened_room(const Job *job, int worker) {
    return (float *)view_row(job->call->scratch, worker) + SHARED_BYTES / sizeof(float);
}

static View own_partials(const Job *job, int worker, int first) {
    size_t bytes = partial_bytes(job->store);
    return (View){(uint8_t *)widened_room(job, worker) + widened_segment_bytes(job->store) + first * bytes, bytes};
}

static View waiting_partials(const Job *job, int slot, int first) {
    size_t bytes = partial_bytes(job->store),
           index = (size_t)(slot % job->slots_per_worker) * job->most_queries + first;
    return (View){(uint8_t *)view_row(job->call->scratch, slot / job->slots_per_worker) + index * bytes, bytes};
}

// A head's later blocks come first, since they see the most keys.
static Unit unit_at(const Job *job, int index) {
    int block = job->block_count - 1 - index % job->block_count;
    int first = job->block_starts[block], end = job->block_starts[block + 1];
    const Place *places = job->call->places;
    int first_key = store_first_visible(job->store, places[first].position),
        end_key = place_visible_end(places[end - 1], job->store);
    return (Unit){index / job->block_count,
                  first,
                  (end - first) * job->group,
                  first_key,
                  end_key,
                  first_key / SEGMENT_KEYS,
                  (int)divide_up(end_key, SEGMENT_KEYS)};
}

static const float *query_at(const Job *job, Unit unit, int query) {
    size_t head = (size_t)unit.head * job->group + query % job->group;
    return (float *)view_row(job->call->inputs[0], unit.first_row + query / job->group) + head * job->store->key_size;
}

static QueryTile tile_at(const Job *job, Unit unit, int first, const float *widened) {
    const Call *call = job->call;
    QueryTile tile = {call->step->cache,
                      job->store,
                      &call->node->attend,
                      span_pages(call->places[unit.first_row].span, job->store),
                      unit.head,
                      even_part(unit.query_count - first, FLOAT_TOKENS, 1),
                      .prefetches = first == 0,
                      .widened = widened};
    for (int i = 0; i < tile.count; i++) {
        Place place = call->places[unit.first_row + (first + i) / job->group];
        tile.queries[i] = query_at(job, unit, first + i);
        tile.firsts[i] = store_first_visible(job->store, place.position);
        tile.ends[i] = place_visible_end(place, job->store);
    }
    return tile;
}

// NULL where the unit has too few queries for that to pay.
static const float *widen(const Job *job, Unit unit, int segment, int worker) {
    if (unit.query_count < WIDENING_TOKENS)
        return NULL;
    QueryTile tile = tile_at(job, unit, 0, NULL);
    ISA(widen_segment)(&tile, segment, unit.first_key, unit.end_key, widened_room(job, worker));
    return widened_room(job, worker);
}

static void merge(const Store *stored, Partial *running, const Partial *next) {
    if (next->total == 0)
        return;
    const int stride = store_value_stride(stored);
    if (running->total == 0) {
        memcpy(running, next, partial_bytes(stored));
        return;
    }
    // The side with the larger score has a factor of one.
    bool grows = next->largest > running->largest;
    Floats lesser = exponential(splat(-fabsf(next->largest - running->largest)));
    const Partial *scaled = grows ? running : next, *whole = grows ? next : running;
    for (int i = 0; i < stride; i += LANES)
        store(running->sums + i, multiply_add(load(scaled->sums + i), lesser, load(whole->sums + i)));
    running->total = scaled->total * lesser[0] + whole->total;
    running->largest = whole->largest;
}

// A sink is a score that comes before every key's.
static void begin(const Job *job, Unit unit, View running) {
    const float *sinks = job->call->node->inputs[2] ? view_row(job->call->inputs[2], 0) : NULL;
    for (int query = 0; query < unit.query_count; query++) {
        Partial *partial = view_row(running, query);
        partial->total = 0;
        prefetch_bytes(query_at(job, unit, query), job->store->key_size * sizeof(float));
        if (!sinks)
            continue;
        memset(partial->sums, 0, store_value_stride(job->store) * sizeof(float));
        partial->largest = sinks[unit.head * job->group + query % job->group];
        partial->total = 1;
    }
}

static void finish(const Job *job, Unit unit, View running) {
    const int size = job->store->value_size;
    for (int query = 0; query < unit.query_count; query++) {
        Partial *partial = view_row(running, query);
        float inverse = 1 / partial->total;
        for (int i = 0; i < size; i += LANES)
            store(partial->sums + i, partial->total == 0 ? splat(0) : load(partial->sums + i) * inverse);
        int head = unit.head * job->group + query % job->group;
        write_result(job->call, unit.first_row + query / job->group, head * size, partial->sums, size);
    }
}

static void attend_units(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    View running = own_partials(job, worker, FLOAT_TOKENS);
    for (int index = first; index < end; index++) {
        Unit unit = unit_at(job, index);
        begin(job, unit, running);
        for (int segment = unit.first_segment; segment < unit.end_segment; segment++) {
            const float *widened = job->slots_per_worker ? NULL : widen(job, unit, segment, worker);
            for (int query = 0; query < unit.query_count;) {
                QueryTile tile = tile_at(job, unit, query, widened);
                View partials = own_partials(job, worker, 0);
                if (job->slots_per_worker)
                    partials = waiting_partials(job, index * job->most_segments + segment - unit.first_segment, query);
                else
                    ISA(attend_segment)(&tile, segment, partials);
                for (int i = 0; i < tile.count; i++)
                    merge(job->store, view_row(running, query++), view_row(partials, i));
            }
        }
        finish(job, unit, running);
    }
}

static void attend_segments(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    for (int slot = first; slot < end; slot++) {
        Unit unit = unit_at(job, slot / job->most_segments);
        int segment = unit.first_segment + slot % job->most_segments;
        if (segment >= unit.end_segment)
            continue;
        const float *widened = widen(job, unit, segment, worker);
        for (int query = 0; query < unit.query_count;) {
            QueryTile tile = tile_at(job, unit, query, widened);
            ISA(attend_segment)(&tile, segment, waiting_partials(job, slot, query));
            query += tile.count;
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
}

static bool shares_segments(Job *job, int unit_count) {
    int threads = pool_thread_count(job->call->pool);
    job->most_segments = job->most_queries = 1;
    job->slots_per_worker = 0;
    if (threads == 1 || unit_count >= UNITS_PER_THREAD * threads)
        return false;
    for (int block = 0; block < job->block_count; block++) {
        Unit unit = unit_at(job, block);
        job->most_segments = (int)larger(job->most_segments, unit.end_segment - unit.first_segment);
        job->most_queries = (int)larger(job->most_queries, unit.query_count);
    }
    int slots = (int)(SHARED_BYTES / (job->most_queries * partial_bytes(job->store)));
    if (job->most_segments > 1 && (int64_t)unit_count * job->most_segments <= (int64_t)slots * threads)
        job->slots_per_worker = slots;
    return job->slots_per_worker > 0;
}

static void run(const Call *call) {
    Job job;
    job.call = call;
    job.store = store_of(call);
    job.group = group_of(call);
    cut_blocks(&job);
    int unit_count = job.block_count * job.store->head_count;
    if (shares_segments(&job, unit_count))
        pool_run(call->pool, attend_segments, &job, unit_count * job.most_segments);
    pool_run(call->pool, attend_units, &job, unit_count);
}

const Kernel ISA(attend) = {.scratch_bytes = scratch_bytes, .run = run};
