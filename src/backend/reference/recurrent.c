#include "backend/reference/recurrent.h"

#include <math.h>
#include <stdlib.h>

#include "graph/scalar.h"

bool reference_convolve(const Row *row) {
    const Convolve *convolve = &row->node->convolve;
    int width = row->node->width, past = convolve->taps->columns - 1;
    float *biases = calloc((size_t)width + past + 1, sizeof(float));
    if (!biases)
        return false;
    float *taps = biases + width, *state = row_state(row);
    if (convolve->bias)
        weight_row_to_floats(convolve->bias, 0, biases);
    for (int column = 0; column < width; column++) {
        weight_row_to_floats(convolve->taps, column, taps);
        double sum = biases[column] + (double)taps[past] * row->in[0][column];
        for (int i = 0; i < past; i++) {
            float *slot = state + i * state_stride(width) + column;
            sum += (double)taps[i] * *slot;
            *slot = i + 1 < past ? slot[state_stride(width)] : row->in[0][column];
        }
        row->out[column] = scalar_activate(convolve->activation, (float)sum);
    }
    free(biases);
    return true;
}

void reference_scan(const Row *row) {
    const Scan *scan = &row->node->scan;
    const float *const *in = row->in;
    float *state = row_state(row);
    int width = row->node->width, length = scan->state_length;
    for (int column = 0; column < width; column++, state += length) {
        int head = column / (width / scan->head_count), first = column / (width / scan->group_count) * length;
        double x = in[SCAN_X][column], step = in[SCAN_STEPS][head], sum = in[SCAN_SKIPS][head] * x;
        for (int i = 0; i < length; i++) {
            double rate = in[SCAN_RATES][scan->by_column ? head * length + i : head];
            state[i] = (float)(exp(step * rate) * state[i] + step * x * in[SCAN_B][first + i]);
            sum += (double)state[i] * in[SCAN_C][first + i];
        }
        row->out[column] = (float)(sum * scalar_activate(ACTIVATION_SILU, in[SCAN_GATE][column]));
    }
}
