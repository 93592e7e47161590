// Runs a graph of tensors. Nothing here changes once it is open: each run has its own values and scratch.
#include <stdlib.h>

#include "backend/cpu/calls.h"
#include "backend/cpu/shared_pool.h"
#include "backend/cpu/workspace.h"
#include "base/processor.h"
#include "graph/memory_plan.h"
#include "graph/passes/passes.h"

// Where a value's buffer is.
typedef struct {
    enum { HOME_NONE, HOME_CONSTANT, HOME_WORKSPACE, HOME_ARGUMENT } kind;
    size_t where;  // An offset in the workspace, or an argument's number.
    uint8_t *data; // Of a constant.
    size_t start;  // From the buffer to the first element.
    bool kept;     // A constant that runs read, rather than only `prepare`.
    size_t prepared_size;
    void *prepared;
} Home;

typedef struct {
    Backend backend;
    const InstructionSet *set;
    SharedPool *pool;
    Arena arena;
    Graph graph;
    size_t values_size, scratch_size;
    Home *homes; // By Value.
} Cpu;

static const Kernel *kernel_of(const Cpu *cpu, const Node *node) {
    return cpu->set->ops[node->op];
}

static uint8_t *locate(const Home *home, uint8_t *values, const inlay_buffer *buffers) {
    uint8_t *buffer = home->kind == HOME_CONSTANT              ? home->data
                      : home->kind == HOME_WORKSPACE && values ? values + home->where
                      : home->kind == HOME_ARGUMENT && buffers ? buffers[home->where].data
                                                               : NULL;
    return buffer ? buffer + home->start : NULL;
}

// Without `values` and `buffers`, only constants have data.
static void make_call(const Cpu *cpu, Value value, uint8_t *values, const inlay_buffer *buffers, Call *call) {
    const Node *node = graph_node(&cpu->graph, value);
    call->graph = &cpu->graph;
    call->node = node;
    call->prepared = cpu->homes[value].prepared;
    for (int i = 0; i < MAX_INPUTS; i++)
        call->inputs[i] = (View){node->inputs[i] ? locate(&cpu->homes[node->inputs[i]], values, buffers) : NULL, 0};
    call->output = (View){locate(&cpu->homes[value], values, buffers), 0};
    call->step = NULL;
    call->places = NULL;
    call->row_count = 0;
}

static bool computes(const Cpu *cpu, const Node *node) {
    return (kernel_of(cpu, node)->run || kernel_of(cpu, node)->row) && descriptor_count(&node->tensor) > 0;
}

static void run_call(const Cpu *cpu, Call *call, Tile *tile) {
    const Kernel *kernel = kernel_of(cpu, call->node);
    if (kernel->run) {
        kernel->run(call);
        return;
    }
    call->row_count = (int)divide_up(descriptor_count(&call->node->tensor), call->node->width);
    tile_add(tile, cpu->set, call, cpu->set->ops[call->node->op]->row);
}

static void find_homes(Cpu *cpu, size_t *sizes) {
    for (Value value = graph_size(&cpu->graph); value >= 1; value--) {
        const Node *node = graph_node(&cpu->graph, value);
        Home *home = &cpu->homes[value];
        if (node->op == OP_ARGUMENT || node->op == OP_RESULT) {
            Home *bound = node->op == OP_RESULT ? &cpu->homes[node->inputs[0]] : home;
            bound->kind = HOME_ARGUMENT;
            bound->where = node->argument;
        } else if (node->constant) {
            home->kind = HOME_CONSTANT;
        } else if ((sizes[value] = value_bytes(node, NULL))) {
            home->kind = HOME_WORKSPACE;
        }
        home->start = node->tensor.offset * type_bytes(node->tensor.type);
        for (int i = 0; i < MAX_INPUTS; i++)
            cpu->homes[node->inputs[i]].kept |=
                node->constant ? node->op == OP_VIEW && home->kept : !(kernel_of(cpu, node)->packs >> i & 1);
    }
}

static bool plan(Cpu *cpu, size_t *sizes, size_t *offsets, Error *error) {
    find_homes(cpu, sizes);
    if (!plan_memory(&cpu->graph, sizes, offsets, &cpu->values_size, error))
        return false;
    for (Value value = 1; value <= graph_size(&cpu->graph); value++) {
        const Node *node = graph_node(&cpu->graph, value);
        Home *home = &cpu->homes[value];
        if (sizes[value])
            home->where = offsets[value];
        if (node_shared_input(node)) {
            home->kind = cpu->homes[node_shared_input(node)].kind;
            home->where = cpu->homes[node_shared_input(node)].where;
        }
    }
    return true;
}

static bool owns_data(const Node *node, const Home *home) {
    return node->constant && node->op != OP_VIEW && (node->op != OP_DATA || home->kept);
}

static size_t data_size(const Node *node) {
    return padded(descriptor_bytes(&node->tensor));
}

static bool place_constant(Cpu *cpu, const Node *node, Home *home, Error *error) {
    if (!owns_data(node, home)) {
        home->data = node->op == OP_DATA ? (uint8_t *)node->data : cpu->homes[node->inputs[0]].data;
        return true;
    }
    if (!(home->data = block_allocate(data_size(node))))
        return fail_memory(error);
    if (node->op == OP_DATA && descriptor_bytes(&node->tensor))
        memcpy(home->data, node->data, descriptor_bytes(&node->tensor));
    return true;
}

// Packs what the node keeps, and computes it now if it is a constant.
static bool prepare_node(Cpu *cpu, Value value, Pool *pool, Error *error) {
    const Node *node = graph_node(&cpu->graph, value);
    const Kernel *kernel = kernel_of(cpu, node);
    Home *home = &cpu->homes[value];
    if (node->constant && !place_constant(cpu, node, home, error))
        return false;
    if (!computes(cpu, node))
        return true;
    Call call;
    make_call(cpu, value, NULL, NULL, &call);
    call.pool = shared_pool_threads(cpu->pool);
    home->prepared_size = call_prepared_bytes(kernel, &call);
    if (home->prepared_size && !(call.prepared = home->prepared = block_allocate(home->prepared_size)))
        return fail_memory(error);
    size_t scratch = call_scratch_bytes(kernel, &call);
    cpu->scratch_size = larger((int64_t)cpu->scratch_size, (int64_t)scratch);
    call.pool = pool;
    call.scratch = (View){workspace(scratch * cpu->backend.thread_count, error), scratch};
    if (call.scratch.data && kernel->prepare)
        kernel->prepare(&call);
    if (call.scratch.data && node->constant)
        run_call(cpu, &call, &(Tile){0});
    return call.scratch.data != NULL;
}

static void release(Cpu *cpu, bool everything) {
    for (Value value = 1; cpu->homes && value <= graph_size(&cpu->graph); value++) {
        const Node *node = graph_node(&cpu->graph, value);
        Home *home = &cpu->homes[value];
        if (everything || !home->kept) {
            if (home->data && owns_data(node, home))
                block_free(home->data, data_size(node));
            home->data = NULL;
        }
        if (home->prepared && (everything || node->constant)) {
            block_free(home->prepared, home->prepared_size);
            home->prepared = NULL;
        }
    }
}

static bool prepare(Cpu *cpu, const Graph *graph, Error *error) {
    if (!passes_run(graph, &cpu->graph, &cpu->arena, error))
        return false;
    size_t count = graph_size(&cpu->graph) + 1;
    cpu->homes = calloc(count, sizeof(Home) + 2 * sizeof(size_t));
    if (!cpu->homes)
        return fail_memory(error);
    size_t *sizes = (size_t *)(cpu->homes + count);
    bool done = plan(cpu, sizes, sizes + count, error);
    Pool *pool = shared_pool_take(cpu->pool);
    for (Value value = 1; done && value <= graph_size(&cpu->graph); value++)
        done = prepare_node(cpu, value, pool, error);
    shared_pool_give_back(cpu->pool, pool);
    release(cpu, false);
    return done;
}

static bool run(const Backend *backend, const inlay_buffer *buffers, Error *error) {
    const Cpu *cpu = (const Cpu *)backend;
    uint8_t *values = workspace(cpu->values_size + cpu->scratch_size * backend->thread_count, error);
    if (!values)
        return false;
    Call call;
    Tile tile;
    tile.count = 0;
    call.pool = shared_pool_take(cpu->pool);
    call.scratch = (View){values + cpu->values_size, cpu->scratch_size};
    uint64_t mode = float_mode_enter();
    for (Value value = 1, last = graph_size(&cpu->graph); value <= last; value++) {
        const Node *node = graph_node(&cpu->graph, value);
        if (node->constant || !computes(cpu, node))
            continue;
        make_call(cpu, value, values, buffers, &call);
        run_call(cpu, &call, &tile);
    }
    float_mode_restore(mode);
    shared_pool_give_back(cpu->pool, call.pool);
    return true;
}

static void close_cpu(Backend *backend) {
    Cpu *cpu = (Cpu *)backend;
    release(cpu, true);
    free(cpu->homes);
    graph_free(&cpu->graph);
    arena_free(&cpu->arena);
    free(cpu);
}

Backend *cpu_open_tensors(const InstructionSet *set, const Graph *graph, int threads, Error *error) {
    SharedPool *pool = shared_pool(threads, error);
    Cpu *cpu = pool ? malloc(sizeof *cpu) : NULL;
    if (!cpu) {
        fail_memory(error);
        return NULL;
    }
    *cpu = (Cpu){{set->name, pool_thread_count(shared_pool_threads(pool)), .close = close_cpu, .run_tensors = run,
                  .graph = &cpu->graph},
                 set,
                 .pool = pool};
    cpu->backend.pool = shared_pool_threads(pool);
    Graph targeted = *graph;
    targeted.target = &set->target;
    uint64_t mode = float_mode_enter();
    bool prepared = prepare(cpu, &targeted, error);
    float_mode_restore(mode);
    if (prepared)
        return &cpu->backend;
    close_cpu(&cpu->backend);
    return NULL;
}
