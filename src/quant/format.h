// The ways in which weights are stored: four float types, and block formats that hold small integer codes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The values are GGUF's.
typedef enum {
    FORMAT_F32 = 0,
    FORMAT_F16 = 1,
    FORMAT_Q4_0 = 2,
    FORMAT_Q4_1 = 3,
    FORMAT_Q5_0 = 6,
    FORMAT_Q5_1 = 7,
    FORMAT_Q8_0 = 8,
    FORMAT_Q2_K = 10,
    FORMAT_Q3_K = 11,
    FORMAT_Q4_K = 12,
    FORMAT_Q5_K = 13,
    FORMAT_Q6_K = 14,
    FORMAT_IQ2_XXS = 16,
    FORMAT_IQ2_XS = 17,
    FORMAT_IQ3_XXS = 18,
    FORMAT_IQ1_S = 19,
    FORMAT_IQ4_NL = 20,
    FORMAT_IQ3_S = 21,
    FORMAT_IQ2_S = 22,
    FORMAT_IQ4_XS = 23,
    FORMAT_IQ1_M = 29,
    FORMAT_BF16 = 30,
    FORMAT_TQ1_0 = 34,
    FORMAT_TQ2_0 = 35,
    FORMAT_MXFP4 = 39,
    FORMAT_NVFP4 = 40,
    FORMAT_Q1_0 = 41,
    FORMAT_Q2_0 = 42,
    FORMAT_F8 = 256, // E4M3. GGUF lacks it, and a Weight of it has scales.
} FormatId;

enum { UNPACKED_LENGTH = 256 };
enum { QUANTISED_GROUP = 32 }; // The inputs of quantised weights have a scale for this many columns.

// Up to 256 weights of any block format, in one shape. Each block has a scale and a min, and each run of codes in it
// may have a factor for both:
//
//     weight = scale × scale_factor × (code − zero) − min × min_factor
//
// Codes are unsigned. `zero` is the middle of their range, or 0 in formats that have a min. In a format with a
// table, the code's entry takes the place of the difference.
typedef struct {
    uint8_t codes[UNPACKED_LENGTH];
    uint16_t scales[16], mins[8];              // One a block, as ScaleKind says.
    int8_t scale_factors[16], min_factors[16]; // One a run; unset where a block is a single run.
} Unpacked;

typedef enum {
    SCALE_HALF,     // f16
    SCALE_EXPONENT, // A byte e that stands for 2^(e − 128).
    SCALE_EACH_RUN, // In place of factors, every run has an f16 that is 0 or normal, and has only bits 14 to 7.
} ScaleKind;

typedef struct {
    FormatId id;
    const char *name;
    int block_length, block_bytes; // A float type has blocks of one weight.
    int code_bits, run_length;
    bool has_min;
    // Unpacks consecutive blocks, as many as fit in an Unpacked at most. NULL for the float types.
    void (*unpack)(const uint8_t *restrict blocks, int count, Unpacked *restrict out);
    const int8_t *table; // 16 entries that fit in `table_bits` bits, or NULL.
    int table_bits;
    ScaleKind scale_kind;
    int scale_shift;     // With a table and factors, the scale is divided by 2 to this power.
    bool shares_top_bit; // Each eight codes have the same.
} Format;

// NULL for an id that Inlay does not read.
const Format *format_find(uint32_t id);

static inline bool format_is_quantised(const Format *format) {
    return format->unpack != NULL;
}

// Here and below, `count` is a number of weights that the block length divides.
static inline size_t format_bytes(const Format *format, size_t count) {
    return count / format->block_length * format->block_bytes;
}

// A float type may be widened in place, from the start of `out`.
void format_to_floats(const Format *format, const void *stored, size_t count, float *out);

// Makes `count` MXFP4 blocks from the parts that safetensors keeps apart, where each byte holds two neighbours.
void mxfp4_from_parts(const uint8_t *restrict pairs, const uint8_t *restrict exponents, int count,
                      uint8_t *restrict block);
