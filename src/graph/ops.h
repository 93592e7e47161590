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
