// Turns a graph into a list of calls, with their memory, and runs them.
#include "backend/cpu/cpu.h"

#include <stdlib.h>

#include "backend/cpu/kernels.h"
#include "base/memory.h"
#include "base/processor.h"
#include "graph/memory_plan.h"
#include "graph/passes/passes.h"

// Less than this is not worth handing to another thread.
enum { COLUMNS_PER_ITEM = 8192 };

typedef struct {
    Backend backend;
    const InstructionSet *set;
    Pool *pool;
    Arena arena;
    Graph graph;
    Call *calls;     // By Value.
    uint8_t *memory; // What is prepared, then the values, then scratch.
    size_t memory_size;
} Cpu;

static const Kernel *kernel_of(const Cpu *cpu, const Node *node) {
    return cpu->set->ops[node->op];
}

static size_t padded(size_t bytes) {
    return round_up((int64_t)bytes, ALIGNMENT) + ALIGNMENT;
}

// An odd number of cache lines, so that a column's elements spread over the cache's sets.
static size_t row_bytes(const Node *node) {
    size_t bytes = node->quantised ? node->width / QUANTISED_GROUP * sizeof(Group) : node->width * sizeof(float);
    return padded(bytes) | ALIGNMENT;
}

static size_t value_bytes(const Graph *graph, const Node *node) {
    if (node->op == OP_CONSTANT || node->op == OP_SLICE || node->op == OP_STORE)
        return 0;
    return row_bytes(node) * (node->rows == ROWS_ONE      ? 1
                              : node->rows == ROWS_WANTED ? step_wanted_limit(graph)
                                                          : MAX_STEP_TOKENS);
}

static size_t prepared_bytes(const Cpu *cpu, const Node *node) {
    const Kernel *kernel = kernel_of(cpu, node);
    return kernel->prepared_bytes ? padded(kernel->prepared_bytes(node)) : 0;
}

static size_t scratch_bytes(const Cpu *cpu, const Call *call) {
    const Kernel *kernel = kernel_of(cpu, call->node);
    if (kernel->scratch_bytes)
        return padded(kernel->scratch_bytes(call));
    return call->node->quantised ? padded(call->node->width * sizeof(float)) : 0;
}

static View output_view(const Call *call, uint8_t *own) {
    const Node *node = call->node;
    if (node->op == OP_CONSTANT)
        return (View){call->prepared, 0};
    if (node->op == OP_SLICE)
        return (View){call->inputs[0].data + node->slice.first * sizeof(float), call->inputs[0].stride};
    return (View){own, node->rows == ROWS_ONE ? 0 : row_bytes(node)};
}

static void bind_calls(Cpu *cpu, uint8_t *values, const size_t *offsets, View scratch) {
    uint8_t *prepared = cpu->memory;
    for (Value value = 1; value <= graph_size(&cpu->graph); value++) {
        Call *call = &cpu->calls[value];
        call->prepared = prepared;
        prepared += prepared_bytes(cpu, call->node);
        call->scratch = scratch;
        for (int i = 0; i < MAX_INPUTS; i++)
            call->inputs[i] = cpu->calls[call->node->inputs[i]].output;
        call->output = output_view(call, values + offsets[value]);
    }
}

static bool make_calls(Cpu *cpu, Error *error) {
    const Graph *graph = &cpu->graph;
    size_t count = graph_size(graph) + 1, prepared = 0, values = 0, scratch = 0;
    size_t *sizes = ARENA_NEW(&cpu->arena, size_t, count), *offsets = ARENA_NEW(&cpu->arena, size_t, count);
    cpu->calls = ARENA_NEW(&cpu->arena, Call, count);
    if (!sizes || !offsets || !cpu->calls)
        return fail_memory(error);
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        cpu->calls[value] = (Call){graph, node, .pool = cpu->pool};
        sizes[value] = value_bytes(graph, node);
        prepared += prepared_bytes(cpu, node);
        scratch = larger((int64_t)scratch, (int64_t)scratch_bytes(cpu, &cpu->calls[value]));
    }
    if (!plan_memory(graph, sizes, offsets, &values, error))
        return false;
    cpu->memory_size = prepared + values + scratch * cpu->backend.thread_count;
    cpu->memory = memory_reserve(cpu->memory_size);
    if (!cpu->memory)
        return fail(error, "out of memory: the model needs %zu MB", cpu->memory_size >> 20);
    bind_calls(cpu, cpu->memory + prepared, offsets, (View){cpu->memory + prepared + values, scratch});
    return true;
}

static bool prepare(Cpu *cpu, const Graph *graph, Error *error) {
    if (!passes_run(graph, &cpu->graph, &cpu->arena, error) || !make_calls(cpu, error))
        return false;
    for (const Call *call = cpu->calls + 1; call <= cpu->calls + graph_size(&cpu->graph); call++)
        if (kernel_of(cpu, call->node)->prepare)
            kernel_of(cpu, call->node)->prepare(call);
    return true;
}

typedef struct {
    const Cpu *cpu;
    const Call *call;
    int rows_per_item;
} RowJob;

static void compute_rows(const void *argument, int first, int end, int worker) {
    const RowJob *job = argument;
    const Call *call = job->call;
    const Node *node = call->node;
    for (int row = first * job->rows_per_item; row < end * job->rows_per_item && row < call->row_count; row++) {
        float *out = node->quantised ? view_row(call->scratch, worker) : view_row(call->output, row);
        kernel_of(job->cpu, node)->row(call, row, out);
        if (node->quantised)
            job->cpu->set->quantise(out, node->width, view_row(call->output, row));
    }
}

static void run_call(const Cpu *cpu, Call *call, const Step *step) {
    const Kernel *kernel = kernel_of(cpu, call->node);
    call->step = step;
    call->places = step->places[call->node->rows];
    call->row_count = step->row_counts[call->node->rows];
    if (kernel->run && call->row_count) {
        kernel->run(call);
    } else if (kernel->row) {
        RowJob job = {cpu, call, (int)divide_up(COLUMNS_PER_ITEM, call->node->width)};
        pool_run(cpu->pool, compute_rows, &job, (int)divide_up(call->row_count, job.rows_per_item));
    }
}

static void copy_outputs(const void *argument, int first, int end, int worker) {
    (void)worker;
    const Call *call = argument;
    int width = call->node->width;
    for (int row = first; row < end; row++)
        memcpy(place_output(call->places[row], width), view_row(call->output, row), width * sizeof(float));
}

static bool run(Backend *backend, const Step *step, Error *error) {
    Cpu *cpu = (Cpu *)backend;
    uint64_t mode = float_mode_enter();
    Value value = 1;
    for (; value <= graph_size(&cpu->graph) && step_continues(step, error); value++)
        run_call(cpu, &cpu->calls[value], step);
    float_mode_restore(mode);
    if (value <= graph_size(&cpu->graph))
        return false;
    pool_run(cpu->pool, copy_outputs, &cpu->calls[cpu->graph.output], step->row_counts[ROWS_WANTED]);
    return true;
}

static bool measure(Backend *backend, MachineLimits *limits, Error *error) {
    Cpu *cpu = (Cpu *)backend;
    return cpu->set->measure(cpu->pool, limits, error);
}

static void close_cpu(Backend *backend) {
    Cpu *cpu = (Cpu *)backend;
    pool_close(cpu->pool);
    memory_release(cpu->memory, cpu->memory_size);
    graph_free(&cpu->graph);
    arena_free(&cpu->arena);
    free(cpu);
}

Backend *cpu_open(const char *name, const Graph *graph, int threads, Error *error) {
    const InstructionSet *set = instruction_set_find(name, error);
    Cpu *cpu = set ? malloc(sizeof *cpu) : NULL;
    if (!cpu) {
        fail_memory(error);
        return NULL;
    }
    threads = threads ? threads : (int)smaller(usable_cores(), MAX_THREADS);
    *cpu = (Cpu){{set->name, threads, run, measure, close_cpu}, set, .pool = pool_open(threads, error)};
    uint64_t mode = float_mode_enter(); // Passes compute too, when they fold constants.
    bool prepared = cpu->pool && prepare(cpu, graph, error);
    float_mode_restore(mode);
    if (prepared)
        return &cpu->backend;
    close_cpu(&cpu->backend);
    return NULL;
}
