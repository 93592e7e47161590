// The tensor matmul. Reorders bring dense weights into the models' bands, so it only has to feed the models' products.
#include "backend/cpu/kernels/tensors/gemm.h"
#include "backend/cpu/kernels/tensors/ending.h"
#include "base/shares.h"
#include "tensor/half.h"

typedef struct {
    const Call *call;
    int *staged; // For each worker, the block of tokens that its scratch holds.
} Job;

// The axes in their order, but with `second_last` and `last` at the end.
static void order_axes(int rank, int second_last, int last, char order[MAX_RANK + 1]) {
    for (int axis = 0; axis < rank; axis++)
        if (axis != second_last && axis != last)
            *order++ = (char)('a' + axis);
    memcpy(order, (char[]){(char)('a' + second_last), (char)('a' + last), '\0'}, 3);
}

static bool runs_along(const Descriptor *tensor, int axis) {
    return descriptor_is_strided(tensor) && (tensor->strides[axis] == 1 || tensor->sizes[axis] <= 1);
}

static void choose_weights(const Gemm *gemm, Descriptor *b, bool compensated) {
    const MatrixAxes axes = gemm_b_axes(gemm, b->rank);
    char order[MAX_RANK + 1];
    order_axes(b->rank, axes.column, axes.row, order);
    order[b->rank - 2] += 'A' - 'a';
    *b = ISA(band_layout)(b, order, axes.column);
    if (compensated && descriptor_count(b))
        b->compensated_axes = ((1u << b->rank) - 1) & ~(1u << axes.row);
}

static void choose_layouts(const Graph *graph, const Node *node, Layouts *layouts) {
    (void)graph;
    const Gemm *gemm = &node->gemm;
    Descriptor *a = &layouts->inputs[GEMM_A];
    const MatrixAxes axes = gemm_a_axes(gemm, a->rank);
    if (!runs_along(a, axes.column)) {
        char order[MAX_RANK + 1];
        order_axes(a->rank, axes.row, axes.column, order);
        *a = descriptor_with_tag(a, order);
    }
    if (!gemm->format && !gemm->compressed.codec.expand)
        choose_weights(gemm, &layouts->inputs[GEMM_B], a->type == INLAY_S8);
    for (int input = GEMM_BIAS; input <= GEMM_BLOCKS; input++)
        if (node->inputs[input] && (input != GEMM_INTO || !descriptor_is_strided(&layouts->inputs[input])))
            layouts->inputs[input].layout = INLAY_LAYOUT_ANY;
    if (!runs_along(&layouts->output, layouts->output.rank - 1))
        layouts->output.layout = INLAY_LAYOUT_ANY;
}

static size_t prepared_bytes(const Call *call) {
    if (!call->node->gemm.format)
        return sizeof(Plan);
    Plan plan;
    ISA(plan_gemm)(call, &plan);
    return sizeof plan + packed_bytes(&plan.matrix);
}

static size_t scratch_bytes(const Call *call) {
    Plan plan;
    ISA(plan_gemm)(call, &plan);
    return plan.scratch_bytes;
}

static void prepare(const Call *call) {
    Plan *plan = call->prepared;
    ISA(plan_gemm)(call, plan);
    if (!call->node->gemm.format)
        return;
    const Weight weight = {"b", plan->matrix.format, plan->matrix.rows, plan->depth,
                           .data = call->inputs[GEMM_BLOCKS].data};
    plan->matrix.data = (uint8_t *)(plan + 1);
    ISA(pack)(&weight, &plan->matrix, call->pool, call->scratch);
}

INLINE void widen_row(Type type, const uint8_t *from, int count, float *to) {
    for (int i = 0; i < count; i += LANES)
        store(to + i, load_as_floats(type, from + (size_t)i * type_bytes(type), count - i));
}

// An s8 becomes the u8 that is 128 more, which the weights' compensation takes back.
static void stage_row(const Plan *plan, const uint8_t *from, uint8_t *to, uint8_t *scratch) {
    const int depth = plan->depth;
    if (plan->matrix.bytes) {
        const uint32_t flip = plan->a_type == INLAY_S8 ? 0x80808080 : 0;
        for (int i = 0; i < depth; i += sizeof(Words))
            store_words(to + i, load_bytes(from + i, depth - i) ^ flip);
        for (int i = depth; i % 4; i++)
            to[i] = 0;
        return;
    }
    float *floats = (void *)(plan->floats_at ? scratch + plan->floats_at : to);
    if (plan->a_type == INLAY_BF16)
        widen_row(INLAY_BF16, from, depth, floats);
    else
        widen_row(plan->a_type, from, depth, floats);
    if (plan->floats_at)
        ISA(quantise)(floats, depth, (void *)to);
}

static int32_t compensation_of(const uint8_t *weights, int count) {
    Words sums = {0};
    for (int i = 0; i < count; i += sizeof(Words))
        sums = add_byte_products(sums, 0x80808080 + (Words){0}, load_bytes(weights + i, count - i));
    uint32_t sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum -= sums[lane];
    return (int32_t)sum;
}

// Expands and packs one unit of compressed rows, as a matrix of their own. Returns their compensation.
static const uint8_t *expand_unit(const Call *call, Packed *matrix, int first_row, uint8_t *scratch) {
    const Plan *plan = call->prepared;
    const size_t row_bytes = (size_t)plan->depth * type_bytes(plan->b_type);
    uint8_t *expanded = scratch + plan->expanded_at;
    int32_t *compensation = (void *)(scratch + plan->band_at);
    matrix->rows = (int)smaller(ROW_UNIT, matrix->rows - first_row);
    matrix->data = (uint8_t *)(compensation + ROW_UNIT);
    compressed_read(&call->node->gemm.compressed, call->inputs[GEMM_B].data, first_row, first_row + matrix->rows,
                    scratch + plan->tile_at, expanded);
    for (int row = 0; row < ROW_UNIT; row += LANES) {
        const uint8_t *stored[LANES];
        for (int lane = 0; lane < LANES; lane++)
            stored[lane] = expanded + smaller(row + lane, matrix->rows - 1) * row_bytes;
        ISA(pack_float_strip)(matrix, stored, row);
    }
    for (int row = 0; plan->a_type == INLAY_S8 && row < matrix->rows; row++)
        compensation[row] = compensation_of(expanded + row * row_bytes, plan->depth);
    return plan->a_type == INLAY_S8 ? (uint8_t *)compensation : NULL;
}

static const uint8_t *input_at(const Call *call, int input, int64_t offset) {
    return call->inputs[input].data ? call->inputs[input].data + offset : NULL;
}

static Ending ending_of(const Call *call, int batch, int token, int row) {
    const Plan *plan = call->prepared;
    const Matrices *sizes = &plan->sizes;
    const int64_t result = batch_offset(sizes, &plan->c, batch) + token * plan->c.row + row * plan->c.column;
    const int64_t scale = batch_offset(sizes, &plan->token_scales, batch) + token * plan->token_scales.row;
    const int64_t compensation = 4 * (batch_offset(sizes, &plan->compensation, batch) + row);
    const Gemm *gemm = &call->node->gemm;
    Ending ending = {gemm->type,
                     plan->bias_type,
                     .integers = plan->matrix.bytes,
                     .accumulates = call->node->inputs[GEMM_INTO] != NO_VALUE,
                     .compensation = plan->compensation_at
                                         ? input_at(call, GEMM_B, (int64_t)plan->compensation_at + compensation)
                                         : NULL,
                     .bias = input_at(call, GEMM_BIAS, (int64_t)row * type_bytes(plan->bias_type)),
                     .scales = (const void *)input_at(call, GEMM_SCALES, 4 * (int64_t)row),
                     .token_scales = (const void *)input_at(call, GEMM_TOKEN_SCALES, 4 * scale),
                     .result = call->output.data + result * type_bytes(gemm->type),
                     .token_bytes = plan->c.row * type_bytes(gemm->type),
                     .row_step = plan->c.column,
                     .token_scale_step = plan->token_scales.row};
    ending_activate(&ending, (Activation)gemm->activation, 0);
    return ending;
}

// `weights` are zero from `depth` to a whole vector. Two sums hide the addition's latency.
INLINE float dot_as(Type type, const uint8_t *input, const float *weights, int depth) {
    Floats sum = splat(0), other = splat(0);
    for (int k = 0; k < depth; k += LANES) {
        const Floats next = other;
        other =
            multiply_add(load_as_floats(type, input + (size_t)k * type_bytes(type), depth - k), load(weights + k), sum);
        sum = next;
    }
    return sum_lanes(sum + other)[0];
}

static float band_weight(Type type, const void *band, size_t row, size_t column) {
    if (type == INLAY_BF16)
        return bf16_to_float(((const uint16_t *)band)[(column / 2 * FLOAT_ROWS + row) * 2 + column % 2]);
    const size_t at = column * FLOAT_ROWS + row;
    return type == INLAY_F16 ? f16_to_float(((const uint16_t *)band)[at]) : ((const float *)band)[at];
}

// A lane for each of so few rows would waste most of the vector, so the lanes take columns instead.
static void multiply_thin(const Plan *plan, const Product *product) {
    const int depth = plan->depth;
    float *weights = product->scratch;
    store(weights + depth, splat(0));
    for (int row = 0; row < product->matrix->rows; row++) {
        for (int k = 0; k < depth; k++)
            weights[k] = band_weight(plan->b_type, product->matrix->data, row, k);
        for (int t = 0; t < product->token_count; t++) {
            const void *input = product->inputs[t];
            product->sums[t * product->row_count + row] =
                plan->a_type == INLAY_F32    ? dot_as(INLAY_F32, input, weights, depth)
                : plan->a_type == INLAY_BF16 ? dot_as(INLAY_BF16, input, weights, depth)
                                             : dot_as(INLAY_F16, input, weights, depth);
        }
    }
}

static void multiply_piece(const Call *call, Product product, int batch, int token, uint8_t *scratch) {
    const Plan *plan = call->prepared;
    Packed matrix = plan->matrix;
    Ending ending = ending_of(call, batch, token, product.first_row);
    product.matrix = &matrix;
    if (plan->band_at) {
        ending.compensation = expand_unit(call, &matrix, product.first_row, scratch);
        product.first_row = 0;
    } else if (!matrix.data && plan->depth) {
        matrix.data =
            call->inputs[GEMM_B].data + batch_offset(&plan->sizes, &plan->b, batch) * type_bytes(plan->b_type);
    }
    if (plan->depth && !plan->thin && !format_is_quantised(matrix.format)) {
        product.ending = &ending;
        ISA(multiply_floats)(&product);
        return;
    }
    if (!plan->depth)
        memset(product.sums, 0, sizeof(float) * product.token_count * product.row_count);
    else if (plan->thin)
        multiply_thin(plan, &product);
    else
        ISA(multiply_codes)(&product);
    const int rows = (int)smaller(product.row_count, matrix.rows - product.first_row);
    ISA(end_sums)(&ending, &(Sums){product.sums, product.row_count, 0, product.token_count, 0, rows, NULL});
}

static void compute(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    const Call *call = job->call;
    const Plan *plan = call->prepared;
    const int64_t size = type_bytes(plan->a_type);
    uint8_t *scratch = view_row(call->scratch, worker);
    const void *inputs[MAX_PRODUCT_TOKENS];
    while (first < end) {
        const int block = first / plan->unit_count, unit = first % plan->unit_count;
        const int batch = block / plan->block_count, part = block % plan->block_count;
        const int token = (int)(plan->sizes.row * part / plan->block_count);
        const int count = (int)(plan->sizes.row * (part + 1) / plan->block_count) - token;
        int64_t at = (batch_offset(&plan->sizes, &plan->a, batch) + token * plan->a.row) * size;
        for (int t = 0; t < count; t++, at += plan->a.row * size) {
            uint8_t *staged = scratch + plan->staged_at + t * plan->staged_stride;
            const bool in_place = at < plan->in_place_end;
            inputs[t] = in_place ? input_at(call, GEMM_A, at) : staged;
            if (!in_place && plan->depth && job->staged[worker] != block)
                stage_row(plan, call->inputs[GEMM_A].data + at, staged, scratch);
        }
        if (plan->staged_stride)
            job->staged[worker] = block;
        const int units = plan->band_at ? 1 : (int)smaller(end - first, plan->unit_count - unit);
        const int first_row = unit * plan->unit_rows;
        const int rows = product_rows(&plan->matrix, plan->block_tokens, first_row, units);
        multiply_piece(call,
                       (Product){NULL, first_row, rows, inputs, count, (void *)(scratch + PRODUCT_SCRATCH_BYTES),
                                 scratch, .first_block = call->node->gemm.shuffle_k ? worker : 0,
                                 .cached = plan->cached},
                       batch, token, scratch);
        first += (int)divide_up(rows, plan->unit_rows);
    }
}

static void run_as_planned(const Call *call) {
    const Plan *plan = call->prepared;
    int staged[MAX_THREADS];
    const Job job = {call, staged};
    staged[0] = -1;
    if (plan->alone) {
        compute(&job, 0, plan->item_count, 0);
        return;
    }
    memset(staged, -1, pool_thread_count(call->pool) * sizeof *staged);
    (plan->in_shares ? pool_run_shares : pool_run)(call->pool, compute, &job, plan->item_count);
}

// A caller that finds the pool busy has fewer threads, whether it compiles or runs.
static void run(const Call *call) {
    if (((const Plan *)call->prepared)->threads == pool_thread_count(call->pool)) {
        run_as_planned(call);
        return;
    }
    Plan plan = *(const Plan *)call->prepared;
    Call replanned = *call;
    ISA(share_gemm)(&plan, pool_thread_count(call->pool));
    replanned.prepared = &plan;
    run_as_planned(&replanned);
}

const Kernel ISA(gemm) = {prepared_bytes,           prepare, scratch_bytes, run, .choose = choose_layouts,
                          .packs = 1 << GEMM_BLOCKS};
