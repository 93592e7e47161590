#include "graph/ops/rules.h"

int input_width(const Graph *graph, const Node *node, int index) {
    return graph_input(graph, node, index)->width;
}

bool expect_width(const char *what, int found, int expected, Error *error) {
    return found == expected || fail(error, "%s is %d wide, expected %d", what, found, expected);
}

bool expect_parts(const char *what, int width, int divisor, Error *error) {
    return (divisor > 0 && width % divisor == 0) || fail(error, "%s (%d) does not divide %d", what, divisor, width);
}

bool expect_readable(const Weight *weight, Error *error) {
    if (weight->columns % weight->format->block_length != 0)
        return fail(error, "the rows of %s are not whole %s blocks", weight->name, weight->format->name);
    if (weight->transposed && format_is_quantised(weight->format))
        return fail(error, "%s is quantised, so it cannot be transposed", weight->name);
    if (weight->interleaved && (weight->interleaved % 2 != 0 || weight->rows % weight->interleaved != 0))
        return fail(error, "%s cannot be interleaved in heads of %d", weight->name, weight->interleaved);
    return true;
}

bool expect_vector(const Weight *weight, Error *error) {
    return weight->rows == 1 ? expect_readable(weight, error) : fail(error, "%s is not a vector", weight->name);
}

bool check_projection(const Projection *projection, int width, Error *error) {
    const Weight *weight = projection->weight, *bias = projection->bias;
    return expect_width(weight->name, weight->columns, width, error) && expect_readable(weight, error) &&
           (!bias || (expect_vector(bias, error) && expect_width(bias->name, bias->columns, weight->rows, error)));
}

bool expect_tensor(const Graph *graph, const Node *node, int index, const char *name, Type type, int rank,
                   const int64_t *sizes, Error *error) {
    if (!node->inputs[index])
        return true;
    const Descriptor *found = input_tensor(graph, node, index);
    Descriptor expected;
    if (!descriptor_any(&expected, type ? type : found->type, rank, sizes, error))
        return false;
    return (found->type == expected.type && descriptor_same_sizes(found, &expected)) ||
           fail(error, "%s is %s, expected %s", name, descriptor_text(found).text, descriptor_text(&expected).text);
}
