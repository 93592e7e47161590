// Runs one sequence straight on a backend, cut into steps in one of several ways.
#pragma once

#include "support/sketch.h"

typedef enum {
    CUT_WHOLE,      // The longest steps that there can be.
    CUT_GROWING,    // 1, 2, 3, ... tokens.
    CUT_LAST_ALONE, // As a reply starts.
    CUT_CROWDED,    // At random, between the spans of two other sequences, and with some wanted rows left out.
} Cut;

typedef struct {
    const char *backend;
    int threads;
    Cut cut;
    bool dirty_pages; // They start full of NaNs.
} Manner;

typedef struct {
    const int32_t *tokens;
    int count, wanted;
    int whole;   // This many of the last tokens are one bidirectional span, however the others are cut.
    int padding; // Of that span.
} Prompt;

typedef struct {
    int rows, width;
    float *values;
    bool *given; // By row.
} Outputs;

// The outputs live in `arena`.
Outputs play(const Graph *graph, Prompt prompt, Manner manner, Arena *arena);

static inline float *output_row(Outputs outputs, int row) {
    return outputs.values + (size_t)row * outputs.width;
}

static inline bool rows_equal(Outputs a, Outputs b, int row) {
    return memcmp((const void *)output_row(a, row), (const void *)output_row(b, row), a.width * sizeof(float)) == 0;
}
