// Groups of a few channels, and depthwise windows of any shape. Whole groups' outputs lie side by side in the lanes,
// and a permutation brings each lane its own group's input. Bytes come four to a lane where a group has whole words of
// them.
#include "backend/cpu/kernels/convolution/convolution.h"

enum { PIXELS = 7, BLOCK_CHANNELS = 256, BLOCK_STEP = BLOCK_CHANNELS + LANES, ITEM_PRODUCTS = 1 << 16 };
enum { SUMS_BYTES = sizeof(float) * PIXELS * BLOCK_STEP };

typedef struct {
    const Plan *plan;
    int units;   // A group's inputs, or their words.
    int groups;  // In a vector.
    Words order; // For each lane, its group's first unit.
    int64_t pixels_per_item;
} Job;

// A vector may reach past a pixel's last channel, so the source's end is read from a copy.
typedef struct {
    float *sums;
    const uint8_t **pixels; // [tap][PIXELS]
    uint8_t *zeros, *tail_copy;
    const uint8_t *tail;
} Room;

// The type s32 stands for words of bytes.
INLINE Words load_units(Type type, const uint8_t *from, int count) {
    return (Words)load_as_floats(type == INLAY_S32 ? INLAY_F32 : type, from, count);
}

// For the vector that starts with this group. `is_signed` is of words.
INLINE void sum_groups(Type type, bool is_signed, bool permutes, const Job *job, const uint8_t *const *pixels,
                       int group, float *out) {
    const Plan *plan = job->plan;
    const Geometry *shape = &plan->shape;
    const int size = type_bytes(type), units = permutes ? job->units : 1;
    const size_t offset = (size_t)group * units * size, step = (size_t)shape->groups * shape->outputs * size;
    const uint8_t *weights = plan->call->inputs[CONVOLUTION_WEIGHTS].data, *end = weights + step * units * shape->taps;
    const Words flip = (Words){0} + (is_signed ? SIGNS : 0);
    Words sums[PIXELS] = {0}, flipped = {0};
    weights += (size_t)group * shape->outputs * size;
    for (int tap = 0; tap < shape->taps; tap++, pixels += PIXELS) {
        Words values[PIXELS], order = job->order;
        unrolled_for (int p = 0; p < PIXELS; p++)
            values[p] = load_units(type, pixels[p] + offset, LANES) ^ flip;
        for (int unit = 0; unit < units; unit++, weights += step, order += 1) {
            const Words factors =
                load_units(type == INLAY_U8 ? INLAY_S8 : type, weights, (int)smaller((end - weights) / size, LANES));
            if (is_signed)
                flipped = add_byte_products(flipped, flip, factors);
            unrolled_for (int p = 0; p < PIXELS; p++) {
                const Words value = permutes ? permute_words(values[p], order) : values[p];
                sums[p] = type == INLAY_S32 ? add_byte_products(sums[p], value, factors)
                                            : (Words)multiply_add((Floats)value, (Floats)factors, (Floats)sums[p]);
            }
        }
    }
    unrolled_for (int p = 0; p < PIXELS; p++)
        store_words(out + p * BLOCK_STEP, sums[p] - flipped);
}

INLINE void sum_block_as(Type type, bool is_signed, const Job *job, const Room *room, int first, int end) {
    const Geometry *shape = &job->plan->shape;
    for (int group = first; group < end; group += job->groups) {
        float *out = room->sums + (group - first) * shape->outputs;
        if (type != INLAY_S32 && shape->inputs == 1 && shape->outputs == 1)
            sum_groups(type, is_signed, false, job, room->pixels, group, out);
        else
            sum_groups(type, is_signed, true, job, room->pixels, group, out);
    }
}

static void sum_block(const Job *job, const Room *room, int first, int end) {
    const Type type = job->plan->type;
    if (type == INLAY_F32)
        sum_block_as(INLAY_F32, false, job, room, first, end);
    else if (type == INLAY_BF16)
        sum_block_as(INLAY_BF16, false, job, room, first, end);
    else if (groups_take_words(&job->plan->shape, type) && type == INLAY_S8)
        sum_block_as(INLAY_S32, true, job, room, first, end);
    else if (groups_take_words(&job->plan->shape, type))
        sum_block_as(INLAY_S32, false, job, room, first, end);
    else if (type == INLAY_U8)
        sum_block_as(INLAY_U8, false, job, room, first, end);
    else
        sum_block_as(INLAY_S8, false, job, room, first, end);
}

static void find_pixels(const Plan *plan, int64_t first, int count, const Room room) {
    const WindowAxis *axes = plan->shape.axes, across = axes[2];
    const int64_t pixel_bytes = (int64_t)plan->pixel_bytes;
    Origin origins[PIXELS];
    ISA(find_origins)(plan, first, count, origins);
    for (int p = 0; p < PIXELS; p++) {
        const Origin origin = origins[p < count ? p : 0];
        const int64_t last = origin.at[2] + (across.taps - 1) * across.dilation;
        const bool inside =
            !plan->divides && smaller(origin.at[2], last) >= 0 && larger(origin.at[2], last) < across.source;
        const uint8_t **entry = room.pixels + p;
        for (int deep = 0; deep < axes[0].taps; deep++) {
            for (int down = 0; down < axes[1].taps; down++) {
                const uint8_t *row = source_row(plan, &origin, deep, down);
                for (int64_t tap = 0, at = origin.at[2]; tap < across.taps;
                     tap++, at += across.dilation, entry += PIXELS) {
                    const uint8_t *pixel = row && inside ? row + at * pixel_bytes : pixel_in_row(plan, row, at);
                    *entry = !pixel ? room.zeros : pixel < room.tail ? pixel : room.tail_copy + (pixel - room.tail);
                }
            }
        }
    }
}

static size_t pixel_room(const Plan *plan) {
    return round_up((int64_t)(plan->pixel_bytes + 2 * sizeof(Words)), ALIGNMENT);
}

static Room open_room(const Plan *plan, uint8_t *scratch) {
    const size_t tail = smaller(plan->source_end - plan->source, (int64_t)(plan->pixel_bytes + sizeof(Words)));
    uint8_t *zeros = memset(scratch + SUMS_BYTES, 0, 2 * pixel_room(plan));
    const Room room = {(float *)scratch, (const uint8_t **)(zeros + 2 * pixel_room(plan)), zeros,
                       zeros + pixel_room(plan), beyond(plan->source_end, -(intptr_t)tail)};
    if (tail)
        memcpy(room.tail_copy, room.tail, tail);
    return room;
}

static void compute_pixels(const void *argument, int64_t item, uint8_t *scratch) {
    const Job *job = argument;
    const Plan *plan = job->plan;
    const int outputs = plan->shape.outputs, groups = plan->shape.groups;
    const int block = BLOCK_CHANNELS / outputs / job->groups * job->groups;
    const int64_t end = smaller((item + 1) * job->pixels_per_item, plan->pixels);
    const Room room = open_room(plan, scratch);
    Ending ending = plan->ending;
    ending.integers = groups_take_words(&plan->shape, plan->type);
    for (int64_t pixel = item * job->pixels_per_item; pixel < end; pixel += PIXELS) {
        const int count = (int)smaller(PIXELS, end - pixel);
        find_pixels(plan, pixel, count, room);
        for (int group = 0; group < groups; group += block) {
            const int last = (int)smaller(group + block, groups);
            sum_block(job, &room, group, last);
            ISA(end_sums)
            (&ending, &(Sums){room.sums, BLOCK_STEP, pixel, count, group * outputs, (last - group) * outputs, NULL});
        }
    }
}

static void run(const Plan *plan) {
    const Geometry *shape = &plan->shape;
    Job job = {plan, .units = groups_take_words(shape, plan->type) ? shape->inputs / 4 : shape->inputs};
    job.groups = LANES / (int)larger(job.units, shape->outputs);
    for (int lane = 0; lane < job.groups * shape->outputs; lane++)
        job.order[lane] = lane / shape->outputs * job.units;
    job.pixels_per_item =
        PIXELS * divide_up(ITEM_PRODUCTS / shape->taps + 1, (int64_t)PIXELS * shape->groups * shape->outputs);
    ISA(share_out)(plan->call, compute_pixels, &job, divide_up(plan->pixels, job.pixels_per_item));
}

static size_t scratch_bytes(const Plan *plan) {
    return SUMS_BYTES + 2 * pixel_room(plan) + sizeof(void *) * PIXELS * plan->shape.taps;
}

const Method ISA(small_groups) = {scratch_bytes, run};
