#include "graph/graph.h"
#include "graph/ops.h"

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

void graph_dump(const Graph *graph, Buffer *out) {
    static const char *const rows[] = {[ROWS_ONE] = "1", [ROWS_TOKENS] = "tokens", [ROWS_WANTED] = "wanted"};
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Node *node = graph_node(graph, value);
        buffer_print(out, "%%%d = %s", value, op_rule(node->op)->name);
        for (int i = 0; i < MAX_INPUTS; i++)
            if (node->inputs[i])
                buffer_print(out, " %%%d", node->inputs[i]);
        dump_details(node, out);
        if (node_is_tensor(node))
            buffer_print(out, " -> %s\n", descriptor_text(&node->tensor).text);
        else
            buffer_print(out, " -> %s x %d%s\n", rows[node->rows], node->width, node->quantised ? " int8" : "");
    }
}
