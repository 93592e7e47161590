// What the files of the tensor matmul share. As in the models' matmul, a "token" is a row of a and of the result, and a
// "row" is one of the weights' n outputs.
#pragma once

#include "backend/cpu/kernels/matmul/packed.h"
#include "backend/cpu/kernels/ops.h"

// Weights of this size for each thread stay in the second cache from one run to the next.
enum { CACHED_BYTES = 768 << 10 };

// The descriptor of packed.h's bands. `order` is a tag's letters for the outer axes: n's is a capital, and k's is last.
Descriptor ISA(band_layout)(const Descriptor *weights, const char *order, int n_axis);

// Such a tensor's matrix, without its data.
Packed ISA(band_matrix)(Type type, int rows, int columns);

typedef struct {
    _Alignas(ALIGNMENT) Packed matrix;
    Matrices sizes, a, b, c, token_scales, compensation; // All but `sizes` are steps.
    Type a_type, b_type, bias_type;
    int depth;
    size_t compensation_at; // From b's first element; 0 if a is not s8.
    // An item is a unit of rows for a block of tokens of one matrix.
    int threads, block_tokens, block_count, unit_rows, unit_count, item_count;
    bool alone, in_shares; // How threads get their items.
    bool cached;           // As a Product's.
    bool thin;             // It has too few rows for the tiles.
    int64_t in_place_end;  // A token that starts before this byte of a is read where it lies. The others are staged.
    // Places in a worker's scratch. A token's staged input has `staged_stride` bytes.
    size_t staged_stride, staged_at, floats_at, expanded_at, tile_at, band_at, scratch_bytes;
} Plan;

void ISA(plan_gemm)(const Call *call, Plan *plan);

// Cuts the plan for another number of threads. Its scratch serves any.
void ISA(share_gemm)(Plan *plan, int threads);
