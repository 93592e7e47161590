// Each channel meets only its own taps, so channels lie in the lanes, and a few pixels of a row are summed together.
#include "backend/cpu/kernels/convolution.h"

enum { PIXELS = 7, WIDEST = 7, BLOCK_CHANNELS = 128, ITEM_PRODUCTS = 1 << 16 };

// `width` taps of a row of the window share their loads. The general case takes them one at a time.
typedef struct {
    int width, stride;
} Sliding;

typedef struct {
    const Plan *plan;
    Sliding sliding;
    int64_t row_count, rows_per_item;
} Job;

typedef struct {
    const uint8_t **pixels; // For each run of `width` taps, those that it meets.
    size_t shift;           // To be added to each, in bytes.
    const uint8_t *zeros;
    // A vector may reach past the last channel, so the source's end is read from a copy.
    const uint8_t *tail;
    uint8_t *tail_copy;
} Table;

INLINE int span_of(Sliding sliding) {
    return (PIXELS - 1) * sliding.stride + sliding.width;
}

// Without `out`, it writes results of the source's type.
INLINE void sum_channels(Type type, Sliding sliding, const Plan *plan, const Table *table, const PixelSums *done,
                         float *out) {
    const int taps = plan->shape.taps, bytes = type_bytes(type), first = done->channel, count = done->channel_count;
    const int pixel_count = done->pixel_count;
    const Ending ending = ending_at(plan, type, done->pixel, first);
    const uint8_t *weights = plan->call->inputs[CONVOLUTION_WEIGHTS].data + (size_t)first * taps * bytes;
    for (int channel = 0; channel < count; channel += LANES) {
        const size_t offset = table->shift + (size_t)(first + channel) * bytes;
        const uint8_t *const *pixels = table->pixels;
        Floats sums[PIXELS] = {0}, factors[WIDEST];
        for (int tap = 0; tap < taps; tap += sliding.width, pixels += span_of(sliding)) {
            unrolled_for (int t = 0; t < sliding.width; t++, weights += LANES * bytes)
                factors[t] = load_elements(type == INLAY_U8 ? INLAY_S8 : type, weights);
            unrolled_for (int i = 0; i < span_of(sliding); i++) {
                Floats value = load_elements(type, pixels[i] + offset);
                SETTLE(value);
                unrolled_for (int t = 0; t < sliding.width; t++)
                    if (i >= t && (i - t) % sliding.stride == 0 && (i - t) / sliding.stride < PIXELS)
                        sums[(i - t) / sliding.stride] =
                            multiply_add(value, factors[t], sums[(i - t) / sliding.stride]);
            }
        }
        if (out) {
            unrolled_for (int p = 0; p < PIXELS; p++)
                store(out + p * BLOCK_CHANNELS + channel, sums[p]);
            continue;
        }
        const EndingStrip strip = ending_strip(type, &ending, channel, LANES);
        unrolled_for (int p = 0; p < PIXELS; p++)
            if (p < pixel_count)
                end_vector(type, &ending, strip, sums[p], !type_is_float(type),
                           p * ending.token_bytes + (size_t)channel * bytes);
    }
}

INLINE void sum_as(Type type, const Job *job, const Table *table, const PixelSums *done, float *out) {
    if (job->sliding.width == 1)
        sum_channels(type, (Sliding){1, 1}, job->plan, table, done, out);
    else if (job->sliding.width == 5)
        sum_channels(type, (Sliding){5, 1}, job->plan, table, done, out);
    else if (job->sliding.width == WIDEST)
        sum_channels(type, (Sliding){WIDEST, 1}, job->plan, table, done, out);
    else if (job->sliding.stride == 1)
        sum_channels(type, (Sliding){3, 1}, job->plan, table, done, out);
    else
        sum_channels(type, (Sliding){3, 2}, job->plan, table, done, out);
}

static void sum_block(const Job *job, const Table *table, const PixelSums *done, float *out) {
    if (job->plan->type == INLAY_F32)
        sum_as(INLAY_F32, job, table, done, out);
    else if (job->plan->type == INLAY_BF16)
        sum_as(INLAY_BF16, job, table, done, out);
    else if (job->plan->type == INLAY_U8)
        sum_as(INLAY_U8, job, table, done, out);
    else
        sum_as(INLAY_S8, job, table, done, out);
}

// Returns whether it avoids the padding.
INLINE bool fill_run(const Plan *plan, const Table *table, const uint8_t *row, int64_t at, int64_t step, int span,
                     const uint8_t **entries) {
    const uint64_t size = row ? plan->shape.axes[2].source : 0, pixel_bytes = plan->pixel_bytes;
    const uint8_t *zeros = table->zeros;
    if (!plan->divides && !table->tail) {
        for (int i = 0; i < span; i++)
            entries[i] = (uint64_t)(at + i * step) < size ? row + (at + i * step) * pixel_bytes : zeros;
    } else {
        for (int i = 0; i < span; i++) {
            const uint8_t *pixel = pixel_in_row(plan, row, at + i * step);
            entries[i] = !pixel                                ? zeros
                         : table->tail && pixel >= table->tail ? table->tail_copy + (pixel - table->tail)
                                                               : pixel;
        }
    }
    return entries[0] != zeros && entries[span - 1] != zeros;
}

// Returns whether the table has only the source's own pixels, and so can be shifted along the row.
static bool fill_table(const Job *job, const Origin *origin, Table *table) {
    const Plan *plan = job->plan;
    const WindowAxis *axes = plan->shape.axes;
    const int span = span_of(job->sliding), width = job->sliding.width;
    const int64_t step = width == 1 ? axes[2].stride : 1;
    const uint8_t **entry = table->pixels;
    bool whole = !plan->divides;
    for (int deep = 0; deep < axes[0].taps; deep++)
        for (int down = 0; down < axes[1].taps; down++) {
            const uint8_t *row = source_row(plan, origin, deep, down);
            whole &= row && (!table->tail || row + axes[2].source * plan->pixel_bytes <= table->tail);
            for (int across = 0; across < axes[2].taps; across += width, entry += span)
                whole &= fill_run(plan, table, row, origin->at[2] + across * axes[2].dilation, step, span, entry);
        }
    table->shift = 0;
    return whole;
}

static void compute_row(const Job *job, int64_t row, Table *table) {
    const Plan *plan = job->plan;
    const WindowAxis axis = plan->shape.axes[2];
    const int64_t reach = (PIXELS - 1) * axis.stride + larger((axis.taps - 1) * axis.dilation, 0);
    _Alignas(ALIGNMENT) float sums[PIXELS * BLOCK_CHANNELS];
    Origin origin;
    ISA(find_origins)(plan, row * axis.result, 1, &origin);
    bool shifts = false;
    for (int64_t x = 0; x < axis.result; x += PIXELS, origin.at[2] += PIXELS * axis.stride) {
        if (shifts && origin.at[2] + reach < axis.source)
            table->shift += PIXELS * axis.stride * plan->pixel_bytes;
        else
            shifts = fill_table(job, &origin, table);
        PixelSums done = {sums, BLOCK_CHANNELS, .pixel = row * axis.result + x, (int)smaller(PIXELS, axis.result - x)};
        done.channel_count =
            plan->result_type == plan->type && !plan->activation ? plan->shape.groups / LANES * LANES : 0;
        sum_block(job, table, &done, NULL);
        for (done.channel = done.channel_count; done.channel < plan->shape.groups; done.channel += BLOCK_CHANNELS) {
            done.channel_count = (int)smaller(BLOCK_CHANNELS, plan->shape.groups - done.channel);
            sum_block(job, table, &done, sums);
            ISA(finish_pixels)(plan, &done);
        }
    }
}

static size_t pixel_room(const Plan *plan) {
    return round_up((int64_t)(plan->pixel_bytes + 2 * sizeof(Words)), ALIGNMENT);
}

static void compute_rows(const void *argument, int64_t item, uint8_t *scratch) {
    const Job *job = argument;
    const Plan *plan = job->plan;
    const size_t room = pixel_room(plan);
    Table table = {(const uint8_t **)(scratch + 2 * room), .zeros = memset(scratch, 0, 2 * room),
                   .tail_copy = scratch + room};
    if (plan->shape.groups % LANES && plan->source != plan->source_end) {
        size_t size = smaller(plan->source_end - plan->source, (int64_t)(plan->pixel_bytes + sizeof(Words)));
        table.tail = plan->source_end - size;
        memcpy(table.tail_copy, table.tail, size);
    }
    for (int64_t row = item * job->rows_per_item; row < smaller((item + 1) * job->rows_per_item, job->row_count); row++)
        compute_row(job, row, &table);
}

static size_t scratch_bytes(const Plan *plan) {
    return 2 * pixel_room(plan) + sizeof(void *) * PIXELS * plan->shape.taps;
}

static Sliding sliding_for(WindowAxis axis) {
    if (axis.dilation == 1 && axis.stride == 1 && (axis.taps == 5 || axis.taps == WIDEST))
        return (Sliding){(int)axis.taps, 1};
    return axis.dilation == 1 && axis.stride <= 2 && axis.taps % 3 == 0 ? (Sliding){3, (int)axis.stride}
                                                                        : (Sliding){1, 1};
}

static void run(const Plan *plan) {
    const WindowAxis axis = plan->shape.axes[2];
    Job job = {plan, sliding_for(axis), plan->pixels / axis.result,
               divide_up(ITEM_PRODUCTS / plan->shape.taps + 1, axis.result * plan->shape.groups)};
    ISA(share_out)(plan->call, compute_rows, &job, divide_up(job.row_count, job.rows_per_item));
}

const Method ISA(depthwise) = {scratch_bytes, run};
