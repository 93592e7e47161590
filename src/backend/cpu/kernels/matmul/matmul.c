// The matmul op: shares pieces out among the threads.
#include "backend/cpu/kernels/matmul/projection.h"

typedef struct {
    _Alignas(ALIGNMENT) Part parts[MAX_PROJECTIONS];
} Prepared;

// An item is a unit of output columns for a block of tokens.
typedef struct {
    const Call *call;
    const void *inputs[MAX_STEP_TOKENS];
    int block_tokens, unit_rows, unit_count;
} Job;

static size_t prepared_bytes(const Call *call) {
    size_t bytes = sizeof(Prepared);
    for (int i = 0; i < call->node->matmul.count; i++)
        bytes += ISA(part_bytes)(call, &call->node->matmul.projections[i]);
    return bytes;
}

static size_t scratch_bytes(const Call *call) {
    int64_t bytes = 0;
    for (int i = 0; i < call->node->matmul.count; i++)
        bytes =
            larger(bytes, (int64_t)ISA(part_scratch_bytes)(call, &call->node->matmul.projections[i], sizeof(Scratch)));
    return bytes;
}

static void prepare(const Call *call) {
    Prepared *prepared = call->prepared;
    uint8_t *memory = (uint8_t *)(prepared + 1);
    for (int i = 0; i < call->node->matmul.count; i++) {
        const Projection *projection = &call->node->matmul.projections[i];
        prepared->parts[i] = ISA(prepare_part)(call, projection, memory);
        memory += ISA(part_bytes)(call, projection);
    }
}

static int unit_count(const Job *job, const Part *part) {
    return (int)divide_up(part->matrix.rows, job->unit_rows);
}

// As much as can be done at once of items [first, end).
static Piece next_piece(const Job *job, int first, int end) {
    const Prepared *prepared = job->call->prepared;
    const Matmul *matmul = &job->call->node->matmul;
    Piece piece = {prepared->parts, .first_token = first / job->unit_count * job->block_tokens,
                   .activation = matmul->activation, .gated = matmul->gated, .residual = job->call->inputs[1]};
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
        ISA(compute_piece)(job->call, &piece, job->inputs + piece.first_token, scratch);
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
