// The layers of Mamba and Mamba 2, alone or in a hybrid.
#pragma once

#include "models/net/recurrent.h"

// The mixers, from "ssm_in" to "ssm_out". Mamba may normalise its steps, B and C.
typedef enum { SELECTION_PLAIN, SELECTION_NORMED, SELECTION_NORMED_WITH_GAINS } Selection;
Value mamba_mixer(Block b, Selection selection, Value x);
Value mamba2_mixer(Block b, Value x);

// The rows for a mixer's tensors, given its name in a layer.
// clang-format off
#define MAMBA_TENSORS(mixer) \
    {"blk.#.ssm_in", "layers.#." mixer ".in_proj", UNCHANGED}, \
    {"blk.#.ssm_conv1d", "layers.#." mixer ".conv1d", UNCHANGED}, \
    {"blk.#.ssm_x", "layers.#." mixer ".x_proj", UNCHANGED}, \
    {"blk.#.ssm_dt", "layers.#." mixer ".dt_proj", UNCHANGED}, \
    {"blk.#.ssm_dt.bias", "layers.#." mixer ".dt_bias", UNCHANGED}, \
    {"blk.#.ssm_a", "layers.#." mixer ".A_log", NEGATED_EXP}, \
    {"blk.#.ssm_d", "layers.#." mixer ".D", UNCHANGED}, \
    {"blk.#.ssm_norm", "layers.#." mixer ".norm", UNCHANGED}, \
    {"blk.#.ssm_out", "layers.#." mixer ".out_proj", UNCHANGED}

// The mixer's settings, as hybrids spell them.
#define HYBRID_MAMBA_KEYS \
    {"ssm.conv_kernel", "mamba_d_conv"}, \
    {"ssm.state_size", "mamba_d_state"}, \
    {"ssm.group_count", "mamba_n_groups"}, \
    {"expand", "mamba_expand"}, \
    {"use_conv_bias", "mamba_conv_bias"}
// clang-format on
