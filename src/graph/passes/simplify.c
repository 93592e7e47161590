// Drops nodes that change nothing, and nodes that repeat an earlier one.
#include "base/sizes.h"
#include "graph/ops.h"
#include "graph/passes/rewrite.h"

static bool is_identity(const Graph *graph, const Node *node) {
    return (node->op == OP_SCALE && node->factor == 1) ||
           (node->op == OP_ACTIVATE && node->activation == ACTIVATION_NONE) ||
           (node->op == OP_SLICE && node->width == graph_input(graph, node, 0)->width);
}

static Value visit(Rewrite *rewrite, Value value) {
    Node node = rewrite_node(rewrite, value);
    if (is_identity(rewrite->to, &node))
        return node.inputs[0];
    // The cache's layout comes from the graph before the passes.
    if (op_rule(node.op)->writes_cache)
        return rewrite_add(rewrite, node);
    Value last_input = NO_VALUE;
    for (int i = 0; i < MAX_INPUTS; i++)
        last_input = (Value)larger(last_input, node.inputs[i]);
    for (Value earlier = last_input + 1; earlier <= graph_size(rewrite->to); earlier++)
        if (nodes_are_same(graph_node(rewrite->to, earlier), &node))
            return earlier;
    return rewrite_add(rewrite, node);
}

const Pass pass_simplify = {"simplify", NULL, visit};
