// Computes only the wanted rows of whatever no cache write or other token depends on: most of the last layer.
#include "graph/ops.h"
#include "graph/passes/rewrite.h"

static void mark_whole(Rewrite *rewrite) {
    bool *whole = rewrite->marks;
    for (Value value = graph_size(rewrite->from); value >= 1; value--) {
        const Node *node = graph_node(rewrite->from, value);
        whole[value] |= op_rule(node->op)->writes_cache || !node->inputs[0];
        whole[value] |= op_reads_span(node->op) || node->op == OP_INPUT;
        for (int i = 0; whole[value] && i < MAX_INPUTS; i++)
            whole[node->inputs[i]] = true;
    }
}

static Value wanted_rows(Rewrite *rewrite, Value value) {
    if (!value || graph_node(rewrite->to, value)->rows != ROWS_TOKENS || graph_node(rewrite->to, value)->op == OP_STORE)
        return value;
    return rewrite_add(rewrite, (Node){OP_WANTED, .inputs = {value}});
}

static Value visit(Rewrite *rewrite, Value value) {
    Node node = rewrite_node(rewrite, value);
    for (int i = 0; !rewrite->marks[value] && i < MAX_INPUTS; i++)
        node.inputs[i] = wanted_rows(rewrite, node.inputs[i]);
    return node.op == OP_WANTED ? node.inputs[0] : rewrite_add(rewrite, node);
}

const Pass pass_wanted = {"wanted", mark_whole, visit};
