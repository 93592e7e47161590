#include "tensor/winograd.h"

static const double forward_4[] = {1, 0, 0, 0.5, 0.5, 0.5, 0.5, -0.5, 0.5, 0, 0, 1};
static const double forward_6[] = {
    1 / 4.0,  0,        0,       -1 / 6.0, -1 / 6.0,  -1 / 6.0, -1 / 6.0, 1 / 6.0, -1 / 6.0,
    1 / 24.0, 1 / 12.0, 1 / 6.0, 1 / 24.0, -1 / 12.0, 1 / 6.0,  0,        0,       1,
};

// Left inverses of those.
static const double backward_4[] = {1, 0, 0, 0, 0, 1, -1, 0, 0, 0, 0, 1};
static const double backward_6[] = {4, 0, 0, 0, 0, 0, 0, -3, 3, 0, 0, 0, 0, 0, 0, 0, 0, 1};

// out = M x Mᵀ, where M is [rows][columns].
static void sandwich(const double *matrix, int rows, int columns, const double *x, double *out) {
    for (int i = 0; i < rows; i++) {
        double half[6] = {0};
        for (int k = 0; k < columns; k++)
            for (int j = 0; j < columns; j++)
                half[j] += matrix[i * columns + k] * x[k * columns + j];
        for (int j = 0; j < rows; j++) {
            out[i * rows + j] = 0;
            for (int k = 0; k < columns; k++)
                out[i * rows + j] += half[k] * matrix[j * columns + k];
        }
    }
}

void winograd_transform(int side, const double weights[9], double *transformed) {
    sandwich(side == 4 ? forward_4 : forward_6, side, 3, weights, transformed);
}

void winograd_restore(int side, const double *transformed, double weights[9]) {
    sandwich(side == 4 ? backward_4 : backward_6, 3, side, transformed, weights);
}
