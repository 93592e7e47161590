// What the tiles of a direct convolution read: the source itself, or a padded copy of part of it in their form.
#include <stdlib.h>

#include "backend/cpu/kernels/convolution/convolution.h"
#include "backend/cpu/kernels/tensors/elements.h"

Source ISA(source_in_place)(const Plan *plan, const Box *box, int group) {
    Source source = {.data = beyond(plan->source, (intptr_t)group * plan->shape.inputs * type_bytes(plan->type))};
    intptr_t step = (intptr_t)plan->pixel_bytes;
    for (int i = WINDOW_AXES - 1; i >= 0; step *= plan->shape.axes[i--].source) {
        source.axes[i] = plan->shape.axes[i];
        source.divisors[i] = plan->divisors[i];
        source.steps[1 + i] = step;
    }
    source.steps[0] = step;
    memcpy(source.first, box->first, sizeof source.first);
    return source;
}

static int64_t spanned(const WindowAxis *axis, int64_t count) {
    return (count - 1) * axis->stride + (axis->taps - 1) * llabs(axis->dilation) + 1;
}

// A copy has all that the windows span; or each window's own taps, where those are far fewer.
static bool copies_taps(const WindowAxis *axis, int64_t count) {
    return 2 * count * axis->taps < spanned(axis, count);
}

static WindowAxis staged_axis(const WindowAxis *axis, int64_t count) {
    const int64_t reach = (axis->taps - 1) * axis->dilation;
    return copies_taps(axis, count)
               ? (WindowAxis){count * axis->taps, count, axis->taps, axis->taps, 1, 0}
               : (WindowAxis){spanned(axis, count), count, axis->taps, axis->stride, axis->dilation, smaller(reach, 0)};
}

// Where the copy's element along an axis comes from, as source_index takes it.
static int64_t position(const WindowAxis *axis, int64_t first, int64_t count, int64_t index) {
    const int64_t start = first * axis->stride - axis->before;
    return copies_taps(axis, count) ? start + index / axis->taps * axis->stride + index % axis->taps * axis->dilation
                                    : start + smaller((axis->taps - 1) * axis->dilation, 0) + index;
}

static int64_t staged_pixel_bytes(const Plan *plan) {
    return round_up(plan->shape.inputs, 4 / type_bytes(plan->type)) * type_bytes(staged_type(plan->type));
}

// It is enough for any smaller box too.
size_t ISA(staged_bytes)(const Plan *plan, const Box *box) {
    size_t bytes = box->count[0] * staged_pixel_bytes(plan);
    for (int i = 0; i < WINDOW_AXES; i++)
        bytes *=
            smaller(spanned(&plan->shape.axes[i], box->count[1 + i]), 2 * box->count[1 + i] * plan->shape.axes[i].taps);
    return bytes + sizeof(Words);
}

// These three may write a vector past their end.
static void pad_pixels(const Plan *plan, int64_t count, uint8_t *to) {
    const Words zero = (Words){0} + (plan->type == INLAY_S8 ? SIGNS : 0);
    for (int64_t at = 0, end = count * staged_pixel_bytes(plan); at < end; at += sizeof(Words))
        store_words(to + at, zero);
}

// Pixels of one to three bytes each become a word. Their weights ignore its other bytes.
static void spread_pixels(const uint8_t *from, int64_t count, int size, uint32_t flip, uint8_t *to) {
    for (int64_t i = 0; i < count; i += LANES)
        store_words(to + i * sizeof(uint32_t), spread_bytes(from + i * size, (count - i) * size, size) ^ flip);
}

static void copy_pixels(const Plan *plan, const uint8_t *from, int64_t count, uint8_t *to) {
    const int64_t size = staged_pixel_bytes(plan), inputs = plan->shape.inputs;
    const bool alone = plan->shape.groups == 1, whole = inputs * type_bytes(staged_type(plan->type)) == size;
    if (type_bytes(plan->type) == 1 && alone && inputs < 4)
        spread_pixels(from, count, (int)inputs, plan->type == INLAY_S8 ? SIGNS : 0, to);
    else if (alone && whole)
        copy_elements(plan->type, staged_type(plan->type), from, count * inputs, to);
    else
        for (int64_t i = 0; i < count; i++, to += size) {
            copy_elements(plan->type, staged_type(plan->type), from + i * plan->pixel_bytes, inputs, to);
        }
}

// `row` is NULL in the padding.
static void stage_row(const Plan *plan, const Box *box, const uint8_t *row, int64_t length, uint8_t *to) {
    const WindowAxis *axis = &plan->shape.axes[2];
    const int64_t size = staged_pixel_bytes(plan), start = position(axis, box->first[3], box->count[3], 0);
    if (!row) {
        pad_pixels(plan, length, to);
    } else if (plan->divisors[2] == 1 && !copies_taps(axis, box->count[3])) {
        const int64_t first = smaller(larger(-start, 0), length),
                      end = smaller(larger(axis->source - start, first), length);
        pad_pixels(plan, first, to);
        copy_pixels(plan, beyond(row, (start + first) * (intptr_t)plan->pixel_bytes), end - first, to + first * size);
        pad_pixels(plan, length - end, to + end * size);
    } else {
        for (int64_t i = 0; i < length; i++, to += size) {
            const uint8_t *pixel = pixel_in_row(plan, row, position(axis, box->first[3], box->count[3], i));
            if (pixel)
                copy_pixels(plan, pixel, 1, to);
            else
                pad_pixels(plan, 1, to);
        }
    }
}

Source ISA(stage_source)(const Plan *plan, const Box *box, int group, uint8_t *staged) {
    const WindowAxis *axes = plan->shape.axes;
    Source source = {staged, .divisors = {1, 1, 1}};
    intptr_t step = staged_pixel_bytes(plan);
    for (int i = WINDOW_AXES - 1; i >= 0; step *= source.axes[i--].source) {
        source.axes[i] = staged_axis(&axes[i], box->count[1 + i]);
        source.steps[1 + i] = step;
    }
    source.steps[0] = step;
    const int64_t counts[] = {box->count[0], source.axes[0].source, source.axes[1].source};
    const size_t skipped = (size_t)group * plan->shape.inputs * type_bytes(plan->type);
    for (int64_t index[WINDOW_AXES] = {0}, more = step; more; more = index_next(index, counts, WINDOW_AXES)) {
        const Origin origin = {box->first[0] + index[0],
                               {position(&axes[0], box->first[1], box->count[1], index[1]),
                                position(&axes[1], box->first[2], box->count[2], index[2])}};
        const uint8_t *row = source_row(plan, &origin, 0, 0);
        stage_row(plan, box, row ? row + skipped : NULL, source.axes[2].source, staged);
        staged += source.steps[2];
    }
    return source;
}
