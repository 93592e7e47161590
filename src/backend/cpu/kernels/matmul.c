// The matmul op: shares products out among the threads, and finishes their sums while they are in cache.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"
#include "backend/cpu/kernels/packed.h"

enum { TOKENS_AHEAD = 2 };

typedef struct {
    Packed matrix;
    float *bias; // NULL for none.
} Part;

typedef struct {
    _Alignas(ALIGNMENT) Part parts[MAX_PROJECTIONS];
} Prepared;

typedef struct {
    float sums[2][MAX_PRODUCT_SUMS];
    uint8_t product[PRODUCT_SCRATCH_BYTES];
} Scratch;

// An item is a unit of output columns for a block of tokens.
typedef struct {
    const Call *call;
    const void *inputs[MAX_STEP_TOKENS];
    int block_tokens, unit_rows, unit_count;
} Job;

static size_t bias_bytes(const Projection *projection) {
    return projection->bias ? round_up(projection->weight->rows, ROW_UNIT) * sizeof(float) : 0;
}

static size_t prepared_bytes(const Node *node) {
    size_t bytes = sizeof(Prepared);
    for (const Projection *p = node->matmul.projections; p < node->matmul.projections + node->matmul.count; p++) {
        Packed matrix = ISA(packed_shape)(p->weight);
        bytes += packed_bytes(&matrix) + bias_bytes(p);
    }
    return bytes;
}

static size_t scratch_bytes(const Call *call) {
    int64_t bytes = sizeof(Scratch);
    for (int i = 0; i < call->node->matmul.count; i++)
        bytes = larger(bytes, (int64_t)ISA(pack_scratch_bytes)(call->node->matmul.projections[i].weight));
    return bytes;
}

static void prepare(const Call *call) {
    Prepared *prepared = call->prepared;
    uint8_t *memory = (uint8_t *)(prepared + 1);
    for (int i = 0; i < call->node->matmul.count; i++) {
        const Projection *projection = &call->node->matmul.projections[i];
        Part *part = &prepared->parts[i];
        *part = (Part){ISA(packed_shape)(projection->weight), projection->bias ? (void *)memory : NULL};
        if (projection->bias)
            weight_row_to_floats(projection->bias, 0, part->bias);
        part->matrix.data = memory + bias_bytes(projection);
        ISA(pack)(projection->weight, &part->matrix, call->pool, call->scratch);
        memory = part->matrix.data + packed_bytes(&part->matrix);
    }
}

// Rows of one part, for a block of tokens.
typedef struct {
    const Part *part;
    int first_row, row_count;
    int first_token, token_count;
    int column; // Of the result, for the first row.
} Piece;

INLINE Floats biased(const float *sums, const Part *part, int first_row, int i) {
    return part->bias ? load(sums + i) + load(part->bias + first_row + i) : load(sums + i);
}

// A piece touches a short stretch of many rows, which the processor does not see coming.
static void prefetch_token(const Call *call, int token, int column, int count) {
    size_t size = call->node->quantised ? sizeof(Group) / QUANTISED_GROUP : sizeof(float);
    prefetch_bytes((uint8_t *)view_row(call->output, token) + column * size, count * size);
    if (call->node->inputs[1])
        prefetch_bytes((float *)view_row(call->inputs[1], token) + column, count * sizeof(float));
}

static void finish(const Call *call, Piece piece, Scratch *scratch) {
    const Activation activation = call->node->matmul.activation;
    const bool gated = call->node->matmul.gated, quantised = call->node->quantised;
    int count = (int)smaller(piece.row_count, piece.part->matrix.rows - piece.first_row);
    for (int t = 0, token = piece.first_token; t < piece.token_count; t++, token++) {
        float *sums = scratch->sums[0] + t * piece.row_count, *gated_sums = scratch->sums[1] + t * piece.row_count;
        float *out = quantised ? sums : (float *)view_row(call->output, token) + piece.column;
        const float *residual = call->node->inputs[1] ? (float *)view_row(call->inputs[1], token) + piece.column : NULL;
        if (t + TOKENS_AHEAD < piece.token_count)
            prefetch_token(call, token + TOKENS_AHEAD, piece.column, count);
        for (int i = 0; i < count; i += LANES) {
            Floats value = activate(activation, biased(sums, piece.part, piece.first_row, i));
            if (gated)
                value *= biased(gated_sums, piece.part + 1, piece.first_row, i);
            store_some(out + i, residual ? value + load(residual + i) : value, count - i);
        }
        if (quantised)
            write_result(call, token, piece.column, sums, count);
    }
}

static int unit_count(const Job *job, const Part *part) {
    return (int)divide_up(part->matrix.rows, job->unit_rows);
}

// As much as can be done at once of items [first, end).
static Piece next_piece(const Job *job, int first, int end) {
    const Prepared *prepared = job->call->prepared;
    Piece piece = {prepared->parts, .first_token = first / job->unit_count * job->block_tokens};
    piece.token_count = (int)smaller(job->block_tokens, job->call->row_count - piece.first_token);
    int unit = first % job->unit_count;
    for (; unit >= unit_count(job, piece.part); unit -= unit_count(job, piece.part++))
        piece.column += piece.part->matrix.rows;
    piece.first_row = unit * job->unit_rows;
    piece.column += piece.first_row;
    piece.row_count = product_rows(&piece.part->matrix, piece.token_count, piece.first_row, end - first);
    return piece;
}

static void compute(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    Scratch *scratch = view_row(job->call->scratch, worker);
    while (first < end) {
        Piece piece = next_piece(job, first, end);
        for (int i = 0; i <= job->call->node->matmul.gated; i++)
            multiply(&(Product){&piece.part[i].matrix, piece.first_row, piece.row_count,
                                job->inputs + piece.first_token, piece.token_count, scratch->sums[i],
                                scratch->product});
        finish(job->call, piece, scratch);
        first += (int)divide_up(piece.row_count, job->unit_rows);
    }
}

static void run(const Call *call) {
    const Prepared *prepared = call->prepared;
    Job job;
    job.call = call;
    job.block_tokens = even_part(call->row_count, MAX_PRODUCT_TOKENS, 1);
    job.unit_rows = product_row_unit(&prepared->parts[0].matrix, job.block_tokens);
    job.unit_count = 0;
    for (int i = 0; i < (call->node->matmul.gated ? 1 : call->node->matmul.count); i++)
        job.unit_count += unit_count(&job, &prepared->parts[i]);
    for (int row = 0; row < call->row_count; row++)
        job.inputs[row] = view_row(call->inputs[0], row);
    pool_run(call->pool, compute, &job, job.unit_count * (int)divide_up(call->row_count, job.block_tokens));
}

const Kernel ISA(matmul) = {prepared_bytes, prepare, scratch_bytes, .run = run};
