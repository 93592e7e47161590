// Moves activations, gates and residuals into the matmul before them, which applies them while its sums are in cache.
#include "graph/passes/rewrite.h"

// The new graph's matmul behind an input, if nothing else uses it and it has no residual yet.
static const Node *open_matmul(const Rewrite *rewrite, Value value, int index) {
    const Node *input = graph_node(rewrite->to, rewrite_node(rewrite, value).inputs[index]);
    bool open = input->op == OP_MATMUL && !input->inputs[1] && rewrite_owns_input(rewrite, value, index);
    return open && input->rows == graph_node(rewrite->from, value)->rows ? input : NULL;
}

// Tries the node's input `side` as the matmul that takes it in.
static bool fuse(const Rewrite *rewrite, Value value, int side, Node *fused) {
    Node node = rewrite_node(rewrite, value);
    const Node *matmul = node.inputs[side] ? open_matmul(rewrite, value, side) : NULL;
    if (!matmul)
        return false;
    *fused = *matmul;
    if (node.op == OP_ADD) {
        fused->inputs[1] = node.inputs[1 - side];
        return true;
    }
    if (node.op == OP_ACTIVATE && node_is_plain_matmul(matmul)) {
        fused->matmul.activation = node.activation;
        return true;
    }
    const Node *other = node.op == OP_MULTIPLY ? open_matmul(rewrite, value, 1 - side) : NULL;
    if (!other || matmul->matmul.count != 1 || !node_is_plain_matmul(other) || !matmuls_share_input(matmul, other))
        return false;
    fused->matmul.projections[fused->matmul.count++] = other->matmul.projections[0];
    fused->matmul.gated = true;
    return true;
}

static Value visit(Rewrite *rewrite, Value value) {
    Node fused;
    if (fuse(rewrite, value, 0, &fused) || fuse(rewrite, value, 1, &fused))
        return rewrite_add(rewrite, fused);
    return rewrite_copy(rewrite, value);
}

const Pass pass_fuse = {"fuse", NULL, visit};
