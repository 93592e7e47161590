// What the kernels of convolution and pooling share. Channels lie last, so a pixel is a token of the float tile, and a
// tap is a stretch of K. Weights come from a reorder in the tile's own order: bands of rows, as [tap][column][row].
#pragma once

#include "backend/cpu/kernels/element_vectors.h"
#include "backend/cpu/kernels/float_tile.h"
#include "backend/cpu/kernels/ops.h"
#include "graph/ops.h"

// The data's gradient is a convolution too. Its source is the result's gradient, its taps run backwards, and a tap
// meets that source only where its position is a multiple of the forward stride: the divisor.
typedef struct {
    const Call *call;
    Geometry shape;
    int64_t divisors[WINDOW_AXES];
    bool divides;
    int64_t pixels; // Of the result, in all images.
    Type type;      // Of the source.
    const uint8_t *source, *source_end;
    size_t pixel_bytes;
    int band;                       // The rows of one.
    size_t band_bytes, group_bytes; // Of the weights.
    Type result_type;
    Ending ending;         // From the result's first element.
    Activation activation; // What the ending's bounds leave to be done.
} Plan;

// Where a result's window starts.
typedef struct {
    int64_t image, at[WINDOW_AXES];
} Origin;

Plan ISA(plan_window)(const Call *call);
void ISA(find_origins)(const Plan *plan, int64_t first_pixel, int count, Origin *origins);
void ISA(choose_channels_last)(Descriptor *tensor);

// The source's index along an axis, or −1 in the padding.
INLINE int64_t source_index(const Plan *plan, int axis, int64_t at) {
    if (plan->divides && plan->divisors[axis] > 1) {
        if (at % plan->divisors[axis])
            return -1;
        at /= plan->divisors[axis];
    }
    return at >= 0 && at < plan->shape.axes[axis].source ? at : -1;
}

// The source's row of pixels that a tap meets, or NULL in the padding.
INLINE const uint8_t *source_row(const Plan *plan, const Origin *origin, int64_t deep_tap, int64_t down_tap) {
    const WindowAxis *axes = plan->shape.axes;
    int64_t deep = source_index(plan, 0, origin->at[0] + deep_tap * axes[0].dilation);
    int64_t down = source_index(plan, 1, origin->at[1] + down_tap * axes[1].dilation);
    if (deep < 0 || down < 0)
        return NULL;
    int64_t row = (origin->image * axes[0].source + deep) * axes[1].source + down;
    return plan->source + row * axes[2].source * plan->pixel_bytes;
}

INLINE const uint8_t *pixel_in_row(const Plan *plan, const uint8_t *row, int64_t at) {
    int64_t across = source_index(plan, 2, at);
    return row && across >= 0 ? row + across * plan->pixel_bytes : NULL;
}

typedef struct {
    int deep, down, across;
} Tap;

INLINE Tap tap_at(const Plan *plan, int tap) {
    int width = (int)plan->shape.axes[2].taps, height = (int)plan->shape.axes[1].taps;
    return (Tap){tap / width / height, tap / width % height, tap % width};
}

INLINE const uint8_t *source_pixel(const Plan *plan, const Origin *origin, Tap tap) {
    return pixel_in_row(plan, source_row(plan, origin, tap.deep, tap.down),
                        origin->at[2] + tap.across * plan->shape.axes[2].dilation);
}

// A part of K: some channels of one tap, or all of several. Each tap's are padded to `padded`.
typedef struct {
    int tap, tap_count;
    int channel, channel_count, padded; // The first channel is counted among all groups'.
} Stretch;

enum { MAX_STRETCH = 256 }; // In words.

// Copies each pixel's stretch to a row of `patches`, as `form`: f32, bf16, or u8, which s8 becomes by adding 128. It
// may write a vector past each, so the rows need that much slack.
void ISA(gather_patches)(const Plan *plan, Stretch stretch, const Origin *origins, int count, Type form, View patches);

// Sums for some channels of neighbouring pixels.
typedef struct {
    const float *data;
    size_t step;
    bool integers; // `data` holds the bits of s32s.
    int64_t pixel;
    int pixel_count, channel, channel_count;
} PixelSums;

// Applies the scales, bias, sum and activation, and writes the result.
void ISA(finish_pixels)(const Plan *plan, const PixelSums *sums);

INLINE Ending ending_at(const Plan *plan, Type type, int64_t pixel, int channel) {
    Ending ending = plan->ending;
    const size_t start = pixel * ending.token_bytes + (size_t)channel * type_bytes(type);
    ending.scales = ending.scales ? ending.scales + channel : NULL;
    ending.bias = ending.bias ? ending.bias + channel : NULL;
    ending.addends = ending.addends ? ending.addends + start : NULL;
    ending.result += start;
    return ending;
}

// Has each call of the tile fetch about `bytes` while it works, and gives the exact amount. That form of the tile takes
// only the widest bands.
INLINE intptr_t fetch_meanwhile(FloatTile *tile, const void *upcoming, int64_t bytes, int words) {
    const int64_t rounds = words / ROUND_STEPS;
    if (!rounds || tile->column_step != FLOAT_ROWS * sizeof(float))
        return 0;
    tile->upcoming = upcoming;
    tile->upcoming_lines = (int)smaller(divide_up(bytes, rounds * ALIGNMENT), 2 * (int64_t)ROUND_STEPS);
    return rounds * tile->upcoming_lines * ALIGNMENT;
}

// Weights up to this size stay in the second cache.
enum { CACHED_WEIGHT_BYTES = 640 << 10 };

// Work comes in blocks of tokens times blocks of bands.
typedef struct {
    int tokens, bands;
    int64_t token_blocks, band_blocks;
} Cut;

Cut ISA(cut_work)(const Plan *plan, int64_t tokens, int most_tokens, int most_bands);

// pool_run for more items than an int counts.
typedef void WindowTask(const void *job, int64_t item, uint8_t *scratch);
void ISA(share_out)(const Call *call, WindowTask *task, const void *job, int64_t count);

typedef struct {
    size_t (*scratch_bytes)(const Plan *plan);
    void (*run)(const Plan *plan);
} Method;

extern const Method ISA(direct), ISA(winograd), ISA(depthwise), ISA(weights_gradient);
