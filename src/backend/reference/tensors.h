// Tensor ops see their operands as row-major doubles, whatever the types and layouts.
#pragma once

#include "backend/backend.h"

typedef struct {
    const Graph *graph;
    const Node *node;
    const Descriptor *tensors[MAX_INPUTS]; // For their sizes and types. NULL where there is no input, as is `in`.
    const double *in[MAX_INPUTS];
    double *out; // Zeros at first, and never empty. It is then rounded to the node's type, as element_write does.
} Operands;

// False if memory runs out.
typedef bool TensorOp(const Operands *operands);
TensorOp reference_gemm, reference_rnn;

Backend *reference_open_tensors(const Graph *graph, Error *error);
