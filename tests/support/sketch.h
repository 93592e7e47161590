// Small graphs with seeded random weights. Whatever fails here ends the program, so tests need no error handling.
#pragma once

#include "base/sizes.h"
#include "graph/graph.h"

// Tokens below VOCABULARY are ordinary. Each input gives NAN_TOKEN the row of token 0, with a NaN in its middle.
enum { VOCABULARY = 61, NAN_TOKEN = VOCABULARY };

// A zeroed Sketch is ready to use.
typedef struct {
    Graph graph;
    Arena arena;
    uint64_t seed;
} Sketch;

void sketch_free(Sketch *sketch);

_Noreturn void give_up(const Error *error);

static inline void require(bool done, const Error *error) {
    if (!done)
        give_up(error);
}

void *allocate(Arena *arena, size_t count, size_t size);

uint32_t random_below(uint64_t *seed, uint32_t limit);
int32_t *random_tokens(Sketch *sketch, int count);

// No weight is above this in magnitude, nor is its scaled code plus its min.
#define LARGEST_WEIGHT 1.5

// A quantised matrix starts with rows of extreme codes, and one with subnormal scales.
Weight *random_weight(Sketch *sketch, const char *name, FormatId format, int rows, int columns);
Projection random_projection(Sketch *sketch, const char *name, FormatId format, int rows, int columns, bool biased);

Value put(Sketch *sketch, Node node);

// These three lie within ±1. Int8 and BF16 hold an exact input without loss, and some of its tokens are all ±127.
Value random_input(Sketch *sketch, int width);
Value exact_input(Sketch *sketch, int width);
Value random_constant(Sketch *sketch, int width);

Value random_matmul(Sketch *sketch, Value x, const char *name, FormatId format, int rows);
Rope usual_rope(Sketch *sketch, int head_size, int pair_count, bool neighbours);

// Makes the value's wanted rows the output.
const Graph *sketch_finish(Sketch *sketch, Value value);

// A whole transformer, as a model would record it.
enum { TRANSFORMER_WIDTH = 64 };
Value random_transformer(Sketch *sketch, FormatId format, int layer_count, int output_width);

static inline Value project(Sketch *sketch, Value x, Projection projection) {
    return put(sketch, (Node){OP_MATMUL, {x}, .matmul = {{projection}, .count = 1}});
}
