// Copies what windows cover into rows that the float tile can read.
#include "backend/cpu/kernels/convolution.h"

enum { TABLE_BYTES = 16 };

// Elements that lie together in the source, for a window that the padding does not touch.
typedef struct {
    intptr_t from; // In bytes, from the first tap.
    int to, count, tap_count;
    Tap tap;
} Run;

typedef struct {
    bool widens;
    int from_bytes, to_bytes; // Of an element.
    uint32_t flip;
} Copying;

INLINE Words converted(Copying copying, const void *from) {
    return copying.widens ? widen_shorts(from) << 16 : load_words(from) ^ copying.flip;
}

// What follows the elements, to the end of a vector, stands for zero.
INLINE void copy_last(Copying copying, const uint8_t *from, int count, uint8_t *to) {
    Words last = load_some_bytes(from, count * copying.from_bytes);
    store_words(to, converted(copying, &last));
}

INLINE void copy_run(Copying copying, const uint8_t *from, int count, uint8_t *to) {
    const int step = sizeof(Words) / copying.to_bytes;
    for (; count > step; count -= step, from += step * copying.from_bytes, to += sizeof(Words))
        store_words(to, converted(copying, from));
    copy_last(copying, from, count, to);
}

// Pixels of one to three bytes each become a word, several by one look-up. Their weights ignore the other bytes.
static bool spreads(const Plan *plan, Stretch stretch) {
    return type_bytes(plan->type) == 1 && plan->pixel_bytes < 4 && plan->pixel_bytes == (size_t)stretch.channel_count;
}

static Words spreading_order(int channels) {
    uint8_t order[sizeof(Words)];
    for (int i = 0; i < (int)sizeof order; i++)
        order[i] = (uint8_t)((i / 4 * channels + i % 4) % TABLE_BYTES);
    return load_words(order);
}

static int find_runs(const Plan *plan, Stretch stretch, int from_bytes, Run *runs) {
    const WindowAxis *axes = plan->shape.axes;
    const bool whole =
        (size_t)stretch.padded * from_bytes == plan->pixel_bytes && stretch.padded == stretch.channel_count;
    const int most_taps = axes[2].dilation != 1    ? 1
                          : spreads(plan, stretch) ? (int)smaller(TABLE_BYTES / stretch.channel_count, LANES)
                          : whole                  ? MAX_STRETCH
                                                   : 1;
    int count = 0;
    for (int i = 0; i < stretch.tap_count; i++) {
        Tap tap = tap_at(plan, stretch.tap + i);
        // Unsigned, since a window that is far larger than the source may wrap. It then never lies inside.
        size_t row = (size_t)(tap.deep * axes[0].dilation) * axes[1].source + tap.down * axes[1].dilation;
        size_t pixel = row * axes[2].source + tap.across * axes[2].dilation;
        if (!i || !tap.across || runs[count - 1].tap_count == most_taps)
            runs[count++] = (Run){(intptr_t)(pixel * plan->pixel_bytes), i * stretch.padded, .tap = tap};
        runs[count - 1].count += stretch.channel_count;
        runs[count - 1].tap_count++;
    }
    return count;
}

INLINE bool lies_inside(const Plan *plan, const Origin *origin) {
    bool inside = !plan->divides;
    unrolled_for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &plan->shape.axes[i];
        inside &= (uint64_t)origin->at[i] < (uint64_t)axis->source;
        inside &= (uint64_t)(origin->at[i] + (axis->taps - 1) * axis->dilation) < (uint64_t)axis->source;
    }
    return inside;
}

INLINE void copy_at_border(Copying copying, const Plan *plan, Stretch stretch, const Origin *origin, const Run *run,
                           uint8_t *to) {
    const uint8_t *row = source_row(plan, origin, run->tap.deep, run->tap.down);
    const int tap_bytes = stretch.padded * copying.to_bytes;
    for (int i = 0; i < run->tap_count; i++, to += tap_bytes) {
        int64_t at = origin->at[2] + (run->tap.across + i) * plan->shape.axes[2].dilation;
        const uint8_t *pixel = pixel_in_row(plan, row, at);
        if (pixel)
            copy_run(copying, pixel + stretch.channel * copying.from_bytes, stretch.channel_count, to);
        for (int byte = 0; !pixel && byte < tap_bytes; byte += sizeof(Words))
            store_words(to + byte, (Words){0} ^ copying.flip);
    }
}

INLINE void gather(Copying copying, const Plan *plan, Stretch stretch, const Origin *origins, int count, View patches) {
    Run runs[MAX_STRETCH];
    const Run *runs_end = runs + find_runs(plan, stretch, copying.from_bytes, runs);
    const WindowAxis across = plan->shape.axes[2];
    const int64_t limit = across.source - larger((across.taps - 1) * across.dilation, 0);
    const size_t step = across.stride * plan->pixel_bytes;
    const bool spreading = copying.to_bytes == 1 && spreads(plan, stretch);
    const Words order = spreading ? spreading_order(stretch.channel_count) : (Words){0};
    for (int p = 0, end; p < count; p = end) {
        end = p + 1;
        if (!lies_inside(plan, origins + p)) {
            for (const Run *run = runs; run < runs_end; run++)
                copy_at_border(copying, plan, stretch, origins + p, run,
                               (uint8_t *)view_row(patches, p) + run->to * copying.to_bytes);
            continue;
        }
        // The windows that follow along the row lie a fixed step apart.
        while (end < count && origins[end].at[2] > origins[end - 1].at[2] && origins[end].at[2] < limit)
            end++;
        const uint8_t *first = source_pixel(plan, origins + p, (Tap){0}) + stretch.channel * copying.from_bytes;
        for (const Run *each = runs; each < runs_end; each++) {
            const Run run = *each;
            uint8_t *to = (uint8_t *)view_row(patches, p) + run.to * copying.to_bytes;
            const uint8_t *from = first + run.from;
            if (spreading)
                for (int i = 0; i < end - p; i++) {
                    const Words table = load_some_bytes(from + i * step, run.count);
                    store_words(to + i * patches.stride, look_up_bytes(&table, order) ^ copying.flip);
                }
            else if (run.count * copying.to_bytes <= (int)sizeof(Words))
                for (int i = 0; i < end - p; i++)
                    copy_last(copying, from + i * step, run.count, to + i * patches.stride);
            else
                for (int i = 0; i < end - p; i++)
                    copy_run(copying, from + i * step, run.count, to + i * patches.stride);
        }
    }
}

void ISA(gather_patches)(const Plan *plan, Stretch stretch, const Origin *origins, int count, Type form, View patches) {
    const int bytes = type_bytes(form);
    if (!stretch.channel_count)
        return;
    if (plan->type == INLAY_BF16 && form == INLAY_F32)
        gather((Copying){true, 2, 4, 0}, plan, stretch, origins, count, patches);
    else if (bytes == 1)
        gather((Copying){false, 1, 1, plan->type == INLAY_S8 ? 0x80808080 : 0}, plan, stretch, origins, count, patches);
    else if (bytes == 2)
        gather((Copying){false, 2, 2, 0}, plan, stretch, origins, count, patches);
    else
        gather((Copying){false, 4, 4, 0}, plan, stretch, origins, count, patches);
}
