// Gives RoPE's angles a node of their own, so that simplifying can share them.
#include "graph/passes/rewrite.h"

static Value visit(Rewrite *rewrite, Value value) {
    Node node = rewrite_node(rewrite, value);
    if (node.op == OP_ROPE) {
        Node angles = {OP_ANGLES, .rope = node.rope};
        node.inputs[1] = rewrite_add(rewrite, angles);
        if (node.rows == ROWS_WANTED)
            node.inputs[1] = rewrite_add(rewrite, (Node){OP_WANTED, .inputs = {node.inputs[1]}});
    }
    return rewrite_add(rewrite, node);
}

const Pass pass_lower = {"lower", NULL, visit};
