// The maximum or the average of each window, with channels in the lanes.
#include <math.h>

#include "backend/cpu/kernels/convolution/convolution.h"

enum { ITEM_ELEMENTS = 1 << 15, MOST_PIXELS = 64, STRIPS = 4 };

typedef struct {
    const Plan *plan;
    int pixels; // In an item.
} Job;

// The taps of one window that meet the source.
typedef struct {
    const uint8_t *first;
    int64_t counts[WINDOW_AXES];
    size_t steps[WINDOW_AXES];
    float divisor;
} Covered;

static Covered find_covered(const Plan *plan, const Origin *origin) {
    Covered covered;
    int64_t skipped[WINDOW_AXES], count = 1;
    size_t step = plan->pixel_bytes;
    for (int i = WINDOW_AXES - 1; i >= 0; step *= plan->shape.axes[i--].source) {
        const WindowAxis *axis = &plan->shape.axes[i];
        const int64_t at = origin->at[i], last = at + (axis->taps - 1) * axis->dilation;
        int64_t end = last < axis->source ? axis->taps : divide_up(axis->source - at, axis->dilation);
        skipped[i] = at < 0 ? divide_up(-at, axis->dilation) : 0;
        covered.counts[i] = larger(end - skipped[i], 0);
        covered.steps[i] = step * axis->dilation;
        count *= covered.counts[i];
    }
    covered.first = source_pixel(plan, origin, (Tap){(int)skipped[0], (int)skipped[1], (int)skipped[2]});
    bool padded = plan->call->node->window_pool.kind == INLAY_POOL_AVERAGE_WITH_PADDING;
    covered.divisor = (float)(padded ? plan->shape.taps : larger(count, 1));
    return covered;
}

// `strips` vectors of `count` channels each. A maximum keeps a NaN.
INLINE void pool_strips(Type type, bool maximum, int strips, int count, const Covered *covered, size_t offset,
                        uint8_t *out) {
    const size_t strip_bytes = (size_t)LANES * type_bytes(type);
    Floats values[STRIPS];
    unrolled_for (int s = 0; s < strips; s++)
        values[s] = splat(maximum ? -INFINITY : 0);
    for (int64_t deep = 0; deep < covered->counts[0]; deep++)
        for (int64_t down = 0; down < covered->counts[1]; down++)
            for (int64_t across = 0; across < covered->counts[2]; across++) {
                const uint8_t *pixel = covered->first + offset + deep * covered->steps[0] + down * covered->steps[1] +
                                       across * covered->steps[2];
                unrolled_for (int s = 0; s < strips; s++) {
                    Floats x = load_as_floats(type, pixel + s * strip_bytes, count);
                    values[s] = !maximum ? values[s] + x : choose(x >= -INFINITY, at_least(values[s], x), x);
                }
            }
    unrolled_for (int s = 0; s < strips; s++)
        store_floats_as(type, out + offset + s * strip_bytes, maximum ? values[s] : values[s] / covered->divisor,
                        count);
}

INLINE int pool_blocks(Type type, bool maximum, int channels, const Covered *covered, uint8_t *out) {
    int channel = 0;
    for (; channel + STRIPS * LANES <= channels; channel += STRIPS * LANES)
        pool_strips(type, maximum, STRIPS, LANES, covered, (size_t)channel * type_bytes(type), out);
    return channel;
}

static void pool_pixels(const void *argument, int64_t item, uint8_t *scratch) {
    const Job *job = argument;
    const Plan *plan = job->plan;
    const bool maximum = plan->call->node->window_pool.kind == INLAY_POOL_MAXIMUM;
    const int count = (int)smaller(job->pixels, plan->pixels - item * job->pixels), channels = plan->shape.groups;
    const Type type = plan->type;
    Origin *origins = (Origin *)scratch;
    ISA(find_origins)(plan, item * job->pixels, count, origins);
    for (int p = 0; p < count; p++) {
        const Covered covered = find_covered(plan, origins + p);
        uint8_t *out = plan->call->output.data + (item * job->pixels + p) * plan->pixel_bytes;
        int channel = type == INLAY_F32    ? pool_blocks(INLAY_F32, maximum, channels, &covered, out)
                      : type == INLAY_BF16 ? pool_blocks(INLAY_BF16, maximum, channels, &covered, out)
                      : type == INLAY_U8   ? pool_blocks(INLAY_U8, maximum, channels, &covered, out)
                                           : 0;
        for (; channel < channels; channel += LANES)
            pool_strips(type, maximum, 1, channels - channel, &covered, (size_t)channel * type_bytes(type), out);
    }
}

static void run(const Call *call) {
    const Plan plan = ISA(plan_window)(call);
    Job job = {&plan,
               (int)smaller(divide_up(ITEM_ELEMENTS, (int64_t)plan.shape.groups * plan.shape.taps), MOST_PIXELS)};
    ISA(share_out)(call, pool_pixels, &job, divide_up(plan.pixels, job.pixels));
}

static size_t scratch_bytes(const Call *call) {
    (void)call;
    return MOST_PIXELS * sizeof(Origin);
}

static void choose_layouts(const Graph *graph, const Node *node, Layouts *layouts) {
    (void)graph, (void)node;
    ISA(choose_channels_last)(&layouts->inputs[0]);
    ISA(choose_channels_last)(&layouts->output);
}

const Kernel ISA(window_pool) = {.scratch_bytes = scratch_bytes, .run = run, .choose = choose_layouts};
