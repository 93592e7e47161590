// What the graph knows about each op.
#pragma once

#include "graph/graph.h"

typedef struct {
    const char *name;
    int required_inputs, allowed_inputs;
    size_t parameter_bytes;
    bool writes_cache; // So it runs for every token, whichever rows are wanted and whoever uses its value.
    // Checks the parameters and the inputs' widths, and sets the width. The node comes with its inputs' rows and its
    // first input's width. A recurrent op also sets `state_size` here, and has `writes_cache`.
    bool (*shape)(const Graph *graph, Node *node, Error *error);
} OpRule;

const OpRule *op_rule(Op op);
const char *node_name(const Node *node);

// For the rules in ops/.
int input_width(const Graph *graph, const Node *node, int index);
bool expect_width(const char *what, int found, int expected, Error *error);
bool expect_parts(const char *what, int width, int divisor, Error *error);
bool expect_vector(const Weight *weight, Error *error);
bool check_projection(const Projection *projection, int width, Error *error);

typedef bool ShapeRule(const Graph *graph, Node *node, Error *error);
ShapeRule route_shape, routed_shape, mix_shape, join_shape;
ShapeRule linear_attend_shape, scan_shape;

ShapeRule convolution_shape, window_pool_shape;
Geometry window_geometry(const Graph *graph, const Node *node);
bool convolution_suits_winograd(const Graph *graph, const Node *node);

// Whether the result is the sums themselves.
static inline bool convolution_is_bare(const Node *node) {
    return !node->inputs[CONVOLUTION_BIAS] && !node->inputs[CONVOLUTION_SCALES] && !node->inputs[CONVOLUTION_SUM] &&
           !node->convolution.activation && node->convolution.ceiling == 0;
}

// For tensor ops. An input that is left out passes, and INLAY_NO_TYPE stands for any type.
bool expect_tensor(const Graph *graph, const Node *node, int index, const char *name, Type type, int rank,
                   const int64_t *sizes, Error *error);
bool expect_broadcast(const Descriptor *found, const char *name, const Descriptor *whole, Error *error);
ShapeRule gemm_shape, rnn_shape;
ShapeRule data_shape, result_shape, view_shape, reorder_shape, pad_shape, map_shape;
