// What the graph knows about each op.
#pragma once

#include "graph/graph.h"

// Checks the parameters and the inputs' widths, and sets the width. The node comes with its inputs' rows and its first
// input's width. A recurrent op also sets `state_size` here, and has `writes_cache`.
typedef bool ShapeRule(const Graph *graph, Node *node, Error *error);

typedef struct {
    const char *name;
    int required_inputs, allowed_inputs;
    size_t parameter_bytes;
    bool writes_cache; // So it runs for every token, whichever rows are wanted and whoever uses its value.
    ShapeRule *shape;  // May be NULL.
} OpRule;

const OpRule *op_rule(Op op);
const char *node_name(const Node *node);

// For a convolution or a window pool.
Geometry window_geometry(const Graph *graph, const Node *node);
bool convolution_suits_winograd(const Graph *graph, const Node *node);

// Whether the result is the sums themselves.
static inline bool convolution_is_bare(const Node *node) {
    return !node->inputs[CONVOLUTION_BIAS] && !node->inputs[CONVOLUTION_SCALES] && !node->inputs[CONVOLUTION_SUM] &&
           !node->convolution.activation && node->convolution.ceiling == 0;
}
