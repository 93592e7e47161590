// Mamba's selective scan. Each column x has a vector of state, and for each token:
//
//     state = exp(step × rate) × state + step × x × B
//     result = (state · C + skip × x) × silu(gate)
//
// The columns of a head share a step, a skip and one rate, and the heads of a group share B and C.
#pragma once

#include <stdbool.h>

enum { SCAN_X, SCAN_STEPS, SCAN_B, SCAN_C, SCAN_GATE, SCAN_RATES, SCAN_SKIPS, SCAN_INPUT_COUNT };

// The state has room for each head, or else for all columns, to be padded to this many.
enum { SCAN_PADDING = 32 };

typedef struct {
    int group_count;
    bool by_column; // Each column is a head, with a rate for each element of its state. There is one group.
    // graph_add works these out.
    int head_count, state_length;
} Scan;
