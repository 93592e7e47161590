#pragma once

#include "graph/step.h"

typedef struct {
    const Graph *graph;
    const Step *step;
    float **values; // By Value; each is [rows][width].
} Evaluation;

// Fills the node's value from its inputs'. False if memory runs out.
bool reference_evaluate(const Evaluation *evaluation, Value value);
