// Turns a graph into a list of calls, with their memory, and runs them.
#include "backend/cpu/cpu.h"

#include <stdlib.h>

#include "backend/cpu/residency.h"
#include "base/memory.h"
#include "base/processor.h"
#include "graph/image_gates.h"
#include "graph/memory_plan.h"
#include "graph/passes/passes.h"

typedef struct {
    Backend backend;
    const InstructionSet *set;
    Pool *pool;
    bool borrows_pool;
    Arena arena;
    Graph graph;
    Call *calls;     // By Value.
    bool *needed;    // By Value, in a step without images.
    uint8_t *memory; // What is prepared, then scratch.
    uint8_t *values; // It grows when a span that cannot be split needs more rows.
    size_t memory_size, values_size;
    size_t *sizes, *offsets;         // Of each value.
    int capacities[ROWS_WANTED + 1]; // The rows of each kind that the values have room for.
    Footprint footprint;
} Cpu;

static const Kernel *kernel_of(const Cpu *cpu, const Node *node) {
    return cpu->set->ops[node->op];
}

static View output_view(const Call *call, uint8_t *own) {
    const Node *node = call->node;
    if (node->op == OP_CONSTANT)
        return (View){call->prepared, 0};
    if (node->op == OP_SLICE)
        return (View){call->inputs[0].data + node->slice.first * sizeof(float), call->inputs[0].stride};
    return (View){own, node->rows == ROWS_ONE ? 0 : node->row_bytes};
}

static void bind_values(Cpu *cpu) {
    for (Value value = 1; value <= graph_size(&cpu->graph); value++) {
        Call *call = &cpu->calls[value];
        for (int i = 0; i < MAX_INPUTS; i++)
            call->inputs[i] = cpu->calls[call->node->inputs[i]].output;
        call->output = output_view(call, cpu->values + cpu->offsets[value]);
    }
}

// Makes room for the values of a step with these rows. After a failure the old room remains.
static bool plan_values(Cpu *cpu, int tokens, int wanted, Error *error) {
    if (tokens <= cpu->capacities[ROWS_TOKENS] && wanted <= cpu->capacities[ROWS_WANTED])
        return true;
    const int capacities[] = {[ROWS_ONE] = 1,
                              [ROWS_TOKENS] =
                                  (int)larger(round_up(tokens, MAX_STEP_TOKENS), cpu->capacities[ROWS_TOKENS]),
                              [ROWS_WANTED] = (int)larger(wanted, cpu->capacities[ROWS_WANTED])};
    for (Value value = 1; value <= graph_size(&cpu->graph); value++)
        cpu->sizes[value] = value_bytes(graph_node(&cpu->graph, value), capacities);
    size_t size;
    if (!plan_memory(&cpu->graph, cpu->sizes, cpu->offsets, &size, error))
        return false;
    uint8_t *values = memory_reserve(size);
    if (!values)
        return fail(error, "out of memory: a step of %d tokens needs %zu MB", tokens, size >> 20);
    memory_release(cpu->values, cpu->values_size);
    cpu->values = values;
    cpu->values_size = size;
    memcpy(cpu->capacities, capacities, sizeof capacities);
    if (cpu->memory) // Constants lie there.
        bind_values(cpu);
    return true;
}

static void bind_memory(Cpu *cpu, View scratch) {
    uint8_t *prepared = cpu->memory;
    for (Call *call = cpu->calls + 1; call <= cpu->calls + graph_size(&cpu->graph); call++) {
        call->prepared = prepared;
        prepared += call_prepared_bytes(kernel_of(cpu, call->node), call);
        call->scratch = scratch;
    }
}

static bool make_calls(Cpu *cpu, size_t budget, Error *error) {
    const Graph *graph = &cpu->graph;
    size_t count = graph_size(graph) + 1;
    cpu->sizes = ARENA_NEW(&cpu->arena, size_t, count);
    cpu->offsets = ARENA_NEW(&cpu->arena, size_t, count);
    cpu->calls = ARENA_NEW(&cpu->arena, Call, count);
    cpu->needed = ARENA_NEW(&cpu->arena, bool, count);
    if (!cpu->sizes || !cpu->offsets || !cpu->calls || !cpu->needed)
        return fail_memory(error);
    find_needed_without_images(graph, cpu->needed);
    for (Value value = 1; value <= graph_size(graph); value++)
        cpu->calls[value] = (Call){graph, graph_node(graph, value), .pool = cpu->pool};
    return plan_values(cpu, MAX_STEP_TOKENS, step_wanted_limit(graph), error) &&
           choose_resident(cpu->set, cpu->calls + 1, graph_size(graph), cpu->values_size, budget ? budget : SIZE_MAX,
                           &cpu->footprint, error);
}

static bool plan(Cpu *cpu, const Graph *graph, Error *error) {
    Graph targeted = *graph;
    targeted.target = &cpu->set->target;
    uint64_t mode = float_mode_enter(); // Passes compute too, when they fold constants.
    bool passed = passes_run(&targeted, &cpu->graph, &cpu->arena, error);
    float_mode_restore(mode);
    return passed && make_calls(cpu, graph->budget, error);
}

static bool read_weights(Cpu *cpu, Error *error) {
    CallBytes bytes = calls_bytes(cpu->set, cpu->calls + 1, graph_size(&cpu->graph));
    cpu->memory_size = bytes.prepared + bytes.scratch * cpu->backend.thread_count;
    cpu->memory = memory_reserve(cpu->memory_size);
    if (!cpu->memory)
        return fail(error, "out of memory: the model needs %zu MB", cpu->memory_size >> 20);
    bind_memory(cpu, (View){cpu->memory + bytes.prepared, bytes.scratch});
    bind_values(cpu);
    uint64_t mode = float_mode_enter();
    for (const Call *call = cpu->calls + 1; call <= cpu->calls + graph_size(&cpu->graph); call++)
        if (kernel_of(cpu, call->node)->prepare)
            kernel_of(cpu, call->node)->prepare(call);
    float_mode_restore(mode);
    return true;
}

// Kernels size their tables by MAX_STEP_TOKENS, so a longer span comes to them a part at a time.
static void run_in_parts(const Kernel *kernel, const Call *call) {
    int size = (int)divide_up(call->row_count, divide_up(call->row_count, MAX_STEP_TOKENS));
    for (int first = 0; first < call->row_count; first += size) {
        Call part = *call;
        part.places += first;
        part.row_count = (int)smaller(size, call->row_count - first);
        part.output.data = view_row(call->output, first);
        for (int i = 0; i < MAX_INPUTS; i++)
            part.inputs[i].data = call->node->inputs[i] ? view_row(call->inputs[i], first) : NULL;
        kernel->run(&part);
    }
}

static void zero_row(const Call *call, int row, float *out) {
    (void)row;
    memset(out, 0, call->node->width * sizeof *out);
}

static void run_call(const Cpu *cpu, Call *call, const Step *step, bool needed, Tile *tile) {
    const Kernel *kernel = kernel_of(cpu, call->node);
    call->step = step;
    call->places = step->places[call->node->rows];
    call->row_count = step->row_counts[call->node->rows];
    if (kernel->run && !needed)
        return;
    if (kernel->run && call->row_count > MAX_STEP_TOKENS && !op_reads_span(call->node->op)) {
        run_in_parts(kernel, call);
    } else if (kernel->run && call->row_count) {
        kernel->run(call);
    } else if (kernel->row) {
        tile_add(tile, cpu->set, call, needed ? kernel->row : zero_row);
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
    if (!plan_values(cpu, step->row_counts[ROWS_TOKENS], step->row_counts[ROWS_WANTED], error))
        return false;
    uint64_t mode = float_mode_enter();
    Tile tile;
    tile.count = 0;
    const bool sees_images = step_sees_images(step);
    Value value = 1;
    for (; value <= graph_size(&cpu->graph) && step_continues(step, error); value++)
        run_call(cpu, &cpu->calls[value], step, sees_images || cpu->needed[value], &tile);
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
    pool_close(cpu->borrows_pool ? NULL : cpu->pool);
    memory_release(cpu->memory, cpu->memory_size);
    memory_release(cpu->values, cpu->values_size);
    graph_free(&cpu->graph);
    arena_free(&cpu->arena);
    free(cpu);
}

// All but its weights.
static Cpu *open_planned(const InstructionSet *set, const Graph *graph, int threads, Pool *pool, Error *error) {
    Cpu *cpu = set ? malloc(sizeof *cpu) : NULL;
    if (!cpu) {
        fail_memory(error);
        return NULL;
    }
    threads = threads_or_default(threads);
    *cpu = (Cpu){{set->name, threads, run, measure, .close = close_cpu, .graph = &cpu->graph},
                 set,
                 .pool = pool ? pool : pool_open(threads, error),
                 .borrows_pool = pool != NULL};
    cpu->backend.pool = cpu->pool;
    if (cpu->pool && plan(cpu, graph, error))
        return cpu;
    close_cpu(&cpu->backend);
    return NULL;
}

static Backend *finish_opening(Cpu *cpu, Error *error) {
    if (!cpu)
        return NULL;
    if (read_weights(cpu, error))
        return &cpu->backend;
    close_cpu(&cpu->backend);
    return NULL;
}

Backend *cpu_open(const char *name, const Graph *graph, int threads, Error *error) {
    const InstructionSet *set = instruction_set_find(name, error);
    if (set && graph->argument_count)
        return cpu_open_tensors(set, graph, threads, error);
    return finish_opening(open_planned(set, graph, threads, NULL, error), error);
}

Backend *cpu_open_on(Pool *pool, const Graph *graph, Error *error) {
    const InstructionSet *set = instruction_set_find(NULL, error);
    return finish_opening(open_planned(set, graph, pool_thread_count(pool), pool, error), error);
}

bool cpu_footprint(const char *name, const Graph *graph, int threads, Footprint *footprint, Error *error) {
    Cpu *cpu = open_planned(instruction_set_find(name, error), graph, threads, NULL, error);
    if (!cpu)
        return false;
    *footprint = cpu->footprint;
    close_cpu(&cpu->backend);
    return true;
}

const GraphTarget *cpu_target(const char *name, Error *error) {
    const InstructionSet *set = instruction_set_find(name, error);
    return set ? &set->target : NULL;
}
