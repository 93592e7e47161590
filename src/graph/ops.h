// What the graph knows about each op.
#pragma once

#include "graph/graph.h"

typedef struct {
    const char *name;
    int required_inputs, allowed_inputs;
    size_t parameter_bytes;
    bool mixes_rows; // It needs every token's row of its inputs, whichever rows are wanted.
    // Checks the parameters and the inputs' widths, and sets the width. The node comes with its inputs' rows and its
    // first input's width.
    bool (*shape)(const Graph *graph, Node *node, Error *error);
} OpRule;

const OpRule *op_rule(Op op);
