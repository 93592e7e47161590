// Reorders, a tile at a time: read as floats, transpose, scale, round, write. Steps that change nothing are left out.
#include "backend/cpu/kernels/elements.h"
#include "backend/cpu/kernels/ops.h"
#include "tensor/tiling.h"

// Less than this is not worth handing to another thread.
enum { ELEMENTS_PER_ITEM = 16384 };

typedef struct {
    float read[TILE_ELEMENTS], turned[TILE_ELEMENTS], factors[MAX_EDGE];
    uint32_t gathered[MAX_EDGE + LANES];
} Scratch;

typedef struct {
    const Call *call;
    Reordering reordering;
    bool copies; // The bits do not change.
    int from_type, to_type, from_width, to_width;
    const uint8_t *limit; // Of the source.
    const Tiling *tiling;
    int64_t per_item;
} Job;

typedef struct {
    uint8_t *from, *to;
    const float *scales;
    int columns, rows;
} Tile;

static const int64_t one_row[] = {0};
static const uint32_t zeros[MAX_EDGE];

static void scale_rows(const Job *job, Tile tile, float *values, int pitch, float *factors) {
    const int64_t *across = job->tiling->across.offsets[SIDE_SCALES], *down = job->tiling->down.offsets[SIDE_SCALES];
    bool uniform = across[tile.columns - 1] == 0;
    for (int row = 0; row < tile.rows; row++, values += pitch) {
        for (int i = 0; !uniform && (row == 0 || down[row] != down[row - 1]) && i < tile.columns; i++)
            factors[i] = tile.scales[down[row] + across[i]];
        Floats factor = splat(tile.scales[down[row]]);
        for (int i = 0; i < tile.columns; i += LANES)
            store(values + i, load(values + i) * (uniform ? factor : load(factors + i)));
    }
}

static void round_rows(inlay_rounding rounding, float *values, int count) {
    for (int i = 0; i < count; i += LANES) {
        Floats x = load(values + i), near = nearest_whole(x), down = choose(near > x, near - 1, near);
        store(values + i, rounding == INLAY_ROUND_DOWN ? down : choose((x < 0) & (down < x), down + 1, down));
    }
}

static void finish(const Job *job, Tile tile, float *values, int pitch, Scratch *scratch) {
    if (tile.scales)
        scale_rows(job, tile, values, pitch, scratch->factors);
    if (job->reordering.rounding != INLAY_ROUND_NEAREST_EVEN && !type_is_float(job->reordering.to->type))
        round_rows(job->reordering.rounding, values, tile.rows * pitch);
    ISA(write_rows)
    (&(ElementRows){job->to_type, tile.to, job->tiling->down.offsets[SIDE_TO], tile.rows, tile.columns}, values, pitch);
}

static void move_rows(const Job *job, Tile tile, Scratch *scratch) {
    const int64_t *from = job->tiling->down.offsets[SIDE_FROM], *to = job->tiling->down.offsets[SIDE_TO];
    const size_t width = job->to_width;
    if (job->copies || !tile.from) {
        for (int row = 0; row < tile.rows; row++)
            copy_bytes(tile.to + to[row] * width, tile.from ? tile.from + from[row] * width : (const uint8_t *)zeros,
                       tile.columns * width);
        return;
    }
    int pitch = (int)round_up(tile.columns, LANES);
    ISA(read_rows)
    (&(ElementRows){job->from_type, tile.from, from, tile.rows, tile.columns}, job->limit, scratch->read, pitch);
    finish(job, tile, scratch->read, pitch, scratch);
}

// Where an edge is not whole vectors, its last vector overlaps the one before.
static void transpose_words(const Job *job, Tile tile) {
    const int64_t *from = job->tiling->across.offsets[SIDE_FROM], *to = job->tiling->down.offsets[SIDE_TO];
    for (int next_row = 0; next_row < tile.rows; next_row += LANES) {
        for (int next_column = 0; next_column < tile.columns; next_column += LANES) {
            int64_t row = smaller(next_row, tile.rows - LANES), column = smaller(next_column, tile.columns - LANES);
            Words square[LANES];
            unrolled_for (int i = 0; i < LANES; i++)
                square[i] = load_words((const float *)tile.from + row + from[column + i]);
            transpose(square);
            unrolled_for (int i = 0; i < LANES; i++)
                store_words((float *)tile.to + column + to[row + i], square[i]);
        }
    }
}

static void move_transposed(const Job *job, Tile tile, Scratch *scratch) {
    if (job->copies && job->to_width == sizeof(float) && tile.rows >= LANES && tile.columns >= LANES) {
        transpose_words(job, tile);
        return;
    }
    const int height = (int)round_up(tile.rows, LANES), pitch = (int)round_up(tile.columns, LANES);
    const int64_t *from = job->tiling->across.offsets[SIDE_FROM];
    ISA(read_rows)
    (&(ElementRows){job->from_type, tile.from, from, tile.columns, tile.rows}, job->limit, scratch->read, height);
    for (int row = 0; row < height; row += LANES) {
        for (int column = 0; column < pitch; column += LANES) {
            Words square[LANES];
            unrolled_for (int i = 0; i < LANES; i++)
                square[i] = load_words(scratch->read + (column + i) * height + row);
            transpose(square);
            unrolled_for (int i = 0; i < LANES; i++)
                store_words(scratch->turned + (row + i) * pitch + column, square[i]);
        }
    }
    finish(job, tile, scratch->turned, pitch, scratch);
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

static void move_elements(const Job *job, Tile tile, Scratch *scratch) {
    const Edge *across = &job->tiling->across;
    uint8_t *gathered = (uint8_t *)scratch->gathered, *to = tile.to;
    tile.to = across->contiguous && tile.from ? to : gathered;
    if (tile.from)
        pick_elements(job->from_width, job->copies ? tile.to : gathered, NULL, tile.from, across->offsets[SIDE_FROM],
                      tile.columns);
    if (tile.from && !job->copies) {
        ISA(read_rows)
        (&(ElementRows){job->from_type, gathered, one_row, 1, tile.columns}, gathered + sizeof scratch->gathered,
         scratch->read, 0);
        finish(job, tile, scratch->read, (int)round_up(tile.columns, LANES), scratch);
    }
    if (tile.to != to)
        pick_elements(job->to_width, to, across->offsets[SIDE_TO], tile.from ? gathered : (const void *)zeros, NULL,
                      tile.columns);
}

static int edge_count(const Tiling *tiling, const Edge *edge, const int64_t *index) {
    bool is_last = edge->loop >= 0 && index[edge->loop] == tiling->outer.loops[edge->loop].size - 1;
    return is_last ? edge->last_count : edge->count;
}

static Tile tile_at(const Job *job, const int64_t *index) {
    const Tiling *tiling = job->tiling;
    const Reordering *reordering = &job->reordering;
    int64_t at[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++) {
        at[side] = tiling->outer.starts[side];
        for (int i = 0; i < tiling->outer.count; i++)
            at[side] += index[i] * tiling->outer.loops[i].strides[side];
    }
    return (Tile){tiling->outer.is_padding ? NULL : (uint8_t *)reordering->source + at[SIDE_FROM] * job->from_width,
                  (uint8_t *)reordering->destination + at[SIDE_TO] * job->to_width,
                  reordering->scales ? reordering->scales + at[SIDE_SCALES] : NULL,
                  edge_count(tiling, &tiling->across, index), edge_count(tiling, &tiling->down, index)};
}

static void move_tiles(const void *argument, int first, int end, int worker) {
    static void (*const movers[])(const Job *, Tile, Scratch *) = {move_rows, move_transposed, move_elements};
    const Job *job = argument;
    const Nest *outer = &job->tiling->outer;
    int64_t index[MAX_LOOPS] = {0}, rest = first * job->per_item;
    for (int i = 0; rest; rest /= outer->loops[i++].size)
        index[i] = rest % outer->loops[i].size;
    for (int64_t left = smaller(end * job->per_item, job->tiling->tile_count) - first * job->per_item; left--;) {
        movers[job->tiling->movement](job, tile_at(job, index), view_row(job->call->scratch, worker));
        for (int i = 0; i < outer->count && ++index[i] == outer->loops[i].size; i++)
            index[i] = 0;
    }
}

static void share_out(Job job, Task *task, int64_t count, int64_t elements_each) {
    job.per_item = larger(divide_up(ELEMENTS_PER_ITEM, elements_each), divide_up(count, INT32_MAX));
    pool_run(job.call->pool, task, &job, (int)divide_up(count, job.per_item));
}

static void move_nest(const Nest *nest, const void *context) {
    Job job = *(const Job *)context;
    Tiling tiling;
    plan_tiles(nest, LANES, &tiling);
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
    int bits = job.to_width == 4 ? INLAY_F32 : job.to_width == 2 ? BITS_16 : BITS_8;
    job.from_type = job.copies ? bits : (int)from->type;
    job.to_type = job.copies ? bits : (int)to->type;
    if (from->layout == INLAY_WINOGRAD || to->layout == INLAY_WINOGRAD)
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
