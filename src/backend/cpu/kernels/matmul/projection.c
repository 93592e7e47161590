#include "backend/cpu/kernels/matmul/projection.h"

#include "backend/cpu/kernels/functions.h"

enum { TOKENS_AHEAD = 2 };

static size_t bias_bytes(const Projection *projection) {
    return projection->bias ? round_up(projection->weight->rows, ROW_UNIT) * sizeof(float) : 0;
}

size_t ISA(part_bytes)(const Call *call, const Projection *projection) {
    Packed matrix = ISA(packed_shape)(projection->weight);
    return bias_bytes(projection) + (call->mapped ? 0 : packed_bytes(&matrix));
}

// The end of a worker's scratch holds a unit of a mapped matrix's rows, and what packing them takes.
static size_t slice_bytes(const Weight *weight) {
    Packed matrix = ISA(packed_shape)(weight);
    return larger(product_row_unit(&matrix, 1), product_row_unit(&matrix, MAX_PRODUCT_TOKENS)) * matrix.row_bytes;
}

static size_t mapped_bytes(const Weight *weight) {
    return round_up((int64_t)(slice_bytes(weight) + ISA(pack_scratch_bytes)(weight)), ALIGNMENT) + ALIGNMENT;
}

size_t ISA(part_scratch_bytes)(const Call *call, const Projection *projection, size_t own) {
    return call->mapped ? own + mapped_bytes(projection->weight)
                        : (size_t)larger((int64_t)own, (int64_t)ISA(pack_scratch_bytes)(projection->weight));
}

Part ISA(prepare_part)(const Call *call, const Projection *projection, uint8_t *memory) {
    Part part = {ISA(packed_shape)(projection->weight), projection->bias ? (void *)memory : NULL,
                 call->mapped ? projection->weight : NULL};
    if (projection->bias)
        weight_row_to_floats(projection->bias, 0, part.bias);
    if (call->mapped)
        return part;
    part.matrix.data = memory + bias_bytes(projection);
    ISA(pack)(projection->weight, &part.matrix, call->pool, call->scratch);
    return part;
}

INLINE Floats biased(const float *sums, const Part *part, int first_row, int i) {
    return part->bias ? load(sums + i) + load(part->bias + first_row + i) : load(sums + i);
}

INLINE Floats clamped_gate(Clamp clamp, Floats gate, Floats up) {
    gate = at_most(gate, splat(clamp.limit));
    return gated_by(gate, gate * clamp.slope) * (at_least(at_most(up, splat(clamp.limit)), splat(-clamp.limit)) + 1);
}

typedef struct {
    int row, column;
} Target;

INLINE Target target_of(const Piece *piece, int t) {
    if (!piece->uses)
        return (Target){piece->first_token + t, piece->column};
    return (Target){piece->uses[t].row, piece->column + piece->uses[t].slot * piece->part->matrix.rows};
}

// A piece touches a short stretch of many rows, which the processor does not see coming.
INLINE void prefetch_token(const Call *call, View residual, Target target, int count) {
    size_t size = call->node->quantised ? sizeof(Group) / QUANTISED_GROUP : sizeof(float);
    prefetch_bytes((uint8_t *)view_row(call->output, target.row) + target.column * size, count * size);
    if (residual.data)
        prefetch_bytes((float *)view_row(residual, target.row) + target.column, count * sizeof(float));
}

static void finish(const Call *call, const Piece piece, Scratch *scratch) {
    const bool quantised = call->node->quantised;
    int count = (int)smaller(piece.row_count, piece.part->matrix.rows - piece.first_row);
    for (int t = 0; t < piece.token_count; t++) {
        Target target = target_of(&piece, t);
        float *sums = scratch->sums[0] + t * piece.row_count, *gated_sums = scratch->sums[1] + t * piece.row_count;
        float *out = quantised ? sums : (float *)view_row(call->output, target.row) + target.column;
        const float *residual =
            piece.residual.data ? (float *)view_row(piece.residual, target.row) + target.column : NULL;
        if (t + TOKENS_AHEAD < piece.token_count)
            prefetch_token(call, piece.residual, target_of(&piece, t + TOKENS_AHEAD), count);
        for (int i = 0; i < count; i += LANES) {
            Floats value = activate(piece.activation, biased(sums, piece.part, piece.first_row, i));
            if (piece.gated) {
                Floats up = biased(gated_sums, piece.part + 1, piece.first_row, i);
                value = piece.clamp.limit != 0 ? clamped_gate(piece.clamp, value, up) : value * up;
            }
            store_some(out + i, residual ? value + load(residual + i) : value, count - i);
        }
        if (quantised)
            write_result(call, target.row, target.column, sums, count);
    }
}

// Each slice is still in cache when it is multiplied.
static void compute_mapped(const Call *call, const Piece *piece, const void *const *inputs, Scratch *scratch) {
    const int unit = product_row_unit(&piece->part->matrix, piece->token_count);
    for (int done = 0; done < piece->row_count; done += unit) {
        Piece slice = *piece;
        slice.first_row += done;
        slice.column += done;
        slice.row_count = (int)smaller(unit, piece->row_count - done);
        for (int i = 0; i <= piece->gated; i++) {
            const Weight *weight = piece->part[i].mapped;
            Packed matrix = piece->part[i].matrix;
            matrix.rows -= slice.first_row;
            matrix.data = (uint8_t *)scratch + call->scratch.stride - mapped_bytes(weight);
            ISA(pack_rows)(weight, slice.first_row, slice.row_count, &matrix, matrix.data + slice_bytes(weight));
            multiply(&(Product){&matrix, 0, slice.row_count, inputs, piece->token_count, scratch->sums[i],
                                .scratch = scratch->product});
        }
        finish(call, slice, scratch);
    }
}

void ISA(compute_piece)(const Call *call, const Piece *piece, const void *const *inputs, Scratch *scratch) {
    if (call->mapped) {
        compute_mapped(call, piece, inputs, scratch);
        return;
    }
    for (int i = 0; i <= piece->gated; i++)
        multiply(&(Product){&piece->part[i].matrix, piece->first_row, piece->row_count, inputs, piece->token_count,
                            scratch->sums[i], .scratch = scratch->product});
    finish(call, *piece, scratch);
}
