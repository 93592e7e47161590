#include "graph/image_gates.h"

#include "graph/ops.h"

static bool is_gate(const Graph *graph, const Node *node) {
    while (node->op == OP_WANTED)
        node = graph_input(graph, node, 0);
    return node->op == OP_LOOKUP && node->lookup.by_image;
}

static bool is_gated(const Graph *graph, const Node *node) {
    return node->op == OP_MULTIPLY &&
           (is_gate(graph, graph_input(graph, node, 0)) || is_gate(graph, graph_input(graph, node, 1)));
}

void find_needed_without_images(const Graph *graph, bool *needed) {
    for (Value value = graph_size(graph); value >= 1; value--) {
        const Node *node = graph_node(graph, value);
        needed[value] |= value == graph->output || op_rule(node->op)->writes_cache;
        needed[value] &= !is_gated(graph, node);
        for (int i = 0; needed[value] && i < MAX_INPUTS; i++)
            needed[node->inputs[i]] = true;
    }
}

bool step_sees_images(const Step *step) {
    for (int i = 0; i < step->span_count; i++)
        if (step->spans[i].image_keys)
            return true;
    return false;
}
