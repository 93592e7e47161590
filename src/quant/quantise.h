// From floats to stored weights. The bytes are the same on every processor.
#pragma once

#include "quant/format.h"

// The largest magnitude that it takes.
float format_limit(const Format *format);
bool floats_are_within(const float *values, size_t count, float limit); // A NaN is not.

// Stores `count` values, whole rows of `columns`, as a float type, Q4_0, Q5_0, Q5_1, Q8_0, Q2_K to Q6_K, IQ4_NL or
// IQ4_XS. `importance` is NULL, or says for each column what its
// squared error costs: positive numbers with a mean near 1.
void format_from_floats(const Format *format, const float *values, size_t count, int columns, const float *importance,
                        void *stored);
