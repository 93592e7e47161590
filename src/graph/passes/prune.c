// Drops nodes that neither the output nor the cache depends on.
#include "graph/ops.h"
#include "graph/passes/rewrite.h"

static void mark_live(Rewrite *rewrite) {
    bool *live = rewrite->marks;
    live[rewrite->from->output] = true;
    for (Value value = graph_size(rewrite->from); value >= 1; value--) {
        const Node *node = graph_node(rewrite->from, value);
        live[value] |= op_rule(node->op)->writes_cache || node->updates;
        live[value] |= node->op == OP_ARGUMENT || node->op == OP_RESULT;
        for (int i = 0; live[value] && i < MAX_INPUTS; i++)
            live[node->inputs[i]] = true;
    }
}

static Value visit(Rewrite *rewrite, Value value) {
    return rewrite->marks[value] ? rewrite_copy(rewrite, value) : NO_VALUE;
}

const Pass pass_prune = {"prune", mark_live, visit};
