// The plain data of tensor.h, which includes this file.
#ifndef INLAY_TENSOR_TYPES_H
#define INLAY_TENSOR_TYPES_H

#include <stdint.h>

typedef enum inlay_type {
    INLAY_NO_TYPE,
    INLAY_F32,
    INLAY_F16,
    INLAY_BF16,
    INLAY_S32,
    INLAY_S16,
    INLAY_S8,
    INLAY_U8,
} inlay_type;

// Both return the bytes written, or at most 0 if they do not fit. `expand` is called from many threads at once.
typedef struct inlay_codec {
    int32_t (*compress)(const void *from, int32_t size, void *to, int32_t capacity);
    int32_t (*expand)(const void *from, int32_t size, void *to, int32_t capacity);
} inlay_codec;

typedef enum inlay_cell {
    INLAY_VANILLA_RNN,
    INLAY_LSTM,            // Gates: input, forget, candidate, output. States: hidden, cell.
    INLAY_GRU,             // Gates: update, reset, candidate. A fourth bias is added to what the reset multiplies.
    INLAY_GRU_RESET_FIRST, // The reset multiplies the state, before the candidate's weights do.
} inlay_cell;

typedef enum inlay_direction { INLAY_FORWARD, INLAY_BACKWARD_DATA, INLAY_BACKWARD_WEIGHTS } inlay_direction;

typedef enum inlay_rounding { INLAY_ROUND_NEAREST_EVEN, INLAY_ROUND_DOWN, INLAY_ROUND_TO_ZERO } inlay_rounding;

enum { INLAY_MAX_RANK = 6, INLAY_MAX_BLOCKS = 12 };

typedef enum inlay_layout {
    INLAY_LAYOUT_EMPTY,      // No tensor: a zeroed descriptor.
    INLAY_LAYOUT_ANY,        // The library chooses, when it compiles.
    INLAY_LAYOUT_BLOCKED,    // Plain, strided or blocked.
    INLAY_LAYOUT_WINOGRAD,   // 3 × 3 weights, transformed along their last two axes, and then blocked.
    INLAY_LAYOUT_PACKED_RNN, // ldigo weights in the matmul's bands, with all the gates of a band together.
} inlay_layout;

// A tensor's type, sizes and place in memory. It owns nothing. Read its fields, but make it with inlay_describe and its
// kin.
typedef struct inlay_descriptor {
    inlay_type type;
    inlay_layout layout;
    int32_t rank, block_count;
    int64_t sizes[INLAY_MAX_RANK];         // In the logical order, whatever the layout.
    int64_t padded[INLAY_MAX_RANK];        // As stored: whole blocks, or transformed.
    int64_t strides[INLAY_MAX_RANK];       // From one block of an axis to the next, in elements.
    int64_t offset;                        // Of the first element, in elements.
    int32_t block_sizes[INLAY_MAX_BLOCKS]; // Outermost first.
    uint8_t block_axes[INLAY_MAX_BLOCKS];
    uint32_t compensated_axes; // If not 0, an s32 follows the data for each padded index of these axes (a bit each).
} inlay_descriptor;

typedef struct inlay_buffer {
    void *data;
    uint64_t size; // In bytes.
} inlay_buffer;

// An entry for each axis after the images and the channels. A stride or dilation of 0 is 1.
typedef struct inlay_window {
    int32_t strides[3], dilations[3]; // Neighbouring taps have a dilation of 1.
    int32_t before[3], after[3];      // Padding.
} inlay_window;

typedef enum inlay_convolution_algorithm {
    INLAY_CONVOLVE_FASTEST,
    INLAY_CONVOLVE_DIRECT,
    INLAY_CONVOLVE_WINOGRAD_2,
    INLAY_CONVOLVE_WINOGRAD_4
} inlay_convolution_algorithm;

// INLAY_POOL_AVERAGE divides by the taps that meet x, and INLAY_POOL_AVERAGE_WITH_PADDING by all of them.
typedef enum inlay_pooling_kind {
    INLAY_POOL_MAXIMUM,
    INLAY_POOL_AVERAGE,
    INLAY_POOL_AVERAGE_WITH_PADDING
} inlay_pooling_kind;

#endif
