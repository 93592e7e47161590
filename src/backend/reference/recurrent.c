#include "backend/reference/recurrent.h"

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
