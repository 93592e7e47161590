// The causal convolution of recurrent layers: each column with its own past.
#pragma once

#include "graph/ops/rows.h"

// Its state is the last inputs, oldest first: [length − 1][state_stride(width)].
typedef struct {
    const Weight *taps; // [width][length]; the last tap meets the token itself.
    const Weight *bias; // May be NULL.
    Activation activation;
} Convolve;
