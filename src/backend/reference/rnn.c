#include <math.h>
#include <stdlib.h>

#include "backend/reference/tensors.h"
#include "graph/scalar.h"

// One layer in one direction.
typedef struct {
    const Operands *operands;
    const Rnn *rnn;
    int64_t index;
} Layer;

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

// A row times one column of the input's or the state's weights. `coded` rows are u8 already.
static double project(Layer layer, int weights, const double *row, bool coded, int gate, int unit) {
    const Rnn *rnn = layer.rnn;
    const double *scales = layer.operands->in[RNN_WEIGHT_SCALES];
    const int64_t depth = weights == RNN_INPUT_WEIGHTS ? rnn->input_size : rnn->size;
    const int64_t width = (int64_t)rnn->gates * rnn->size, column = (int64_t)gate * rnn->size + unit;
    double sum = 0;
    for (int64_t k = 0; k < depth; k++) {
        double value = row[k];
        if (scales && !coded)
            value = fmin(fmax(nearbyint(value * rnn->data_scale + rnn->data_shift), 0), UINT8_MAX);
        sum += (scales ? value - rnn->data_shift : value) *
               layer.operands->in[weights][(layer.index * depth + k) * width + column];
    }
    return scales ? sum / (scales[column] * rnn->data_scale) : sum;
}

static double bias(Layer layer, int gate, int unit) {
    const double *all = layer.operands->in[RNN_BIAS];
    return all ? all[(layer.index * rnn_bias_gates(layer.rnn) + gate) * layer.rnn->size + unit] : 0;
}

static double from_input(Layer layer, const double *x, int gate, int unit) {
    return project(layer, RNN_INPUT_WEIGHTS, x, layer.index < layer.rnn->directions, gate, unit) +
           bias(layer, gate, unit);
}

static double from_both(Layer layer, const double *x, const double *h, int gate, int unit) {
    return from_input(layer, x, gate, unit) + project(layer, RNN_STATE_WEIGHTS, h, false, gate, unit);
}

// `cell` is an LSTM's second state, and `reset` has room for a row.
static void step(Layer layer, const double *x, const double *h, double *cell, double *reset, double *next) {
    const Rnn *rnn = layer.rnn;
    for (int i = 0; i < rnn->size && rnn->cell == INLAY_GRU_RESET_FIRST; i++)
        reset[i] = sigmoid(from_both(layer, x, h, 1, i)) * h[i];
    for (int i = 0; i < rnn->size; i++) {
        const double first = from_both(layer, x, h, 0, i);
        if (rnn->cell == INLAY_VANILLA_RNN) {
            next[i] = rnn->activation ? scalar_activate((Activation)rnn->activation, first) : tanh(first);
        } else if (rnn->cell == INLAY_LSTM) {
            cell[i] =
                sigmoid(from_both(layer, x, h, 1, i)) * cell[i] + sigmoid(first) * tanh(from_both(layer, x, h, 2, i));
            next[i] = sigmoid(from_both(layer, x, h, 3, i)) * tanh(cell[i]);
        } else {
            double past = project(layer, RNN_STATE_WEIGHTS, rnn->cell == INLAY_GRU ? h : reset, false, 2, i);
            if (rnn->cell == INLAY_GRU)
                past = sigmoid(from_both(layer, x, h, 1, i)) * (past + bias(layer, 3, i));
            next[i] = sigmoid(first) * h[i] + (1 - sigmoid(first)) * tanh(from_input(layer, x, 2, i) + past);
        }
    }
}

static void run_layer(Layer layer, double *reset, double *next) {
    const Rnn *rnn = layer.rnn;
    const int64_t direction = layer.index % rnn->directions, state_size = (int64_t)rnn->batch * rnn->size;
    double *states = layer.operands->out + rnn->states_at + layer.index * rnn->state_count * state_size;
    for (int64_t i = 0; i < (int64_t)rnn->steps * rnn->batch; i++) {
        const int64_t time = direction || rnn->reverse ? rnn->steps - 1 - i / rnn->batch : i / rnn->batch;
        const int64_t token = time * rnn->batch + i % rnn->batch;
        double *h = states + i % rnn->batch * rnn->size;
        double *out = layer.operands->out + (token * rnn->directions + direction) * rnn->size;
        const double *x = layer.index < rnn->directions ? layer.operands->in[RNN_X] + token * rnn->input_size : out;
        step(layer, x, h, h + state_size, reset, next);
        memcpy(h, next, rnn->size * sizeof *h);
        memcpy(out, next, rnn->size * sizeof *h);
    }
}

bool reference_rnn(const Operands *operands) {
    const Rnn *rnn = &operands->node->rnn;
    double *room = calloc(rnn->size, 2 * sizeof(double));
    if (!room)
        return false;
    if (operands->in[RNN_STATES])
        memcpy(operands->out + rnn->states_at, operands->in[RNN_STATES],
               descriptor_count(operands->tensors[RNN_STATES]) * sizeof(double));
    for (int index = 0; index < rnn->layers * rnn->directions; index++)
        run_layer((Layer){operands, rnn, index}, room, room + rnn->size);
    free(room);
    return true;
}
