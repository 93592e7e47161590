// Reorders, a tile at a time: read as floats, transpose, scale, round, write. Steps that change nothing are left out.
#include "backend/cpu/kernels/ops.h"
#include "backend/cpu/kernels/tensors/elements.h"
#include "tensor/tiling.h"

// Less than this is not worth handing to another thread.
enum { ELEMENTS_PER_ITEM = 16384 };
enum { CACHED_BYTES = 1 << 20 };

// The offsets of rows that lie in scratch, `pitch` apart. Most tiles want the same as the one before.
typedef struct {
    int count, pitch;
    int64_t offsets[MAX_EDGE];
} EvenRows;

typedef struct {
    float read[TILE_ELEMENTS], turned[TILE_ELEMENTS], factors[MAX_EDGE];
    uint32_t gathered[MAX_EDGE + LANES];
    EvenRows read_rows, turned_rows;
    const float *factors_from; // The scales that `factors` were picked from.
    int factor_count;
} Scratch;

typedef struct {
    const Call *call;
    Reordering reordering;
    bool copies; // The bits do not change.
    bool prefetches;
    int from_type, to_type, from_width, to_width;
    const uint8_t *limit; // Of the source.
    const Tiling *tiling;
    int64_t per_item;
} Job;

typedef struct {
    uint8_t *from, *to;
    const float *scales;
    int columns, rows;
    intptr_t from_ahead, to_ahead; // In bytes, to the next tile; or 0 where all is likely to be in cache.
} Tile;

static const int64_t one_row[] = {0};
static uint32_t zeros[TILE_ELEMENTS]; // Never written; as a constant it would take room in the file.

static void scale_rows(const Job *job, const Tile *tile, float *values, int pitch, Scratch *scratch) {
    const int64_t *across = job->tiling->across.offsets[SIDE_SCALES], *down = job->tiling->down.offsets[SIDE_SCALES];
    const bool uniform = !job->tiling->across.varies;
    const int columns = tile->columns;
    for (int row = 0; row < tile->rows; row++, values += pitch) {
        const float *scales = tile->scales + down[row];
        if (!uniform && (scratch->factors_from != scales || scratch->factor_count < columns)) {
            for (int i = 0; i < columns; i++)
                scratch->factors[i] = scales[across[i]];
            scratch->factors_from = scales;
            scratch->factor_count = columns;
        }
        Floats factor = splat(*scales);
        for (int i = 0; i < columns; i += LANES)
            store(values + i, load(values + i) * (uniform ? factor : load(scratch->factors + i)));
    }
}

static void round_rows(inlay_rounding rounding, float *values, int count) {
    for (int i = 0; i < count; i += LANES) {
        Floats x = load(values + i), near = nearest_whole(x), down = choose(near > x, near - 1, near);
        store(values + i, rounding == INLAY_ROUND_DOWN ? down : choose((x < 0) & (down < x), down + 1, down));
    }
}

INLINE ElementRows source_rows(const Job *job, const Tile *tile) {
    return (ElementRows){job->from_type, tile->from,    job->tiling->down.offsets[SIDE_FROM],
                         tile->rows,     tile->columns, tile->from_ahead};
}

INLINE ElementRows destination_rows(const Job *job, const Tile *tile) {
    return (ElementRows){job->to_type, tile->to,      job->tiling->down.offsets[SIDE_TO],
                         tile->rows,   tile->columns, tile->to_ahead};
}

INLINE const int64_t *even_offsets(EvenRows *rows, int count, int pitch) {
    if (rows->count < count || rows->pitch != pitch) {
        for (int i = 0; i < count; i++)
            rows->offsets[i] = i * pitch;
        rows->count = count;
        rows->pitch = pitch;
    }
    return rows->offsets;
}

static void finish(const Job *job, const Tile *tile, float *values, const ElementRows *to, Scratch *scratch) {
    const int pitch = (int)round_up(tile->columns, LANES);
    if (tile->scales)
        scale_rows(job, tile, values, pitch, scratch);
    if (job->reordering.rounding != INLAY_ROUND_NEAREST_EVEN && !type_is_float(job->reordering.to->type))
        round_rows(job->reordering.rounding, values, tile->rows * pitch);
    ISA(write_rows)(to, values, pitch);
}

INLINE void convert(const Job *job, const Tile *tile, ElementRows from, const uint8_t *limit, ElementRows to,
                    Scratch *scratch) {
    bool one_factor = !job->tiling->across.varies && !job->tiling->down.varies;
    if ((from.type == INLAY_F32) != (to.type == INLAY_F32) && tile->columns % LANES == 0 && one_factor &&
        job->reordering.rounding == INLAY_ROUND_NEAREST_EVEN) {
        ISA(convert_rows)(&from, &to, tile->scales);
        return;
    }
    ISA(read_rows)(&from, limit, scratch->read, (int)round_up(tile->columns, LANES));
    finish(job, tile, scratch->read, &to, scratch);
}

INLINE void copy_rows(ElementRows from, ElementRows to, size_t width, size_t bytes) {
    for (int row = 0; row < to.count; row++) {
        const uint8_t *in = from.data ? from.data + from.offsets[row] * width : (const uint8_t *)zeros;
        uint8_t *out = to.data + to.offsets[row] * width;
        if (to.ahead && bytes <= 2 * (size_t)ALIGNMENT) {
            prefetch(beyond(in, from.ahead));
            prefetch(beyond(out, to.ahead));
        }
        copy_bytes(out, in, bytes);
    }
}

static void move_rows(const Job *job, const Tile *tile, Scratch *scratch) {
    const ElementRows from = source_rows(job, tile), to = destination_rows(job, tile);
    const size_t width = job->to_width, bytes = tile->columns * width;
    if (from.data && !job->copies)
        convert(job, tile, from, job->limit, to, scratch);
    else if (bytes == 32)
        copy_rows(from, to, width, 32);
    else if (bytes == 64)
        copy_rows(from, to, width, 64);
    else
        copy_rows(from, to, width, bytes);
}

INLINE void zip_rows(ElementRows from, ElementRows to, int width) {
    const int count = (int)sizeof(uint32_t) / width;
    for (int row = 0; row < from.count; row += count) {
        uint8_t *out = to.data + to.offsets[row] * width;
        for (int i = 0; i < from.length; i += LANES, out += sizeof(Words)) {
            Words words = {0};
            unrolled_for (int part = 0; part < count; part++) {
                const uint8_t *in = from.data + (from.offsets[row + part] + i) * width;
                if (i % (ALIGNMENT / width) == 0)
                    prefetch(beyond(in, from.ahead));
                words |= (width == 2 ? widen_shorts(in) : widen_unsigned_bytes(in)) << 8 * width * part;
            }
            prefetch(beyond(out, to.ahead));
            store_words(out, words);
        }
    }
}

static void move_zipped(const Job *job, const Tile *tile, Scratch *scratch) {
    ElementRows from = source_rows(job, tile);
    if (!job->copies) {
        ElementRows converted = {job->to_type,
                                 (uint8_t *)scratch->turned,
                                 even_offsets(&scratch->turned_rows, tile->rows, tile->columns),
                                 tile->rows,
                                 tile->columns,
                                 0};
        convert(job, tile, from, job->limit, converted, scratch);
        from = converted;
    }
    if (job->to_width == 2)
        zip_rows(from, destination_rows(job, tile), 2);
    else
        zip_rows(from, destination_rows(job, tile), 1);
}

// Both sides hold words, and `from` has at least a vector of rows. It reads whole vectors of them. Where an edge is not
// whole vectors, its last vector overlaps the one before.
INLINE void transpose_as(ElementRows from, ElementRows to, const int64_t *columns, bool prefetches) {
    for (int next_row = 0; next_row < to.count; next_row += LANES) {
        for (int next_column = 0; next_column < from.count; next_column += LANES) {
            const int64_t row = larger(0, smaller(next_row, to.count - LANES));
            const int64_t column = smaller(next_column, from.count - LANES);
            Words square[LANES];
            unrolled_for (int i = 0; i < LANES; i++) {
                const float *in = (const float *)from.data + row + from.offsets[column + i];
                if (prefetches)
                    prefetch(beyond(in, from.ahead));
                square[i] = load_words(in);
            }
            transpose(square);
            float *first = (float *)to.data + (columns ? columns[column] : column);
            unrolled_for (int i = 0; i < LANES; i++) {
                if (i >= to.count)
                    break;
                float *out = first + to.offsets[row + i];
                if (prefetches)
                    prefetch(beyond(out, to.ahead));
                store_words(out, square[i]);
            }
        }
    }
}

// `columns` are their offsets in `to`, or NULL if they are consecutive.
static void transpose_rows(const ElementRows *from, const ElementRows *to, const int64_t *columns) {
    if (from->ahead || to->ahead)
        transpose_as(*from, *to, columns, true);
    else
        transpose_as(*from, *to, columns, false);
}

static bool writes_transposed(const Job *job) {
    return job->to_type == INLAY_F32 && !job->reordering.scales;
}

static void move_transposed(const Job *job, const Tile *tile, Scratch *scratch) {
    const int height = (int)round_up(tile->rows, LANES), pitch = (int)round_up(tile->columns, LANES);
    ElementRows from = {job->from_type, tile->from, job->tiling->across.offsets[SIDE_FROM],
                        tile->columns,  tile->rows, tile->from_ahead};
    // The last column is at the end of every loop, so its offset is the largest.
    const int64_t reach = from.offsets[from.count - 1] + larger(from.length, LANES);
    if (from.type != INLAY_F32 || from.count < LANES || job->limit - from.data < reach * (int64_t)sizeof(float)) {
        ISA(read_rows)(&from, job->limit, scratch->read, height);
        from = (ElementRows){INLAY_F32,
                             (uint8_t *)scratch->read,
                             even_offsets(&scratch->read_rows, pitch, height),
                             (int)larger(from.count, LANES),
                             height,
                             0};
    }
    const ElementRows to = destination_rows(job, tile);
    if (writes_transposed(job) && tile->columns >= LANES) {
        transpose_rows(&from, &to, job->tiling->across.offsets[SIDE_TO]);
        return;
    }
    transpose_rows(&from,
                   &(ElementRows){INLAY_F32, (uint8_t *)scratch->turned,
                                  even_offsets(&scratch->turned_rows, tile->rows, pitch), tile->rows, pitch, 0},
                   NULL);
    finish(job, tile, scratch->turned, &to, scratch);
}

// Either list of offsets may be NULL, for consecutive elements.
INLINE void pick_as(size_t width, uint8_t *to, const int64_t *to_offsets, const uint8_t *from,
                    const int64_t *from_offsets, int count) {
    _Pragma("GCC unroll 4") for (int i = 0; i < count; i++) memcpy(
        to + (to_offsets ? to_offsets[i] : i) * width, from + (from_offsets ? from_offsets[i] : i) * width, width);
}

INLINE void pick_elements(int width, void *to, const int64_t *to_offsets, const void *from, const int64_t *from_offsets,
                          int count) {
    if (width == 4)
        pick_as(4, to, to_offsets, from, from_offsets, count);
    else if (width == 2)
        pick_as(2, to, to_offsets, from, from_offsets, count);
    else
        pick_as(1, to, to_offsets, from, from_offsets, count);
}

// One channel of an image of bytes. It writes whole vectors.
static void pick_channel(const Job *job, const Tile *tile, uint8_t *to) {
    const int64_t step = job->tiling->across.source_step, size = job->limit - tile->from;
    for (int64_t i = 0; i < tile->columns; i += LANES)
        store_low_bytes(to + i, spread_bytes(tile->from + i * step, size - i * step, (uint32_t)step));
}

static void move_elements(const Job *job, const Tile *tile, Scratch *scratch) {
    const Edge *across = &job->tiling->across;
    uint8_t *gathered = (uint8_t *)scratch->gathered,
            *made = across->contiguous ? tile->to : (uint8_t *)scratch->turned;
    if (tile->from && !job->copies && job->from_width == 1 && across->source_step >= 1 && across->source_step <= 4)
        pick_channel(job, tile, gathered);
    else if (tile->from)
        pick_elements(job->from_width, job->copies ? made : gathered, NULL, tile->from, across->offsets[SIDE_FROM],
                      tile->columns);
    if (tile->from && !job->copies)
        convert(job, tile, (ElementRows){job->from_type, gathered, one_row, 1, tile->columns, 0},
                gathered + sizeof scratch->gathered, (ElementRows){job->to_type, made, one_row, 1, tile->columns, 0},
                scratch);
    if (!tile->from || made != tile->to)
        pick_elements(job->to_width, tile->to, across->offsets[SIDE_TO], tile->from ? made : (const void *)zeros, NULL,
                      tile->columns);
}

static int edge_count(const Tiling *tiling, const Edge *edge, const int64_t *index) {
    bool is_last = edge->loop >= 0 && index[edge->loop] == tiling->outer.loops[edge->loop].size - 1;
    return is_last ? edge->last_count : edge->count;
}

// A place among the outer loops.
typedef struct {
    int64_t index[MAX_LOOPS], at[SIDE_COUNT];
} Cursor;

static void step(Cursor *cursor, const Nest *outer, int loop, int64_t count) {
    cursor->index[loop] += count;
    for (int side = 0; side < SIDE_COUNT; side++)
        cursor->at[side] += count * outer->loops[loop].strides[side];
}

// The tile at the cursor, which moves on.
static Tile next_tile(const Job *job, Cursor *cursor) {
    const Tiling *tiling = job->tiling;
    const Reordering *reordering = &job->reordering;
    const int64_t from = cursor->at[SIDE_FROM], to = cursor->at[SIDE_TO];
    Tile tile = {tiling->outer.is_padding ? NULL : (uint8_t *)reordering->source + from * job->from_width,
                 (uint8_t *)reordering->destination + to * job->to_width,
                 reordering->scales ? reordering->scales + cursor->at[SIDE_SCALES] : NULL,
                 .columns = edge_count(tiling, &tiling->across, cursor->index),
                 .rows = edge_count(tiling, &tiling->down, cursor->index)};
    for (int i = 0; i < tiling->outer.count; i++) {
        bool wraps = cursor->index[i] + 1 == tiling->outer.loops[i].size;
        step(cursor, &tiling->outer, i, wraps ? -cursor->index[i] : 1);
        if (!wraps)
            break;
    }
    tile.from_ahead = job->prefetches ? (cursor->at[SIDE_FROM] - from) * job->from_width : 0;
    tile.to_ahead = job->prefetches ? (cursor->at[SIDE_TO] - to) * job->to_width : 0;
    return tile;
}

static void move_tiles(const void *argument, int first, int end, int worker) {
    static void (*const movers[])(const Job *, const Tile *, Scratch *) = {move_rows, move_transposed, move_zipped,
                                                                           move_elements};
    const Job *job = argument;
    const Nest *outer = &job->tiling->outer;
    Scratch *scratch = view_row(job->call->scratch, worker);
    scratch->factors_from = NULL;
    scratch->read_rows.count = scratch->turned_rows.count = 0;
    Cursor cursor = {0};
    memcpy(cursor.at, outer->starts, sizeof cursor.at);
    for (int64_t i = 0, rest = first * job->per_item; rest; rest /= outer->loops[i++].size)
        step(&cursor, outer, (int)i, rest % outer->loops[i].size);
    for (int64_t left = smaller(end * job->per_item, job->tiling->tile_count) - first * job->per_item; left--;) {
        Tile tile = next_tile(job, &cursor);
        movers[job->tiling->movement](job, &tile, scratch);
    }
}

static void share_out(Job job, Task *task, int64_t count, int64_t elements_each) {
    job.per_item = larger(divide_up(ELEMENTS_PER_ITEM, elements_each), divide_up(count, INT32_MAX));
    pool_run(job.call->pool, task, &job, (int)divide_up(count, job.per_item));
}

static void move_nest(const Nest *nest, const void *context) {
    Job job = *(const Job *)context;
    Tiling tiling;
    plan_tiles(nest, LANES, job.to_width, writes_transposed(&job), &tiling);
    job.tiling = &tiling;
    share_out(job, move_tiles, tiling.tile_count, tiling.across.count * tiling.down.count);
}

static void transform_filters(const void *argument, int first, int end, int worker) {
    (void)worker;
    const Job *job = argument;
    reorder_items(&job->reordering, first * job->per_item,
                  smaller(end * job->per_item, reorder_item_count(&job->reordering)));
}

static void sum_weights(const void *argument, int first, int end, int worker) {
    (void)worker;
    const Job *job = argument;
    compensate(job->reordering.to, job->reordering.destination, first * job->per_item,
               smaller(end * job->per_item, compensation_count(job->reordering.to)));
}

static void run(const Call *call) {
    const Descriptor *from = call_input(call, 0), *to = &call->node->tensor, *scaling = call_input(call, 1);
    Job job = {call, .copies = from->type == to->type && !scaling, .from_width = type_bytes(from->type),
               .to_width = type_bytes(to->type)};
    const uint8_t *source = call->inputs[0].data - from->offset * job.from_width;
    job.reordering = (Reordering){from,
                                  to,
                                  scaling,
                                  source,
                                  call->output.data - to->offset * job.to_width,
                                  scaling ? (const float *)call->inputs[1].data - scaling->offset : NULL,
                                  job.copies ? INLAY_ROUND_NEAREST_EVEN : call->node->rounding};
    job.limit = source + descriptor_bytes(from);
    job.prefetches = descriptor_bytes(from) + descriptor_bytes(to) > CACHED_BYTES;
    int bits = job.to_width == 4 ? INLAY_F32 : job.to_width == 2 ? BITS_16 : BITS_8;
    job.from_type = job.copies ? bits : (int)from->type;
    job.to_type = job.copies ? bits : (int)to->type;
    if (from->layout == INLAY_LAYOUT_WINOGRAD || to->layout == INLAY_LAYOUT_WINOGRAD)
        share_out(job, transform_filters, reorder_item_count(&job.reordering), ELEMENTS_PER_ITEM / 16);
    else
        visit_nests(&job.reordering, move_nest, &job);
    if (to->compensated_axes)
        share_out(job, sum_weights, compensation_count(to), divide_up(descriptor_count(to), compensation_count(to)));
}

static size_t scratch_bytes(const Call *call) {
    (void)call;
    return sizeof(Scratch);
}

const Kernel ISA(reorder) = {.scratch_bytes = scratch_bytes, .run = run};
