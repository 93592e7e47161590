#include "backend/openvino/plan.h"

#include "backend/openvino/translate.h"
#include "base/processor.h"
#include "graph/passes/passes.h"

bool plan_is_borrowed(const Plan *plan, Value value) {
    const Node *node = graph_node(&plan->graph, value);
    if (node_is_tensor(node))
        return node->op <= OP_VIEW;
    return value != plan->graph.output &&
           (node->rows == ROWS_ONE || node->op == OP_STORE || node->op == OP_ROUTE || node->op == OP_ANGLES);
}

// A mix must see the same route as the matmuls before it, so the experts' ops move together.
static void leave_what_is_refused(Device *device, const Graph *graph) {
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        device->is_left[OP_ROUTED] |= node->op == OP_ROUTED && !translator_takes(device, graph, node);
    }
    device->is_left[OP_MIX] = device->is_left[OP_ROUTED];
}

static bool is_on_host(const Plan *plan, const Graph *graph, const Node *node) {
    return plan->device.is_left[node->op] || !translator_takes(&plan->device, graph, node);
}

// A part on the host has rows of one kind, so a graph with such parts keeps every row until the model drops them.
static bool run_passes(Plan *plan, const Graph *graph, Error *error) {
    if (graph->argument_count)
        return pass_run(&pass_layout, graph, &plan->graph, &plan->arena, error);
    bool splits = false;
    for (Value value = 1; value <= graph_size(graph); value++)
        splits |= is_on_host(plan, graph, graph_node(graph, value));
    uint64_t mode = float_mode_enter();
    bool done = passes_run_until(splits ? "prune" : "merge", graph, &plan->graph, &plan->arena, error);
    float_mode_restore(mode);
    return done;
}

static void note_reader(Plan *plan, Value value, int part) {
    if (!value || plan->last_part[value] >= part)
        return;
    plan->last_part[value] = part;
    for (int i = 0; plan_is_borrowed(plan, value) && i < MAX_INPUTS; i++)
        note_reader(plan, graph_node(&plan->graph, value)->inputs[i], part);
}

static void place_node(Plan *plan, Value value) {
    const Node *node = graph_node(&plan->graph, value);
    bool on_host = is_on_host(plan, &plan->graph, node);
    const Part *last = plan->part_count ? &plan->parts[plan->part_count - 1] : NULL;
    if (!last || last->on_host != on_host || (on_host && graph_node(&plan->graph, last->first)->rows != node->rows))
        plan->parts[plan->part_count++] = (Part){.first = value, .on_host = on_host};
    plan->parts[plan->part_count - 1].end = value + 1;
    for (int i = 0; i < MAX_INPUTS; i++)
        note_reader(plan, node->inputs[i], plan->part_count - 1);
}

static bool rounds_input(const Plan *plan, const Node *node) {
    bool is_quantised = false;
    for (int i = 0; node->op == OP_MATMUL && i < node->matmul.count; i++)
        is_quantised |= format_is_quantised(node->matmul.projections[i].weight->format);
    return is_quantised && !plan->device.is_npu && !is_on_host(plan, &plan->graph, node);
}

bool plan_make(Plan *plan, const Graph *given, Error *error) {
    leave_what_is_refused(&plan->device, given);
    if (!run_passes(plan, given, error))
        return false;
    const Graph *graph = &plan->graph;
    plan->parts = ARENA_NEW(&plan->arena, Part, graph_size(graph) + 1);
    plan->last_part = ARENA_NEW(&plan->arena, int, graph_size(graph) + 1);
    if (!plan->parts || !plan->last_part)
        return fail_memory(error);
    plan->takes_batches = !plan->device.is_static;
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        if (!plan_is_borrowed(plan, value))
            place_node(plan, value);
        if (node->op == OP_RESULT || value == graph->output)
            note_reader(plan, node->op == OP_RESULT ? node->inputs[0] : value, graph_size(graph));
        bool needs_one_span = node->state_size || op_reads_span(node->op) || plan_mirrors(plan, value);
        plan->takes_batches &= !needs_one_span || is_on_host(plan, graph, node);
        plan->reads_spans |= op_reads_span(node->op);
        plan->rounds_inputs |= rounds_input(plan, node);
    }
    return true;
}

void plan_free(Plan *plan) {
    graph_free(&plan->graph);
    arena_free(&plan->arena);
}
