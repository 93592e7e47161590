// The vector types, once an instruction set's header has defined LANES. Such a header then gives:
//
//   TILE_STRIPS × TILE_TOKENS  the integer tile, in vectors of rows and in tokens; FLOAT_TOKENS, for the float tile
//   STREAMED_TOKENS            the most that one tile takes while memory is the limit, even if its sums then spill
//   PANEL_GROUPS               how much of K an expanded panel holds, to stay in the first cache
//   multiply_add               a × b + c
//   at_least, at_most          bounds that keep a NaN in x
//   larger_words               of values below 2³¹
//   swap_lanes                 exchanges lanes i and i ^ distance
//   zip                        a0 b0 a1 b1 ..., from the lower or the upper halves
//   widen_*, narrow_*          LANES f16 values or bytes, from and to memory
//   load_first, store_first    less than a vector's bytes; optional, with MASKED_ACCESS
//   look_up_bytes              replaces each byte, which is below 16, by its entry in a table
//   dot_*                      an exact dot product, four bytes a lane at a time, in a form that is the header's own:
//       dot_sum_codes          sums 16 of an input's codes
//       dot_start              from such sums, the start that cancels the weights' zero point
//       dot_raise_start        from the start for narrower weights, that for seven bits: `factor` times the zero point
//       dot_add                adds unsigned weights × signed inputs, for weights of so many bits
//       dot_offset, dot_scale  give float(dot) × scale, rounded once
//   add_byte_products          adds each lane's four unsigned × signed bytes to a plain s32, exactly for all values
//   TOKEN_PAIRS                optional: it multiplies two rows by two tokens, as pair_tile.h describes, with
//       join_halves            a's lower or upper half, and then b's
//       dot_add_pairs          adds 2 × 8 signed weights times 2 × 8 signed inputs
//   OWN_ELEMENTS               optional: it has quicker forms of what typed.h starts with
//   OWN_SHUFFLES               optional: likewise for what typed.h ends with
//   OWN_POWERS                 optional: likewise for the two halves of a power of two in segment.h
//   SETTLE                     computes a value here: moved later, its operands would crowd the registers
//   PEAK_INTEGER, PEAK_FLOAT   the instructions that define the machine's limits
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define unrolled_for _Pragma("GCC unroll 32") for

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

// A sum of codes, in two parts where the instruction set accumulates in 16-bit halves.
typedef struct {
    int lower, upper;
} CodeSum;
