// Gives nodes of their own to what kernels need prepared, so that simplifying can share it: int8 inputs for quantised
// weights, and RoPE's angles.
#include "graph/passes/rewrite.h"

static Value visit(Rewrite *rewrite, Value value) {
    Node node = rewrite_node(rewrite, value);
    if ((node.op == OP_MATMUL && matmul_is_quantised(&node)) ||
        (node.op == OP_ROUTED && format_is_quantised(node.routed.stacks[0]->weight->format)))
        node.inputs[0] = rewrite_add(rewrite, (Node){OP_QUANTISE, .inputs = {node.inputs[0]}});
    if (node.op == OP_ROPE) {
        Node angles = {OP_ANGLES, .rope = node.rope};
        node.inputs[1] = rewrite_add(rewrite, angles);
        if (node.rows == ROWS_WANTED)
            node.inputs[1] = rewrite_add(rewrite, (Node){OP_WANTED, .inputs = {node.inputs[1]}});
    }
    return rewrite_add(rewrite, node);
}

const Pass pass_lower = {"lower", NULL, visit};
