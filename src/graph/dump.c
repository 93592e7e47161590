#include <stdlib.h>

#include "graph/memory_plan.h"
#include "graph/ops.h"
#include "graph/step.h"

static void dump_details(const Node *node, Buffer *out) {
    if (node->op == OP_CONSTANT)
        buffer_print(out, " %s", node->weight->name);
    if (node->op == OP_LOOKUP)
        buffer_print(out, " %s", node->lookup.table->name);
    for (int i = 0; node->op == OP_ROUTED && i < routed_stack_count(&node->routed); i++)
        buffer_print(out, " %s:%s", node->routed.stacks[i]->weight->name, node->routed.stacks[i]->weight->format->name);
    if (node->op != OP_MATMUL)
        return;
    for (int i = 0; i < node->matmul.count; i++) {
        const Projection *projection = &node->matmul.projections[i];
        buffer_print(out, " %s:%s%s", projection->weight->name, projection->weight->format->name,
                     projection->bias ? "+bias" : "");
    }
    buffer_print(out, "%s%s", node->matmul.activation ? " activated" : "", node->matmul.gated ? " gated" : "");
}

static void dump_node(const Graph *graph, Value value, Buffer *out) {
    static const char *const rows[] = {[ROWS_ONE] = "1", [ROWS_TOKENS] = "tokens", [ROWS_WANTED] = "wanted"};
    const Node *node = graph_node(graph, value);
    buffer_print(out, "%%%d = %s", value, node_name(node));
    for (int i = 0; i < MAX_INPUTS; i++)
        if (node->inputs[i])
            buffer_print(out, " %%%d", node->inputs[i]);
    dump_details(node, out);
    if (node_is_tensor(node))
        buffer_print(out, " -> %s", descriptor_text(&node->tensor).text);
    else
        buffer_print(out, " -> %s x %d%s", rows[node->rows], node->width, node->quantised ? " int8" : "");
}

void graph_dump(const Graph *graph, Buffer *out) {
    for (Value value = 1; value <= graph_size(graph); value++) {
        dump_node(graph, value, out);
        buffer_print(out, "\n");
    }
}

static void dump_place(const Node *node, size_t offset, size_t size, Buffer *out) {
    if (size)
        buffer_print(out, "; %zu bytes at %zu", size, offset);
    else if (node->memory != MEMORY_MAIN)
        buffer_print(out, "; in %s", node->memory == MEMORY_SCRATCH ? "scratch" : "the caller's buffer");
    else if (node_shared_input(node))
        buffer_print(out, "; within %%%d", node_shared_input(node));
    else if (node->constant)
        buffer_print(out, "; constant");
    if (node->row_bytes && (size || node->memory == MEMORY_SCRATCH))
        buffer_print(out, ", %zu a row", node->row_bytes);
    if (node->joins_next)
        buffer_print(out, "; tiled with the next");
}

// A weight's name may come from a file.
static void append_line(Text line, bool quoted, Buffer *out) {
    for (size_t i = 0; i < line.length; i++) {
        if (quoted && (line.data[i] == '"' || line.data[i] == '\\'))
            buffer_append(out, "\\", 1);
        buffer_append(out, (unsigned char)line.data[i] < ' ' ? "?" : line.data + i, 1);
    }
}

static void show_node(const Graph *graph, Value value, size_t offset, size_t size, bool graphviz, Buffer *out) {
    const Node *node = graph_node(graph, value);
    Buffer line = {0};
    dump_node(graph, value, &line);
    dump_place(node, offset, size, &line);
    if (graphviz)
        buffer_print(out, "  n%d [label=\"", value);
    append_line(buffer_text(&line), graphviz, out);
    buffer_print(out, "%s\n", graphviz ? "\"];" : "");
    for (int i = 0; graphviz && i < MAX_INPUTS; i++)
        if (node->inputs[i])
            buffer_print(out, "  n%d -> n%d;\n", node->inputs[i], value);
    out->failed |= line.failed;
    buffer_free(&line);
}

bool graph_show(const Graph *graph, bool graphviz, Buffer *out, Error *error) {
    const int capacities[] = {1, MAX_STEP_TOKENS, graph->output ? step_wanted_limit(graph) : 0};
    size_t count = graph_size(graph) + 1, total = 0, *sizes = calloc(2 * count, sizeof *sizes);
    if (!sizes)
        return fail_memory(error);
    for (Value value = 1; value <= graph_size(graph); value++)
        sizes[value] = value_bytes(graph_node(graph, value), capacities);
    bool planned = plan_memory(graph, sizes, sizes + count, &total, error);
    buffer_print(out, "%s", graphviz ? "digraph inlay {\n  node [shape=box];\n" : "");
    for (Value value = 1; planned && value <= graph_size(graph); value++)
        show_node(graph, value, sizes[count + value], sizes[value], graphviz, out);
    buffer_print(out, "%sValues take %zu bytes", graphviz ? "  label=\"" : "", total);
    if (graph->output)
        buffer_print(out, " for %d tokens, %d of them wanted", capacities[ROWS_TOKENS], capacities[ROWS_WANTED]);
    buffer_print(out, "%s\n", graphviz ? "\";\n}" : "");
    free(sizes);
    return planned;
}
