// Stored weights as constants of the IR, without loss.
#pragma once

#include "backend/openvino/ir.h"
#include "base/pool.h"

// The plugins keep codes × scales compressed, and multiply them as integers, only with an integer zero point. So a
// format's min becomes a term of its own: weight = scale × (code − middle) + shift, with one shift for each run.
typedef struct {
    Wire weights;
    Wire shifts; // [..., rows, runs], or 0.
    int run_length;
} Matrix;

// Weights of one format and width, as a matrix whose other axes are `leading`.
Matrix ir_matrix(Ir *ir, const Projection *stack, int count, Shape leading);

// x is [rows, columns]. This gives the sum of each run, which is what the shifts multiply.
Wire ir_run_sums(Ir *ir, Wire x, int columns, Matrix matrix);
Wire ir_project(Ir *ir, Wire x, const Projection *stack, int count);     // Side by side, with their biases.
Wire ir_biases(Ir *ir, const Projection *stack, int count, Shape shape); // 0 if there are none.

Wire ir_floats(Ir *ir, const Weight *weight, Shape shape); // A small one, as f32. 0 for NULL.

// Fills a zeroed buffer of the IR's `weights_size`.
bool ir_fill_weights(const Ir *ir, uint8_t *buffer, int threads, Error *error);

// Four independent lanes keep up with memory. It guards against accidents, not against forgers.
typedef struct {
    uint64_t lanes[4];
} Digest;

void digest_add(Digest *digest, const void *bytes, size_t size);

// Adds all that the weights buffer is made from.
bool ir_digest_weights(const Ir *ir, Digest *digest, Error *error);
