// Products of tensors.
#pragma once

#include "quant/format.h"
#include "tensor/compressed.h"

// OP_GEMM's inputs. It has GEMM_B, or else GEMM_BLOCKS.
enum { GEMM_A, GEMM_B, GEMM_BIAS, GEMM_SCALES, GEMM_TOKEN_SCALES, GEMM_INTO, GEMM_BLOCKS };

typedef struct {
    const Format *format;  // Of GEMM_BLOCKS, which is u8 [n][a row's bytes].
    Compressed compressed; // If it has a codec, GEMM_B is its bytes.
    Type type;             // Of the result.
    int activation;        // An Activation.
    bool transpose_a, transpose_b, einsum, shuffle_k;
} Gemm;

enum { MAX_BATCH_AXES = MAX_RANK - 2 };

// Which of a tensor's axes are its matrices' rows and columns. The others count the matrices.
typedef struct {
    int row, column;
} MatrixAxes;

// Sizes, or steps in elements. The last batch axis comes first.
typedef struct {
    int64_t row, column, batch[MAX_BATCH_AXES];
} Matrices;

MatrixAxes gemm_a_axes(const Gemm *gemm, int rank);      // m, k
MatrixAxes gemm_b_axes(const Gemm *gemm, int rank);      // k, n
MatrixAxes gemm_result_axes(const Gemm *gemm, int rank); // m, n

// `values` has one for each axis. Batch axes that the tensor lacks get `absent`.
Matrices matrices_of(const int64_t *values, int rank, MatrixAxes axes, int64_t absent);

// An axis of size 1 has a step of 0, and so is broadcast.
Matrices matrix_steps(const Descriptor *tensor, MatrixAxes axes);

// The token scales', as if they had the result's last axis too.
Matrices token_scale_steps(const Gemm *gemm, const Descriptor *scales);

// Where matrix number `index` starts.
static inline int64_t batch_offset(const Matrices *sizes, const Matrices *steps, int64_t index) {
    int64_t offset = 0;
    for (int axis = 0; index > 0; index /= sizes->batch[axis++])
        offset += index % sizes->batch[axis] * steps->batch[axis];
    return offset;
}

static inline int64_t batch_count(const Matrices *sizes) {
    int64_t count = 1;
    for (int axis = 0; axis < MAX_BATCH_AXES; axis++)
        count *= sizes->batch[axis];
    return count;
}
