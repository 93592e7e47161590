// Makes one matmul of those that share an input, such as Q, K and V, so that threads meet once for them.
#include "graph/passes/rewrite.h"

static Value visit(Rewrite *rewrite, Value value) {
    const Node *first = graph_node(rewrite->from, value);
    Node merged = rewrite_node(rewrite, value);
    if (!node_is_plain_matmul(first))
        return rewrite_add(rewrite, merged);
    Matmul *matmul = &merged.matmul;
    Value members[MAX_PROJECTIONS] = {value};
    for (Value later = value + 1; later <= graph_size(rewrite->from) && matmul->count < MAX_PROJECTIONS; later++) {
        const Node *other = graph_node(rewrite->from, later);
        if (node_is_plain_matmul(other) && matmuls_share_input(first, other) &&
            other->width <= MAX_WIDTH - merged.width) {
            members[matmul->count] = later;
            matmul->projections[matmul->count++] = other->matmul.projections[0];
            merged.width += other->width;
        }
    }
    Value whole = rewrite_add(rewrite, merged);
    if (matmul->count == 1)
        return whole;
    for (int i = 0, column = 0; i < matmul->count; column += matmul->projections[i++].weight->rows)
        rewrite->map[members[i]] =
            rewrite_add(rewrite, (Node){OP_SLICE, {whole}, .slice = {column, matmul->projections[i].weight->rows}});
    return rewrite->map[value];
}

const Pass pass_merge = {"merge", NULL, visit};
