// What the kernels of convolution and pooling share. Channels lie last, so a pixel is a token of the float tile, and a
// tap is a stretch of K. Weights come from a reorder in the tile's own order: bands of rows, as [tap][column][row].
#pragma once

#include "backend/cpu/kernels/matmul/float_tile.h"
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
    Ending ending;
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

// Adds 128 to each s8 of a word, which makes it a u8.
#define SIGNS 0x80808080

// The form in which tiles read a source.
INLINE Type staged_type(Type type) {
    return type == INLAY_BF16 ? BFLOAT_INPUTS : type == INLAY_S8 ? INLAY_U8 : type;
}

// To its staged type, or from bf16 to f32. It writes whole vectors, which stand for zeros after the elements.
INLINE void copy_elements(Type type, Type form, const uint8_t *from, int64_t count, uint8_t *to) {
    const int64_t bytes = count * type_bytes(type);
    if (type == INLAY_BF16 && form == INLAY_F32)
        for (int64_t i = 0; i < count; i += LANES)
            store_words(to + 4 * i, (Words)load_as_floats(INLAY_BF16, from + 2 * i, (int)smaller(count - i, LANES)));
    else
        for (int64_t i = 0; i < bytes; i += sizeof(Words))
            store_words(to + i, load_bytes(from + i, bytes - i) ^ (type == INLAY_S8 ? SIGNS : 0));
}

// Results, by their image and then along each axis.
enum { BOX_AXES = 1 + WINDOW_AXES };

typedef struct {
    int64_t first[BOX_AXES], count[BOX_AXES];
} Box;

// One group's channels of what a box's windows cover.
typedef struct {
    const uint8_t *data;
    intptr_t steps[BOX_AXES]; // In bytes.
    int64_t first[BOX_AXES];  // The box's, as these axes count results.
    WindowAxis axes[WINDOW_AXES];
    int64_t divisors[WINDOW_AXES];
} Source;

Source ISA(source_in_place)(const Plan *plan, const Box *box, int group);

// Copies it in its staged type, with its padding, and with each pixel padded to whole words.
Source ISA(stage_source)(const Plan *plan, const Box *box, int group, uint8_t *staged);
size_t ISA(staged_bytes)(const Plan *plan, const Box *box);

// Its rows count from the group's first. Weights in bands have a compensation for each padded row.
INLINE Ending ending_of_group(const Plan *plan, int group) {
    const size_t row = (size_t)group * plan->shape.outputs;
    Ending ending = plan->ending;
    if (ending.compensation)
        ending.compensation += group * round_up(plan->shape.outputs, plan->band) * sizeof(int32_t);
    ending.scales = ending.scales ? ending.scales + row : NULL;
    ending.bias = ending.bias ? ending.bias + row * sizeof(float) : NULL;
    ending.addends = ending.addends ? ending.addends + row * type_bytes(ending.type) : NULL;
    ending.result += row * type_bytes(ending.type);
    return ending;
}

INLINE bool groups_take_words(const Geometry *shape, Type type) {
    return !type_is_float(type) && shape->inputs % 4 == 0;
}

bool ISA(sweeps_depthwise)(const Geometry *shape);

// Weights up to this size stay in the second cache.
enum { CACHED_WEIGHT_BYTES = 640 << 10 };

// pool_run for more items than an int counts.
typedef void WindowTask(const void *job, int64_t item, uint8_t *scratch);
void ISA(share_out)(const Call *call, WindowTask *task, const void *job, int64_t count);

typedef struct {
    size_t (*scratch_bytes)(const Plan *plan);
    void (*run)(const Plan *plan);
} Method;

extern const Method ISA(direct), ISA(winograd), ISA(depthwise), ISA(small_groups), ISA(weights_gradient);
