// What a pass works with.
#pragma once

#include "graph/passes/passes.h"

struct Rewrite {
    const Graph *from;
    Graph *to;
    // By old value.
    Value *map; // A pass may fill an entry ahead, and is then not asked about it.
    int *uses;  // Being the output counts as one.
    bool *marks;
    Arena *arena;
    Error *error;
};

// An old node, with its inputs in the new graph.
Node rewrite_node(const Rewrite *rewrite, Value value);

static inline Value rewrite_add(Rewrite *rewrite, Node node) {
    return graph_add(rewrite->to, node, rewrite->error);
}

static inline Value rewrite_copy(Rewrite *rewrite, Value value) {
    return rewrite_add(rewrite, rewrite_node(rewrite, value));
}

// A node of the new graph, until the next is added.
static inline Node *rewrite_edit(Rewrite *rewrite, Value value) {
    return &BUFFER_ITEMS(&rewrite->to->nodes, Node)[value - 1];
}

// Whether an old node is the only user of one of its inputs.
static inline bool rewrite_owns_input(const Rewrite *rewrite, Value value, int index) {
    return rewrite->uses[graph_node(rewrite->from, value)->inputs[index]] == 1;
}

static inline bool node_is_plain_matmul(const Node *node) {
    return node->op == OP_MATMUL && node->matmul.count == 1 && !node->matmul.activation && !node->inputs[1];
}

static inline bool matmul_is_quantised(const Node *node) {
    return format_is_quantised(node->matmul.projections[0].weight->format);
}

// The same value, and in the same form: float weights never meet int8.
static inline bool matmuls_share_input(const Node *a, const Node *b) {
    return a->inputs[0] == b->inputs[0] && matmul_is_quantised(a) == matmul_is_quantised(b);
}
