// The search for scales, mins and codes, which is the same for every block format.
#pragma once

#include "quant/format.h"

enum { FIT_RUNS = 32, FIT_LONGEST_RUN = 32 };

// A batch of runs, each in a column, so that every loop has a run in each vector lane. Unused columns are zeros.
typedef struct {
    _Alignas(64) float values[FIT_LONGEST_RUN][FIT_RUNS];
    float importance[FIT_LONGEST_RUN][FIT_RUNS];
    bool is_calibrated; // Otherwise every importance is 1.
} Runs;

// Fills an Unpacked for every 256 weights of the batch. `factor_bits` is the width of a run's factors, if it has any.
void fit_runs(const Format *format, int factor_bits, const Runs *runs, Unpacked *out);
