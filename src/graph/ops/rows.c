#include "graph/ops/rules.h"

bool constant_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    node->width = node->weight->columns;
    return expect_vector(node->weight, error);
}

bool lookup_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    node->rows = ROWS_TOKENS;
    node->width = node->lookup.table->columns;
    return expect_readable(node->lookup.table, error);
}

bool input_shape(const Graph *graph, Node *node, Error *error) {
    if (node->rows == ROWS_WANTED)
        return fail(error, "needs a row for every token");
    node->rows = ROWS_TOKENS;
    node->width = node->input_width;
    return !node->inputs[0] || expect_width("what it replaces", input_width(graph, node, 0), node->width, error);
}

bool matmul_shape(const Graph *graph, Node *node, Error *error) {
    const Matmul *matmul = &node->matmul;
    if (matmul->count < 1 || matmul->count > MAX_PROJECTIONS || (matmul->gated && matmul->count != 2))
        return fail(error, "%d projections", matmul->count);
    int64_t width = 0;
    for (int i = 0; i < matmul->count; i++) {
        const Weight *weight = matmul->projections[i].weight;
        if (!check_projection(&matmul->projections[i], node->width, error))
            return false;
        if (format_is_quantised(weight->format) != format_is_quantised(matmul->projections[0].weight->format))
            return fail(error, "float and quantised weights cannot share an input");
        width += weight->rows;
    }
    node->width = matmul->gated ? matmul->projections[0].weight->rows : width > MAX_WIDTH ? 0 : (int)width;
    if (matmul->gated && !expect_width("the gated projection", matmul->projections[1].weight->rows, node->width, error))
        return false;
    return !node->inputs[1] || expect_width("the residual", input_width(graph, node, 1), node->width, error);
}

bool norm_shape(const Graph *graph, Node *node, Error *error) {
    for (int i = 1; i <= 2; i++)
        if (node->inputs[i] && input_width(graph, node, i) != node->width &&
            !expect_width(i == 1 ? "the gain" : "the bias", input_width(graph, node, i), node->norm.span, error))
            return false;
    return expect_parts("the span", node->width, node->norm.span, error);
}

bool binary_shape(const Graph *graph, Node *node, Error *error) {
    return expect_width("the second operand", input_width(graph, node, 1), node->width, error);
}

bool blend_shape(const Graph *graph, Node *node, Error *error) {
    return binary_shape(graph, node, error) &&
           expect_width("the share", input_width(graph, node, 2), node->width, error);
}

bool slice_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    Slice slice = node->slice;
    if (slice.first < 0 || slice.count > node->width - slice.first)
        return fail(error, "%d columns from %d do not lie within %d", slice.count, slice.first, node->width);
    node->width = slice.count;
    return true;
}

bool wanted_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    if (node->rows != ROWS_TOKENS)
        return fail(error, "needs a row for every token");
    node->rows = ROWS_WANTED;
    return true;
}

bool quantise_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    node->quantised = true;
    return expect_parts("the group length", node->width, QUANTISED_GROUP, error);
}
