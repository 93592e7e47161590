#include "graph/ops/rules.h"

bool convolve_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    const Weight *taps = node->convolve.taps, *bias = node->convolve.bias;
    node->state_size = (taps->columns - 1) * state_stride(node->width);
    return expect_width(taps->name, taps->rows, node->width, error) && expect_readable(taps, error) &&
           (!bias || (expect_vector(bias, error) && expect_width(bias->name, bias->columns, node->width, error)));
}
