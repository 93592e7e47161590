// What the ops that work on single numbers mean, for folding constants and for the reference backend.
#pragma once

#include "graph/graph.h"

float scalar_activate(Activation activation, float x);

bool op_is_elementwise(Op op);

// One element of an elementwise node's result. `b` is ignored by ops with one input.
float scalar_apply(const Node *node, float a, float b);
