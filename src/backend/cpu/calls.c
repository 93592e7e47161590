#include "backend/cpu/calls.h"

// Less than this is not worth handing to another thread.
enum { COLUMNS_PER_ITEM = 8192 };

_Static_assert(sizeof(Group) == QUANTISED_GROUP_BYTES, "the align pass sizes quantised rows");

size_t call_prepared_bytes(const Kernel *kernel, const Call *call) {
    return kernel->prepared_bytes ? padded(kernel->prepared_bytes(call)) : 0;
}

// A worker's scratch starts with the rows of the tile's values. The kernel's own follows.
static size_t own_scratch_start(const Node *node) {
    return node->tile_bytes ? padded(node->tile_bytes) : 0;
}

size_t call_scratch_bytes(const Kernel *kernel, const Call *call) {
    size_t own = kernel->scratch_bytes   ? padded(kernel->scratch_bytes(call))
                 : call->node->quantised ? padded(call->node->width * sizeof(float))
                                         : 0;
    return own_scratch_start(call->node) + own;
}

typedef struct {
    const InstructionSet *set;
    const Tile *tile;
    int rows_per_item;
} RowJob;

static View view_for_worker(const Node *node, View view, uint8_t *scratch) {
    return node->memory == MEMORY_SCRATCH ? (View){scratch + node->scratch_offset, 0} : view;
}

static void bind_worker(const Call *call, int worker, Call *own) {
    uint8_t *scratch = view_row(call->scratch, worker);
    *own = *call;
    for (int i = 0; call->node->tile_bytes && i < MAX_INPUTS; i++)
        if (call->node->inputs[i])
            own->inputs[i] = view_for_worker(graph_input(call->graph, call->node, i), call->inputs[i], scratch);
    own->output = view_for_worker(call->node, call->output, scratch);
    own->scratch = (View){scratch + own_scratch_start(call->node), 0};
}

static void compute_rows(const void *argument, int first, int end, int worker) {
    const RowJob *job = argument;
    const Tile *tile = job->tile;
    Call calls[MAX_TILE_NODES];
    for (int i = 0; i < tile->count; i++)
        bind_worker(&tile->calls[i], worker, &calls[i]);
    int end_row = (int)smaller((int64_t)end * job->rows_per_item, tile->calls->row_count);
    for (int row = first * job->rows_per_item; row < end_row; row++) {
        for (const Call *call = calls; call < calls + tile->count; call++) {
            const Node *node = call->node;
            float *out = node->quantised ? (float *)call->scratch.data : view_row(call->output, row);
            tile->functions[call - calls](call, row, out);
            if (node->quantised)
                job->set->quantise(out, node->width, view_row(call->output, row));
        }
    }
}

void tile_add(Tile *tile, const InstructionSet *set, const Call *call, RowFunction *function) {
    tile->functions[tile->count] = function;
    tile->calls[tile->count++] = *call;
    if (call->node->joins_next && !call->node->constant)
        return;
    RowJob job = {set, tile, (int)divide_up(COLUMNS_PER_ITEM, call->node->width * tile->count)};
    pool_run(call->pool, compute_rows, &job, (int)divide_up(call->row_count, job.rows_per_item));
    tile->count = 0;
}
