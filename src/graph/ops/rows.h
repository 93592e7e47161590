// The parameters of the ops that make each row from its token, or from the same row of their inputs.
#pragma once

#include "graph/weight.h"

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_SILU,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_RELU,
    ACTIVATION_RELU_SQUARED,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_SOFTPLUS, // ln(1 + eˣ)
    ACTIVATION_EXP,
} Activation;

typedef struct {
    const Weight *table;
    bool by_position, by_type;
    bool by_image; // Row 1 for a token that sees an image's keys, or else row 0.
} Lookup;

typedef struct {
    const Weight *weight, *bias; // The bias may be NULL.
} Projection;

enum { MAX_PROJECTIONS = 4 };

// A model gives one projection. Passes merge several, whose outputs then lie side by side, and fuse the rest.
typedef struct {
    Projection projections[MAX_PROJECTIONS];
    int count;
    Activation activation;
    bool gated; // The result is activation(first projection) × second projection.
} Matmul;

typedef struct {
    int span; // Each stretch of this many columns is normalised alone.
    float epsilon;
    bool centred; // Layer norm subtracts the mean; RMS norm does not.
} Norm;

typedef struct {
    int first, count;
} Slice;
