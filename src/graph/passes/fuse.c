// Moves activations, gates and residuals into the matmul before them, which applies them while its sums are in cache.
// A convolution takes in a bias, a sum and an activation likewise.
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

// Whether the convolution behind an input can take the node's place, which is later than its own.
static bool is_open_convolution(const Rewrite *rewrite, Value value, int index) {
    const Node *node = graph_node(rewrite->from, value);
    if (node->op != OP_MAP || !node->inputs[index] || !rewrite_owns_input(rewrite, value, index))
        return false;
    const Value source = rewrite->map[node->inputs[index]];
    const Node *input = graph_node(rewrite->to, source);
    bool open = input->op == OP_CONVOLUTION && input->convolution.direction == INLAY_FORWARD &&
                !input->convolution.activation && input->convolution.ceiling == 0 &&
                descriptor_same_sizes(&input->tensor, &node->tensor);
    for (Value later = source + 1; open && later <= graph_size(rewrite->to); later++)
        open = !graph_node(rewrite->to, later)->updates;
    return open;
}

static bool fuse_convolution(Rewrite *rewrite, Value value, int side, Node *fused) {
    if (!is_open_convolution(rewrite, value, side))
        return false;
    const Node node = rewrite_node(rewrite, value);
    *fused = *graph_input(rewrite->to, &node, side);
    if (node.map.op == OP_ACTIVATE) {
        fused->convolution.activation = node.map.activation;
        return true;
    }
    if (node.map.op != OP_ADD || fused->inputs[CONVOLUTION_SUM])
        return false;
    const Descriptor *other = input_tensor(rewrite->to, &node, 1 - side);
    if (other->type == fused->tensor.type && descriptor_same_sizes(other, &fused->tensor)) {
        fused->inputs[CONVOLUTION_SUM] = node.inputs[1 - side];
        return true;
    }
    const int64_t channels = fused->tensor.sizes[1];
    Node bias = {OP_VIEW, .inputs = {node.inputs[1 - side]}};
    if (fused->inputs[CONVOLUTION_BIAS] || other->type != INLAY_F32 || other->sizes[1] != channels ||
        descriptor_count(other) != channels ||
        !descriptor_from_tag(&bias.tensor, INLAY_F32, 1, &channels, NULL, rewrite->error))
        return false;
    fused->inputs[CONVOLUTION_BIAS] = rewrite_add(rewrite, bias);
    return true;
}

static Value visit(Rewrite *rewrite, Value value) {
    Node fused;
    if (fuse(rewrite, value, 0, &fused) || fuse(rewrite, value, 1, &fused) ||
        fuse_convolution(rewrite, value, 0, &fused) || fuse_convolution(rewrite, value, 1, &fused))
        return rewrite_add(rewrite, fused);
    return rewrite_copy(rewrite, value);
}

const Pass pass_fuse = {"fuse", NULL, visit};
