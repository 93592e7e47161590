// Recurrent networks: a loop for each layer and direction, with the input's products taken out of it.
#include "backend/openvino/ops/tensors.h"

// One layer in one direction.
typedef struct {
    Ir *ir;
    const Rnn *rnn;
    Wire state_weights; // [size, gates × size], already scaled if they were integers.
    Wire last_bias;     // The one that a GRU adds inside its reset.
    bool is_quantised;
} Cell;

static Wire gates(const Cell *cell, Wire x, int first, int end) {
    return ir_slice(cell->ir, x, -1, (int64_t)first * cell->rnn->size, (int64_t)end * cell->rnn->size);
}

// What integer weights multiply: the values' u8 codes, less the shift.
static Wire coded(const Cell *cell, Wire x, bool is_code) {
    Ir *ir = cell->ir;
    if (!cell->is_quantised)
        return x;
    Wire shift = ir_float(ir, cell->rnn->data_shift);
    if (!is_code) {
        x = LAYER_WITH(ir, "Round", "mode=\"half_to_even\"", ir_add(ir, ir_scale(ir, x, cell->rnn->data_scale), shift));
        x = LAYER_WITH(ir, "Clamp", "min=\"0\" max=\"255\"", x);
    }
    return LAYER(ir, "Subtract", x, shift);
}

static Wire from_state(const Cell *cell, Wire h, int first, int end) {
    return ir_matmul(cell->ir, coded(cell, h, false), gates(cell, cell->state_weights, first, end), false);
}

static Wire sigmoid_gate(const Cell *cell, Wire sums, int gate) {
    return LAYER(cell->ir, "Sigmoid", gates(cell, sums, gate, gate + 1));
}

static Wire gru_step(const Cell *cell, Wire x, Wire h) {
    Ir *ir = cell->ir;
    Wire sums = ir_add(ir, gates(cell, x, 0, 2), from_state(cell, h, 0, 2));
    Wire update = sigmoid_gate(cell, sums, 0), reset = sigmoid_gate(cell, sums, 1);
    Wire past = cell->rnn->cell == INLAY_GRU
                    ? ir_multiply(ir, ir_add(ir, from_state(cell, h, 2, 3), cell->last_bias), reset)
                    : from_state(cell, ir_multiply(ir, reset, h), 2, 3);
    Wire fresh = LAYER(ir, "Tanh", ir_add(ir, gates(cell, x, 2, 3), past));
    return ir_add(ir, fresh, ir_multiply(ir, update, LAYER(ir, "Subtract", h, fresh)));
}

// From [states, batch, size] to the same, with the output first.
static Wire step(const Cell *cell, Wire x, Wire states) {
    Ir *ir = cell->ir;
    const Rnn *rnn = cell->rnn;
    Wire h = ir_slice(ir, states, 0, 0, 1);
    if (rnn->gates == 3)
        return gru_step(cell, x, h);
    Wire sums = ir_add(ir, x, from_state(cell, h, 0, rnn->gates));
    if (rnn->cell == INLAY_VANILLA_RNN)
        return ir_activate(ir, sums, rnn->activation ? (Activation)rnn->activation : ACTIVATION_TANH);
    Wire kept = ir_multiply(ir, ir_slice(ir, states, 0, 1, 2), sigmoid_gate(cell, sums, 1));
    Wire c = ir_add(ir, kept, ir_multiply(ir, LAYER(ir, "Tanh", gates(cell, sums, 2, 3)), sigmoid_gate(cell, sums, 0)));
    return ir_concat(ir, ir_multiply(ir, LAYER(ir, "Tanh", c), sigmoid_gate(cell, sums, 3)), c, 0);
}

// The part of an input that belongs to this layer and direction, or 0.
static Wire own_part(Translation *t, const Node *node, int input, int index, Shape shape) {
    Ir *ir = &t->ir;
    Wire all = float_operand(t, node, input);
    return all ? ir_gather(ir, ir_reshape(ir, all, shape_join(SHAPE(ANY_SIZE), shape)), ir_integer(ir, index), 0) : 0;
}

static Wire own_weights(Translation *t, const Node *node, int input, int index, int depth) {
    Ir *ir = &t->ir;
    int64_t width = (int64_t)node->rnn.gates * node->rnn.size;
    Wire weights = own_part(t, node, input, index, SHAPE(depth, width)),
         scales = float_operand(t, node, RNN_WEIGHT_SCALES);
    if (!scales)
        return weights;
    return LAYER(ir, "Divide", weights, ir_scale(ir, ir_reshape(ir, scales, SHAPE(width)), node->rnn.data_scale));
}

// Gives the outputs; and as the next wire, the last states.
static Wire run_layer(Translation *t, const Node *node, int index, Wire x) {
    Ir *ir = &t->ir;
    const Rnn *rnn = &node->rnn;
    int64_t width = (int64_t)rnn->gates * rnn->size;
    Cell cell = {ir, rnn, .is_quantised = node->inputs[RNN_WEIGHT_SCALES] != NO_VALUE};
    Shape of_states = SHAPE(rnn->state_count, rnn->batch, rnn->size);
    Wire bias = own_part(t, node, RNN_BIAS, index, SHAPE((int64_t)rnn_bias_gates(rnn) * rnn->size));
    Wire sums = ir_matmul(ir, coded(&cell, x, index < rnn->directions),
                          own_weights(t, node, RNN_INPUT_WEIGHTS, index, rnn->input_size), false);
    sums = ir_add(ir, sums, bias ? gates(&cell, bias, 0, rnn->gates) : 0);
    Wire last_bias = bias && rnn->cell == INLAY_GRU ? gates(&cell, bias, 3, 4) : 0;
    Wire weights = own_weights(t, node, RNN_STATE_WEIGHTS, index, rnn->size),
         first = own_part(t, node, RNN_STATES, index, of_states);

    Loop loop = loop_begin(ir, first ? first : ir_zeros(ir, ELEMENT_F32, of_states), of_states,
                           index % rnn->directions || rnn->reverse);
    cell.state_weights = loop_whole(&loop, weights, SHAPE(rnn->size, width));
    cell.last_bias = last_bias ? loop_whole(&loop, last_bias, SHAPE(rnn->size)) : 0;
    Wire states = step(&cell, loop_row(&loop, sums, SHAPE(1, rnn->batch, width)), loop.state);
    return loop_end(&loop, ir_slice(ir, states, 0, 0, 1), states);
}

Wire translate_rnn(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Rnn *rnn = &node->rnn;
    Wire x = float_operand(t, node, RNN_X), outputs[2] = {x, rnn->directions == 2 ? x : 0}, states = 0;
    for (int index = 0; index < rnn->layers * rnn->directions; index++) {
        Wire *output = &outputs[index % rnn->directions];
        *output = run_layer(t, node, index, *output);
        states = ir_concat(ir, states, ir_reshape(ir, *output + 1, SHAPE(ANY_SIZE)), 0);
    }
    Wire all = ir_concat(ir, ir_reshape(ir, ir_concat(ir, outputs[0], outputs[1], 2), SHAPE(ANY_SIZE)), states, 0);
    int64_t used = rnn->states_at + (int64_t)rnn->layers * rnn->directions * rnn->state_count * rnn->batch * rnn->size;
    return ir_pad(ir, all, SHAPE(0), SHAPE(node->tensor.sizes[0] - used), ir_float(ir, 0));
}
