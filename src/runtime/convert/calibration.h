// Measures, on a text, the mean square of every matrix's inputs: an error in a column costs that much.
#pragma once

#include "files/blueprint.h"
#include "runtime/engine/engine.h"

// A zeroed one may be closed.
typedef struct {
    Graph graph; // The model's, whose output is now one row with all the mean squares.
    Buffer taps; // Where each matrix's lie in it.
    EngineOptions options;
    Engine *engine;
    float *row;
    double *sums;
} Calibration;

// It reads no weights yet. The model's graph must outlive it.
bool calibration_open(Calibration *calibration, const Graph *model, EngineOptions options, Error *error);
bool calibration_add(Calibration *calibration, const int32_t *tokens, int count, const atomic_bool *cancel,
                     Error *error);

// Gives an importance to each tensor that comes from one of the model's matrices.
bool calibration_apply(const Calibration *calibration, Blueprint *blueprint, Error *error);
void calibration_close(Calibration *calibration);
