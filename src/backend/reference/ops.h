#pragma once

#include "graph/step.h"

typedef struct {
    const Graph *graph;
    const Step *step;
    float **values; // By Value; each is [rows][width].
} Evaluation;

// One row of one node.
typedef struct {
    const Evaluation *evaluation;
    const Node *node;
    Place place;
    const float *in[MAX_INPUTS];
    float *out;
} Row;

const Node *input_node(const Row *row, int index);
double dot_product(const float *a, const float *b, int count);

// The node's state before the row's token, to be updated in place. Call it once a row.
float *row_state(const Row *row);

// Fills the node's value from its inputs'. False if memory runs out.
bool reference_evaluate(const Evaluation *evaluation, Value value);
