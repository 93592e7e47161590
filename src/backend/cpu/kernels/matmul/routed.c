// The routed matmul: groups the tokens by matrix, and shares out all the matrices' rows in one job.
#include "backend/cpu/kernels/matmul/projection.h"

// Uses of one matrix that are multiplied together. An item is a unit of its rows.
typedef struct {
    const Part *part;
    const Use *uses;
    int count, first_item;
} Batch;

typedef struct {
    _Alignas(ALIGNMENT) Part *parts; // [matrix][stack]
    // Each step fills these anew.
    Batch *batches;
    Use *uses;
} Prepared;

typedef struct {
    const Call *call;
    const Batch *batches; // After the last comes one that holds only the number of items.
    size_t input_bytes, slot_step;
    const Batch *gathered[MAX_THREADS]; // Whose inputs each worker's scratch holds.
} Job;

static int part_count(const Routed *routed) {
    return routed->count * routed_stack_count(routed);
}

// A gate lies just before its partner, so that prefetching runs on from one into the other.
static const Projection *projection_at(const Routed *routed, int index) {
    return &routed->stacks[index % routed_stack_count(routed)][index / routed_stack_count(routed)];
}

// No token chooses a matrix twice.
static size_t most_batches(const Routed *routed) {
    return routed->count * divide_up(MAX_STEP_TOKENS, MAX_PRODUCT_TOKENS) + 1;
}

static size_t tables_bytes(const Routed *routed) {
    size_t bytes = sizeof(Prepared) + part_count(routed) * sizeof(Part) + most_batches(routed) * sizeof(Batch) +
                   sizeof(Use) * MAX_STEP_TOKENS * routed->slots;
    return round_up((int64_t)bytes, ALIGNMENT);
}

static size_t prepared_bytes(const Call *call) {
    size_t bytes = tables_bytes(&call->node->routed);
    for (int i = 0; i < part_count(&call->node->routed); i++)
        bytes += ISA(part_bytes)(call, projection_at(&call->node->routed, i));
    return bytes;
}

static size_t input_bytes(const Routed *routed) {
    const Weight *weight = routed->stacks[0]->weight;
    return format_is_quantised(weight->format) ? weight->columns / QUANTISED_GROUP * sizeof(Group)
                                               : weight->columns * sizeof(float);
}

static size_t scratch_bytes(const Call *call) {
    const Routed *routed = &call->node->routed;
    const size_t own = sizeof(Scratch) + MAX_PRODUCT_TOKENS * (input_bytes(routed) | ALIGNMENT);
    int64_t bytes = 0;
    for (int i = 0; i < part_count(routed); i++)
        bytes = larger(bytes, (int64_t)ISA(part_scratch_bytes)(call, projection_at(routed, i), own));
    return bytes;
}

static void prepare(const Call *call) {
    const Routed *routed = &call->node->routed;
    Prepared *prepared = call->prepared;
    prepared->parts = (void *)(prepared + 1);
    prepared->batches = (void *)(prepared->parts + part_count(routed));
    prepared->uses = (void *)(prepared->batches + most_batches(routed));
    uint8_t *memory = (uint8_t *)prepared + tables_bytes(routed);
    for (int i = 0; i < part_count(routed); i++) {
        prepared->parts[i] = ISA(prepare_part)(call, projection_at(routed, i), memory);
        memory += ISA(part_bytes)(call, projection_at(routed, i));
    }
}

static int matrix_of(const Call *call, int row, int slot) {
    return call->node->inputs[1] ? (int)((const float *)view_row(call->inputs[1], row))[slot] : slot;
}

// A counting sort. Each matrix's uses end where `ends` says.
static void sort_uses(const Call *call, Use *uses, int *ends) {
    const Routed *routed = &call->node->routed;
    memset(ends, 0, (routed->count + 1) * sizeof *ends);
    for (int row = 0; row < call->row_count; row++)
        for (int slot = 0; slot < routed->slots; slot++)
            ends[matrix_of(call, row, slot) + 1]++;
    for (int matrix = 1; matrix < routed->count; matrix++)
        ends[matrix] += ends[matrix - 1];
    for (int row = 0; row < call->row_count; row++)
        for (int slot = 0; slot < routed->slots; slot++)
            uses[ends[matrix_of(call, row, slot)]++] = (Use){row, slot};
}

static int make_batches(const Call *call, const Prepared *prepared) {
    const Routed *routed = &call->node->routed;
    int ends[MAX_EXPERTS + 1], count = 0, items = 0;
    sort_uses(call, prepared->uses, ends);
    for (int matrix = 0, first = 0; matrix < routed->count; matrix++) {
        const Part *part = prepared->parts + matrix * routed_stack_count(routed);
        while (first < ends[matrix]) {
            int size = even_part(ends[matrix] - first, MAX_PRODUCT_TOKENS, 1);
            prepared->batches[count++] = (Batch){part, prepared->uses + first, size, items};
            items += (int)divide_up(part->matrix.rows, product_row_unit(&part->matrix, size));
            first += size;
        }
    }
    prepared->batches[count] = (Batch){.first_item = items};
    return count;
}

// Tiles prefetch inputs that are evenly spaced, so a batch of several tiles has its inputs copied together, an odd
// number of cache lines apart.
static void find_inputs(Job *job, const Batch *batch, int worker, const void **inputs) {
    uint8_t *copies = (uint8_t *)view_row(job->call->scratch, worker) + sizeof(Scratch);
    bool gathers = product_expands(&batch->part->matrix, batch->count);
    for (int t = 0; t < batch->count; t++) {
        Use use = batch->uses[t];
        const uint8_t *input = (uint8_t *)view_row(job->call->inputs[0], use.row) + use.slot * job->slot_step;
        uint8_t *copy = copies + t * (job->input_bytes | ALIGNMENT);
        if (gathers && job->gathered[worker] != batch)
            memcpy(copy, input, job->input_bytes);
        inputs[t] = gathers ? copy : input;
    }
    if (gathers)
        job->gathered[worker] = batch;
}

static void compute_units(Job *job, const Batch *batch, int first, int end, int worker) {
    const Routed *routed = &job->call->node->routed;
    const Packed *matrix = &batch->part->matrix;
    const int unit = product_row_unit(matrix, batch->count);
    const void *inputs[MAX_PRODUCT_TOKENS];
    Scratch *scratch = view_row(job->call->scratch, worker);
    find_inputs(job, batch, worker, inputs);
    Piece piece = {batch->part,
                   .token_count = batch->count,
                   .uses = batch->uses,
                   .activation = routed->activation,
                   .gated = routed->stacks[1] != NULL,
                   .clamp = routed->clamp};
    while (first < end) {
        piece.column = piece.first_row = first * unit;
        piece.row_count = product_rows(matrix, batch->count, piece.first_row, end - first);
        ISA(compute_piece)(job->call, &piece, inputs, scratch);
        first += (int)divide_up(piece.row_count, unit);
    }
}

static void compute(const void *argument, int first, int end, int worker) {
    Job *job = (Job *)argument;
    for (const Batch *batch = job->batches; batch->first_item < end; batch++)
        if (batch[1].first_item > first)
            compute_units(job, batch, (int)larger(first - batch->first_item, 0),
                          (int)smaller(end, batch[1].first_item) - batch->first_item, worker);
}

static void run(const Call *call) {
    const Prepared *prepared = call->prepared;
    bool shared = graph_input(call->graph, call->node, 0)->width == prepared->parts->matrix.columns;
    int batch_count = make_batches(call, prepared);
    Job job;
    job.call = call;
    job.batches = prepared->batches;
    job.input_bytes = input_bytes(&call->node->routed);
    job.slot_step = shared ? 0 : job.input_bytes;
    for (int worker = 0; worker < pool_thread_count(call->pool); worker++)
        job.gathered[worker] = NULL;
    pool_run(call->pool, compute, &job, prepared->batches[batch_count].first_item);
}

const Kernel ISA(routed) = {prepared_bytes, prepare, scratch_bytes, .run = run};
