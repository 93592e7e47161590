// Cuts a tensor matmul into items, and lays out a worker's scratch.
#include <stdio.h>

#include "backend/cpu/kernels/tensors/gemm.h"

// In multiplies of a vector. Less than the first is quicker on one thread. Below the second, a job is so short that
// finding its weights in cache matters more than balancing it.
enum { SHARED_WORK = 12 << 10, BALANCED_WORK = 2 << 20, SHARES_BYTES = 4 << 20 };

Descriptor ISA(band_layout)(const Descriptor *weights, const char *order, int n_axis) {
    const int last = weights->rank - 1;
    const char k = order[last], *run = weights->type == INLAY_S8 ? "4" : weights->type == INLAY_BF16 ? "2" : NULL;
    char tag[2 * MAX_RANK + 8];
    int length = snprintf(tag, sizeof tag, "%s%d%c", order, FLOAT_ROWS, 'a' + n_axis);
    if (run) {
        tag[last] = (char)(k - 'a' + 'A');
        memcpy(tag + length, (char[]){*run, k, '\0'}, 3);
    }
    return descriptor_with_tag(weights, tag);
}

Packed ISA(band_matrix)(Type type, int rows, int columns) {
    const FormatId id = type == INLAY_F16 ? FORMAT_F16 : type == INLAY_BF16 ? FORMAT_BF16 : FORMAT_F32;
    const size_t bytes = round_up((int64_t)columns * type_bytes(type), type == INLAY_F16 ? 2 : 4);
    return (Packed){format_find(id), rows, type == INLAY_S8 ? (int)bytes / 4 : columns, .row_bytes = bytes,
                    .bytes = type == INLAY_S8};
}

static void find_weights(const Call *call, Plan *plan) {
    const Gemm *gemm = &call->node->gemm;
    const Descriptor *b = call_input(call, GEMM_B);
    const int rows = (int)plan->sizes.column;
    if (gemm->format) {
        plan->matrix = ISA(packed_shape)(&(Weight){.format = gemm->format, .rows = rows, .columns = plan->depth});
        return;
    }
    plan->b_type = gemm->compressed.codec.expand ? gemm->compressed.header.type : b->type;
    plan->matrix = ISA(band_matrix)(plan->b_type, rows, plan->depth);
    if (gemm->compressed.codec.expand || !plan->depth)
        return;
    const MatrixAxes axes = gemm_b_axes(gemm, b->rank);
    plan->b = matrix_steps(b, axes);
    if (!b->compensated_axes)
        return;
    plan->compensation_at = descriptor_compensation_start(b) - b->offset;
    const Matrices padded = matrices_of(b->padded, b->rank, axes, 1);
    for (int64_t axis = 0, step = padded.column; axis < MAX_BATCH_AXES; step *= padded.batch[axis++])
        plan->compensation.batch[axis] = padded.batch[axis] > 1 ? step : 0;
}

// Matrices that share their weights and follow each other in memory are one taller matrix.
static void fold_batches(Plan *plan) {
    Matrices *const moving[] = {&plan->a, &plan->c, &plan->token_scales};
    for (int axis = 0; axis < MAX_BATCH_AXES; axis++) {
        const int64_t tokens = plan->sizes.row;
        bool folds = plan->sizes.batch[axis] > 1 && plan->b.batch[axis] == 0;
        for (size_t i = 0; folds && i < COUNT_OF(moving); i++)
            folds = tokens == 1 || moving[i]->batch[axis] == moving[i]->row * tokens;
        if (!folds)
            continue;
        for (size_t i = 0; tokens == 1 && i < COUNT_OF(moving); i++)
            moving[i]->row = moving[i]->batch[axis];
        plan->sizes.row *= plan->sizes.batch[axis];
        plan->sizes.batch[axis] = 1;
    }
}

void ISA(share_gemm)(Plan *plan, int threads) {
    const int tokens = (int)plan->sizes.row, batches = (int)batch_count(&plan->sizes);
    const double weight_bytes =
        (double)batches * (double)round_up(plan->matrix.rows, LANES) * (double)plan->matrix.row_bytes;
    const double work =
        (double)batches * tokens * (double)divide_up(plan->matrix.rows, LANES) * (plan->matrix.columns + 8);
    plan->threads = threads;
    plan->alone = threads == 1 || work < SHARED_WORK;
    plan->in_shares = work < (double)BALANCED_WORK * threads && weight_bytes < (double)SHARES_BYTES * threads;
    plan->cached = weight_bytes <= (double)CACHED_BYTES * (plan->in_shares ? threads : 1);
    plan->block_tokens = even_part(tokens, MAX_PRODUCT_TOKENS, 1);
    plan->unit_rows = product_row_unit(&plan->matrix, plan->block_tokens);
    plan->unit_count = (int)divide_up(plan->matrix.rows, plan->unit_rows);
    const int64_t blocks = divide_up(tokens, plan->block_tokens), items = blocks * batches * plan->unit_count;
    const bool uneven = items < 4 * (int64_t)threads && (items % threads || plan->matrix.rows % plan->unit_rows);
    if (!plan->alone && uneven && tokens >= 4 * MOST_TILE_TOKENS)
        plan->block_tokens = (int)larger(divide_up(tokens, round_up(blocks, threads)), 2 * (int64_t)MOST_TILE_TOKENS);
    else if (!plan->alone && items < threads && tokens >= 2 * MOST_TILE_TOKENS)
        plan->block_tokens = (int)divide_up(tokens, 2);
    plan->block_count = (int)divide_up(tokens, plan->block_tokens);
    plan->item_count = batches * plan->block_count * plan->unit_count;
}

// Tiles read f32 and u8 in place, the second in whole words, whose extra bytes meet the zeros that pad dense weights.
// Inputs that are to be rounded to BF16 are read past their ends.
static int64_t in_place_end(const Plan *plan, const Gemm *gemm, const Descriptor *a) {
    if (plan->a_type == INLAY_U8 && plan->depth % 4 && !gemm->compressed.codec.expand)
        return (int64_t)descriptor_bytes(a) - a->offset - round_up(plan->depth, 4) + 1;
    const bool as_floats = plan->a_type == INLAY_F32 && plan->b_type != INLAY_BF16 && !gemm->format;
    return as_floats || (plan->a_type == INLAY_U8 && plan->depth % 4 == 0) ? INT64_MAX : 0;
}

static size_t staged_bytes(const Plan *plan) {
    if (format_is_quantised(plan->matrix.format))
        return plan->depth / QUANTISED_GROUP * sizeof(Group);
    return plan->in_place_end == INT64_MAX ? 0 : plan->depth * (plan->matrix.bytes ? 1 : sizeof(float));
}

static size_t reserve(Plan *plan, size_t bytes) {
    const size_t start = plan->scratch_bytes;
    plan->scratch_bytes += round_up((int64_t)bytes, ALIGNMENT) + ALIGNMENT;
    return start;
}

static void lay_out_scratch(Plan *plan, const Gemm *gemm) {
    const size_t staged = staged_bytes(plan);
    plan->staged_stride = staged ? round_up((int64_t)staged, ALIGNMENT) | ALIGNMENT : 0;
    reserve(plan, PRODUCT_SCRATCH_BYTES + MAX_PRODUCT_SUMS * sizeof(float));
    plan->staged_at = reserve(plan, smaller(plan->sizes.row, MAX_PRODUCT_TOKENS) * plan->staged_stride);
    if (gemm->format)
        plan->floats_at = reserve(plan, plan->depth * sizeof(float));
    if (gemm->compressed.codec.expand) {
        plan->expanded_at = reserve(plan, ROW_UNIT * plan->matrix.row_bytes);
        plan->tile_at = reserve(plan, compressed_tile_bytes(&gemm->compressed.header));
        plan->band_at = reserve(plan, ROW_UNIT * (plan->matrix.row_bytes + sizeof(float)));
    }
}

void ISA(plan_gemm)(const Call *call, Plan *plan) {
    const Gemm *gemm = &call->node->gemm;
    const Descriptor *a = call_input(call, GEMM_A), *c = &call->node->tensor;
    const Descriptor *bias = call_input(call, GEMM_BIAS), *token_scales = call_input(call, GEMM_TOKEN_SCALES);
    *plan = (Plan){.sizes = matrices_of(c->sizes, c->rank, gemm_result_axes(gemm, c->rank), 1),
                   .a = matrix_steps(a, gemm_a_axes(gemm, a->rank)),
                   .c = matrix_steps(c, gemm_result_axes(gemm, c->rank)),
                   .token_scales = token_scales ? token_scale_steps(gemm, token_scales) : (Matrices){0},
                   .a_type = a->type,
                   .bias_type = bias ? bias->type : INLAY_NO_TYPE,
                   .depth = (int)a->sizes[gemm_a_axes(gemm, a->rank).column]};
    find_weights(call, plan);
    fold_batches(plan);
    ISA(share_gemm)(plan, pool_thread_count(call->pool));
    plan->thin = type_is_float(plan->b_type) && plan->matrix.rows <= LANES / 4 && plan->depth >= 4 * LANES &&
                 plan->depth * sizeof(float) < PRODUCT_SCRATCH_BYTES / 2;
    plan->in_place_end = plan->thin ? INT64_MAX : in_place_end(plan, gemm, a);
    lay_out_scratch(plan, gemm);
}
