// The ways in which weights are stored: three float types, and block formats that hold small integer codes.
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
    FORMAT_Q4_K = 12,
    FORMAT_Q5_K = 13,
    FORMAT_Q6_K = 14,
    FORMAT_BF16 = 30,
    FORMAT_MXFP4 = 39,
} FormatId;

enum { UNPACKED_LENGTH = 256 };
enum { QUANTISED_GROUP = 32 }; // The inputs of quantised weights have a scale for this many columns.

// Up to 256 weights of any block format, in one shape. Each block has a scale and a min, and each run of codes in it
// may have a factor for both:
//
//     weight = scale × scale_factor × (code − zero) − min × min_factor
//
// Codes are unsigned. `zero` is the middle of their range, or 0 in formats that have a min. In a format with a
// table, the code's entry takes its place.
typedef struct {
    uint8_t codes[UNPACKED_LENGTH];
    uint16_t scales[8], mins[8];               // One a block: f16, or an exponent e that stands for 2^(e − 128).
    int8_t scale_factors[16], min_factors[16]; // One a run; unset where a block is a single run.
} Unpacked;

typedef struct {
    FormatId id;
    const char *name;
    int block_length, block_bytes; // A float type has blocks of one weight.
    int code_bits, run_length;
    bool has_min;
    // Unpacks consecutive blocks, as many as fit in an Unpacked at most. NULL for the float types.
    void (*unpack)(const uint8_t *restrict blocks, int count, Unpacked *restrict out);
    const uint8_t *table; // 16 entries of `table_bits` bits, or NULL.
    int table_bits;
    bool has_exponent; // In place of an f16 scale.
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
