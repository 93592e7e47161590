#include <math.h>

#include "graph/ops/rules.h"

enum { MAX_SIZE = 1 << 16, MAX_TOKENS = 1 << 24, MAX_LAYERS = 1 << 10 };

static bool check_options(const Rnn *rnn, bool integers, Error *error) {
    if ((unsigned)rnn->cell > INLAY_GRU_RESET_FIRST)
        return fail(error, "the cell %d is unknown", rnn->cell);
    if ((unsigned)rnn->activation > ACTIVATION_EXP || (rnn->activation && rnn->cell != INLAY_VANILLA_RNN))
        return fail(error, "the activation is unknown, or the cell takes none");
    return !integers || (isnormal(rnn->data_scale) && isfinite(rnn->data_shift)) ||
           fail(error, "x is u8, so it needs a data_scale other than 0 and a finite data_shift");
}

static bool find_sizes(Rnn *rnn, const Descriptor *x, const Descriptor *weights, Error *error) {
    if (x->rank != 3 || (x->type != INLAY_F32 && x->type != INLAY_U8))
        return fail(error, "x is %s, expected f32 or u8 [time, batch, channels]", descriptor_text(x).text);
    const int64_t *sizes = weights->sizes;
    if (weights->rank != 5 || sizes[0] < 1 || sizes[0] > MAX_LAYERS || sizes[1] < 1 || sizes[1] > 2)
        return fail(error, "input_weights is %s, expected [1 to %d layers, 1 or 2 directions, inputs, gates, outputs]",
                    descriptor_text(weights).text, MAX_LAYERS);
    if (x->sizes[2] < 1 || x->sizes[2] > MAX_SIZE || sizes[4] < 1 || sizes[4] > MAX_SIZE ||
        larger(x->sizes[0], 1) * larger(x->sizes[1], 1) > MAX_TOKENS)
        return fail(error, "the channels are outside 1 to %d, or x has over %d rows", MAX_SIZE, MAX_TOKENS);
    rnn->steps = (int)x->sizes[0];
    rnn->batch = (int)x->sizes[1];
    rnn->input_size = (int)x->sizes[2];
    rnn->layers = (int)sizes[0];
    rnn->directions = (int)sizes[1];
    rnn->size = (int)sizes[4];
    rnn->gates = rnn->cell == INLAY_VANILLA_RNN ? 1 : rnn->cell == INLAY_LSTM ? 4 : 3;
    rnn->state_count = rnn->cell == INLAY_LSTM ? 2 : 1;
    if (rnn->reverse && rnn->directions == 2)
        return fail(error, "the weights have two directions, so reverse has no meaning");
    return rnn->layers == 1 || rnn->input_size == rnn->size ||
           fail(error, "stacked layers need as many inputs as outputs, but have %d and %d", rnn->input_size, rnn->size);
}

// Returns the result's length.
static int64_t lay_out(Rnn *rnn) {
    const int64_t tokens = (int64_t)rnn->steps * rnn->batch, padded = round_up(rnn->size, RNN_UNIT);
    const int64_t states = (int64_t)rnn->layers * rnn->directions * rnn->state_count * rnn->batch * rnn->size;
    rnn->states_at = tokens * rnn->directions * rnn->size;
    rnn->sums_at = round_up(rnn->states_at + states, RNN_UNIT);
    rnn->sums_stride = rnn->gates * padded + 16; // An odd number of cache lines.
    rnn->resets_at = rnn->sums_at + tokens * rnn->sums_stride;
    rnn->codes_at = rnn->resets_at + rnn->batch * padded;
    return rnn->codes_at + (tokens + rnn->batch) * padded / 4;
}

bool rnn_shape(const Graph *graph, Node *node, Error *error) {
    Rnn *rnn = &node->rnn;
    const Descriptor *x = input_tensor(graph, node, RNN_X);
    const bool integers = x->type == INLAY_U8;
    if (!check_options(rnn, integers, error) ||
        !find_sizes(rnn, x, input_tensor(graph, node, RNN_INPUT_WEIGHTS), error))
        return false;
    if (integers != (node->inputs[RNN_WEIGHT_SCALES] != NO_VALUE))
        return fail(error, "weight_scales go with a u8 x, and only with it");
    const Type type = integers ? INLAY_S8 : INLAY_F32;
    const int64_t layers = rnn->layers, directions = rnn->directions, size = rnn->size;
    const int64_t input_weights[] = {layers, directions, rnn->input_size, rnn->gates, size};
    const int64_t state_weights[] = {layers, directions, size, rnn->gates, size};
    const int64_t bias[] = {layers, directions, rnn_bias_gates(rnn), size};
    const int64_t states[] = {layers, directions, rnn->state_count, rnn->batch, size};
    return expect_tensor(graph, node, RNN_INPUT_WEIGHTS, "input_weights", type, 5, input_weights, error) &&
           expect_tensor(graph, node, RNN_STATE_WEIGHTS, "state_weights", type, 5, state_weights, error) &&
           expect_tensor(graph, node, RNN_BIAS, "the bias", INLAY_F32, 4, bias, error) &&
           expect_tensor(graph, node, RNN_STATES, "states", INLAY_F32, 5, states, error) &&
           expect_tensor(graph, node, RNN_WEIGHT_SCALES, "weight_scales", INLAY_F32, 2, state_weights + 3, error) &&
           descriptor_any(&node->tensor, INLAY_F32, 1, &(int64_t){lay_out(rnn)}, error);
}
