// Ops on rows that are cut into slots: one for each expert that a token chose, or for each head.
#pragma once

#include "graph/ops/rows.h"

enum { MAX_EXPERTS = 1024, MAX_CHOSEN = 64 };

// Added to the sum of the chosen scores, which may all be 0.
#define LEAST_TOTAL 1e-20f

// A route is the numbers of the chosen experts, best first and ties to the lower number, and then their weights.
typedef struct {
    int chosen;
    bool sigmoid;    // Or else scores are a softmax.
    bool normalised; // The chosen scores are divided by their sum.
    float factor;    // Multiplies the weights.
    // If there are groups, only the best `open_groups` are chosen from. A group counts as its best `leaders`, 1 or 2.
    int group_count, open_groups, leaders;
} Route;

// With a limit, a gated result is g × sigmoid(slope × g) × (u + 1), where g is at most the limit and u within ± it.
typedef struct {
    float limit, slope;
} Clamp;

// Each slot is multiplied by the matrix that the route names, or without a route, by the slot's own.
typedef struct {
    const Projection *stacks[2]; // `count` each. With both, the result is activation(first) × second.
    int count;
    Activation activation;
    Clamp clamp;
    int slots; // graph_add works this out.
} Routed;

static inline int routed_stack_count(const Routed *routed) {
    return routed->stacks[1] ? 2 : 1;
}
