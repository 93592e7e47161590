// Expert FFNs. A model reads their settings, changes whatever differs, and records them:
//
//     Experts e = experts(b);
//     e.gated = false;
//     x = add(b, x, expert_ffn(b, e, rms_norm(b, "ffn_norm", x)));
#pragma once

#include "models/net/blocks.h"

typedef struct {
    int count, width;
    int shared_width; // Of the FFN that every token takes as well; 0 for none.
    Route route;
    bool selection_bias; // "exp_probs_b.bias" is added to the scores for choosing, but not for weighing.
    const Weight *gains; // Multiply each expert's weight. May be NULL.
    bool gated;
    Activation activation;
    Clamp clamp;
} Experts;

// Gated experts with the configured activation, and softmax scores that are normalised over the chosen unless the
// settings say otherwise.
Experts experts(Block b);

// As above, but with sigmoid or softmax scores, groups, normalising and scaling as DeepSeek's settings give them.
Experts grouped_experts(Block b, bool sigmoid);

// The routed experts, plus the shared one if there is one. All take biases as `b.bias` says.
Value expert_ffn(Block b, Experts e, Value x);

// Its parts, for a model whose router, experts and shared expert have different inputs.
Value route(Block b, Experts e, Value x);
Value routed_ffn(Block b, Experts e, Value x, Value routes);
Value shared_ffn(Block b, Experts e, Value x); // Scaled by the sigmoid of "ffn_gate_inp_shexp", if that is stored.

// `count` matrices with their biases, from one tensor or from a tensor each. NULL after a failure.
const Projection *bind_stack(Block b, const char *name, int count, int64_t rows, int64_t columns);
void note_stack(Block b, const char *name, const Projection *stack, int count); // For a transcript.

// Of every `step` rows of a matrix, `run` rows from `first`.
const Weight *weight_runs(Block b, const Weight *matrix, int first, int run, int step);
