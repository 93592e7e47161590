// Recurrent networks on tensors.
#pragma once

#include "tensor/descriptor.h"

// OP_RNN's inputs.
enum { RNN_X, RNN_INPUT_WEIGHTS, RNN_STATE_WEIGHTS, RNN_BIAS, RNN_STATES, RNN_WEIGHT_SCALES };

// Its result is a vector of floats: the outputs, the last states, and then room to work in.
typedef struct {
    inlay_cell cell;
    int activation; // An Activation.
    bool reverse;
    float data_scale, data_shift;
    // The op's rule works these out.
    int steps, batch, input_size, size, layers, directions, gates, state_count;
    int64_t states_at, sums_at, sums_stride, resets_at, codes_at; // In floats, within the result.
} Rnn;

enum { RNN_UNIT = 64 }; // The room to work in pads `size` to this.

static inline int rnn_bias_gates(const Rnn *rnn) {
    return rnn->gates + (rnn->cell == INLAY_GRU);
}
