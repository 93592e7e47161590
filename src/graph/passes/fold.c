// Works out elementwise ops on constants once.
#include "graph/passes/rewrite.h"
#include "graph/scalar.h"

static bool is_foldable(const Graph *graph, const Node *node) {
    for (int i = 0; i < MAX_INPUTS; i++)
        if (node->inputs[i] && graph_input(graph, node, i)->op != OP_CONSTANT)
            return false;
    return op_is_elementwise(node->op);
}

static Value visit(Rewrite *rewrite, Value value) {
    Node node = rewrite_node(rewrite, value);
    if (!is_foldable(rewrite->to, &node))
        return rewrite_add(rewrite, node);
    Weight *result = ARENA_NEW(rewrite->arena, Weight, 1);
    float *a = ARENA_NEW(rewrite->arena, float, 2 * (size_t)node.width);
    if (!result || !a)
        return fail_memory(rewrite->error);
    float *b = a + node.width;
    const Weight *first = graph_input(rewrite->to, &node, 0)->weight;
    weight_row_to_floats(first, 0, a);
    if (node.inputs[1])
        weight_row_to_floats(graph_input(rewrite->to, &node, 1)->weight, 0, b);
    for (int i = 0; i < node.width; i++)
        a[i] = scalar_apply(&node, a[i], b[i]);
    *result = (Weight){first->name, format_find(FORMAT_F32), 1, node.width, .data = (const uint8_t *)a};
    return rewrite_add(rewrite, (Node){OP_CONSTANT, .weight = result});
}

const Pass pass_fold = {"fold", NULL, visit};
