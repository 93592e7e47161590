#include "tensor/tiling.h"

static void begin_edge(Edge *edge) {
    edge->count = edge->last_count = 1;
    edge->loop = -1;
    edge->contiguous = true;
    edge->varies = false;
    edge->source_step = 0;
    for (int side = 0; side < SIDE_COUNT; side++)
        edge->offsets[side][0] = 0;
}

static void extend_offsets(int64_t *offsets, int inside, int steps, int64_t stride) {
    for (int i = 0; i < inside; i++)
        for (int64_t step = 1, offset = offsets[i]; step < steps; step++)
            offsets[step * inside + i] = offset += stride;
}

// Moves as much of a loop into the edge as `limit` allows. Returns whether the edge may take another.
static bool take(Edge *edge, Nest *outer, int index, int limit) {
    Loop *loop = &outer->loops[index];
    int inside = edge->count, steps = (int)smaller(loop->size, limit / inside);
    if (steps < 2)
        return false;
    edge->contiguous &= loop->strides[SIDE_TO] == inside;
    edge->varies |= loop->strides[SIDE_SCALES] != 0;
    edge->source_step = inside == 1 ? loop->strides[SIDE_FROM] : 0;
    edge->count = inside * steps;
    edge->last_count = inside * (int)((loop->size - 1) % steps + 1);
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (limit <= MAX_EDGE)
            extend_offsets(edge->offsets[side], inside, steps, loop->strides[side]);
        loop->strides[side] *= steps;
    }
    loop->size = divide_up(loop->size, steps);
    edge->loop = loop->size > 1 ? index : -1;
    return loop->size == 1;
}

// An outer loop that no edge has taken from, with this stride on one side; or else -1. A stride of 0 finds the first.
static int find_loop(const Tiling *tiling, int side, int64_t stride) {
    for (int i = 0; i < tiling->outer.count; i++) {
        const Loop *loop = &tiling->outer.loops[i];
        if (loop->size > 1 && i != tiling->across.loop && (!stride || loop->strides[side] == stride))
            return i;
    }
    return -1;
}

static void take_any(Tiling *tiling, Edge *edge, int limit) {
    for (int i; (i = find_loop(tiling, SIDE_TO, 0)) >= 0 && take(edge, &tiling->outer, i, limit);)
        ;
}

static void begin(Tiling *tiling, const Nest *nest, Movement movement) {
    tiling->movement = movement;
    memcpy(&tiling->outer, nest, offsetof(Nest, loops) + nest->count * sizeof(Loop));
    begin_edge(&tiling->across);
    begin_edge(&tiling->down);
}

static bool plan_rows(const Nest *nest, int lanes, Tiling *tiling) {
    const Loop *first = nest->loops;
    if (!nest->count || first->strides[SIDE_TO] != 1 || first->size < 4 ||
        (!nest->is_padding && first->strides[SIDE_FROM] != 1))
        return false;
    begin(tiling, nest, MOVE_ROWS);
    take(&tiling->across, &tiling->outer, 0, first->strides[SIDE_SCALES] ? MAX_EDGE : TILE_ELEMENTS);
    // A long row goes on down the tile, so that memory is read in order.
    if (tiling->across.loop < 0)
        take_any(tiling, &tiling->down, (int)smaller(64, TILE_ELEMENTS / round_up(tiling->across.count, lanes)));
    return true;
}

static bool plan_zipped(const Nest *nest, int lanes, int element_bytes, Tiling *tiling) {
    const Loop *zipped = nest->loops, *along = nest->loops + 1;
    if (nest->count < 2 || zipped->strides[SIDE_TO] != 1 || zipped->size * element_bytes != sizeof(uint32_t) ||
        along->strides[SIDE_TO] != zipped->size || along->strides[SIDE_FROM] != 1 || along->size % lanes)
        return false;
    begin(tiling, nest, MOVE_ZIPPED);
    take(&tiling->across, &tiling->outer, 1, MAX_EDGE);
    take_any(tiling, &tiling->down, (int)smaller(64, TILE_ELEMENTS / tiling->across.count));
    return true;
}

static bool plan_transposed(const Nest *nest, int lanes, bool scatters, Tiling *tiling) {
    begin(tiling, nest, MOVE_TRANSPOSED);
    Edge *across = &tiling->across, *down = &tiling->down;
    for (int i; across->count < lanes && (i = find_loop(tiling, SIDE_TO, across->count)) >= 0;)
        if (nest->loops[i].strides[SIDE_FROM] == 1 || !take(across, &tiling->outer, i, TRANSPOSED_EDGE))
            break;
    // In scratch, both edges are padded to whole vectors.
    const int most_rows = TILE_ELEMENTS / (int)round_up(across->count, 16) / 16 * 16;
    for (int i; (i = find_loop(tiling, SIDE_FROM, down->count)) >= 0;)
        if (!take(down, &tiling->outer, i, most_rows))
            break;
    // Less than one square would cost more to find than to move.
    if (scatters && across->count == lanes && down->count < lanes && across->loop < 0 && down->loop < 0)
        take_any(tiling, across, TRANSPOSED_EDGE);
    return 2 * across->count >= lanes && 2 * down->count >= lanes;
}

static int64_t nearest_stride(const Loop *loop) {
    if (loop->size == 1)
        return INT64_MAX;
    return smaller(loop->strides[SIDE_TO], loop->strides[SIDE_FROM] ? loop->strides[SIDE_FROM] : INT64_MAX);
}

static void swap_index(int *index, int a, int b) {
    *index = *index == a ? b : *index == b ? a : *index;
}

static void order_outer_loops(Tiling *tiling) {
    Loop *loops = tiling->outer.loops;
    for (int next = 1; next < tiling->outer.count; next++) {
        for (int i = next; i > 0 && nearest_stride(&loops[i]) < nearest_stride(&loops[i - 1]); i--) {
            Loop moved = loops[i];
            loops[i] = loops[i - 1];
            loops[i - 1] = moved;
            swap_index(&tiling->across.loop, i, i - 1);
            swap_index(&tiling->down.loop, i, i - 1);
        }
    }
}

void plan_tiles(const Nest *nest, int lanes, int element_bytes, bool scatters, Tiling *tiling) {
    if (!plan_rows(nest, lanes, tiling) && !plan_zipped(nest, lanes, element_bytes, tiling) &&
        (nest->is_padding || !plan_transposed(nest, lanes, scatters, tiling))) {
        begin(tiling, nest, MOVE_ELEMENTS);
        take_any(tiling, &tiling->across, MAX_EDGE);
    }
    order_outer_loops(tiling);
    tiling->tile_count = 1;
    for (int i = 0; i < tiling->outer.count; i++)
        tiling->tile_count *= tiling->outer.loops[i].size;
}
