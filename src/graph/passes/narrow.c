// Has a node quantise its own result where nothing needs the floats, which then never reach memory.
#include "graph/passes/rewrite.h"
#include "graph/scalar.h"

static bool makes_whole_groups(const Graph *graph, const Node *node) {
    if (node->op == OP_MATMUL)
        return node->matmul.count == 1 || node->matmul.gated;
    if (node->op == OP_ROUTED)
        return node->routed.stacks[0]->weight->rows % QUANTISED_GROUP == 0;
    if (node->op == OP_ATTEND)
        return graph_input(graph, node, 1)->store.value_size % QUANTISED_GROUP == 0;
    if (node->op == OP_LINEAR_ATTEND)
        return node->linear_attend.value_size % QUANTISED_GROUP == 0;
    return node->op == OP_NORM || node->op == OP_BLEND || op_is_elementwise(node->op);
}

static Value visit(Rewrite *rewrite, Value value) {
    Node node = rewrite_node(rewrite, value);
    if (node.op != OP_QUANTISE || !rewrite_owns_input(rewrite, value, 0) ||
        !makes_whole_groups(rewrite->to, graph_input(rewrite->to, &node, 0)))
        return rewrite_add(rewrite, node);
    rewrite_edit(rewrite, node.inputs[0])->quantised = true;
    return node.inputs[0];
}

const Pass pass_narrow = {"narrow", NULL, visit};
