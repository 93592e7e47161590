// Depthwise convolution with the usual square windows. Channels lie in the lanes, and a few rows of results are swept
// from left to right together, so that each column of the source is loaded once for all the windows that cover it.
#include "backend/cpu/kernels/convolution/convolution.h"

enum { WIDEST = 7, MOST_ROWS = LANES == 8 ? 2 : 4, MOST_LOADED = 9, MOST_COLUMNS = 128 };

// The sides and strides that it is compiled for, and the rows that suit each for floats and for bytes.
#define EACH_WINDOW(X) X(3, 1, 4, 4) X(3, 2, 2, 4) X(5, 1, 4, 4) X(5, 2, 2, 2) X(7, 1, 2, 2)

typedef struct {
    Type type; // u8 stands for both kinds of byte.
    int side, stride, rows;
} SweepShape;

// Some rows and columns of results, for one vector of channels.
typedef struct {
    const Plan *plan;
    const uint8_t *sources[MOST_LOADED]; // At column 0 and the channel.
    uint8_t *results[MOST_ROWS];
    int64_t column; // The first window's.
    int column_count, channel;
    bool keeps_sums; // As whole vectors, in place of results of the source's type.
} Sweep;

typedef void SweepFunction(const Sweep *sweep);

typedef struct {
    const Plan *plan;
    SweepFunction *sweep;
    int rows, columns, channels; // In an item.
    int64_t row_blocks, column_blocks, channel_blocks;
    Ending ending; // Of the sums as floats.
} Job;

// What a sweep carries from column to column. Floats keep the sums of the windows that are still open. Bytes keep each
// row's last columns, four to a word with the newest lowest, for one instruction to multiply.
typedef struct {
    Floats open[MOST_ROWS][WIDEST];
    Words recent[MOST_LOADED][2];
} Carried;

typedef struct {
    Words taps[WIDEST][WIDEST];
    Words flip, start; // Signed bytes have 128 added, and the start cancels it.
} Filter;

#define each_row(r) unrolled_for (int(r) = 0; (r) < shape.rows; (r)++)
#define each_loaded(r) unrolled_for (int(r) = 0; (r) < (shape.rows - 1) * shape.stride + shape.side; (r)++)
#define each_tap(t) unrolled_for (int(t) = 0; (t) < shape.side; (t)++)

INLINE int words_of(SweepShape shape) {
    return shape.type == INLAY_U8 ? (shape.side + 3) / 4 : 0;
}

INLINE void load_filter(SweepShape shape, const Sweep *sweep, Filter *filter) {
    const Plan *plan = sweep->plan;
    const uint8_t *weights = plan->call->inputs[CONVOLUTION_WEIGHTS].data + sweep->channel * type_bytes(shape.type);
    filter->start = (Words){0};
    filter->flip = (Words){0} + (plan->type == INLAY_S8 ? 0x80 : 0);
    each_tap (y) {
        Words words[2] = {0};
        each_tap (x) {
            const int age = shape.side - 1 - x;
            if (shape.type == INLAY_U8)
                words[age / 4] |= widen_unsigned_bytes(weights) << age % 4 * 8;
            else
                filter->taps[y][x] = (Words)load_as_floats(shape.type, weights, LANES);
            weights += plan->pixel_bytes;
        }
        unrolled_for (int w = 0; w < words_of(shape); w++) {
            filter->taps[y][w] = words[w];
            if (plan->type == INLAY_S8)
                filter->start -= add_byte_products((Words){0}, SIGNS + (Words){0}, words[w]);
        }
    }
}

// Window w of a row has had w × stride + phase columns. `column` is NULL in the padding.
INLINE void add_floats(SweepShape shape, const Filter *filter, const Words *column, int phase, Carried *carried) {
    unrolled_for (int w = (shape.side - 1 - phase) / shape.stride; w >= 0; w--)
        each_row (r) {
            Floats sum = phase ? carried->open[r][w] : w ? carried->open[r][w - 1] : splat(0);
            if (column)
                each_tap (y)
                    sum = multiply_add((Floats)column[r * shape.stride + y],
                                       (Floats)filter->taps[y][w * shape.stride + phase], sum);
            carried->open[r][w] = sum;
        }
}

INLINE void add_column(SweepShape shape, const Filter *filter, const Words *column, int phase, Carried *carried) {
    if (shape.type != INLAY_U8) {
        add_floats(shape, filter, column, phase, carried);
        return;
    }
    each_loaded (r) {
        if (shape.side > 4)
            carried->recent[r][1] = carried->recent[r][1] << 8 | carried->recent[r][0] >> 24;
        carried->recent[r][0] = carried->recent[r][0] << 8 ^ (column ? column[r] : (Words){0}) ^ filter->flip;
    }
}

INLINE Floats closed_sum(SweepShape shape, const Filter *filter, const Carried *carried, int row) {
    if (shape.type != INLAY_U8)
        return carried->open[row][(shape.side - 1) / shape.stride];
    Words sum = filter->start;
    each_tap (y)
        unrolled_for (int w = 0; w < words_of(shape); w++)
            sum = add_byte_products(sum, carried->recent[row * shape.stride + y][w], filter->taps[y][w]);
    return to_floats(sum);
}

// Four rows become bytes together more cheaply than apart.
INLINE void write_packed(const Sweep *sweep, Channels channels, const Floats *sums, size_t at) {
    Floats values[4];
    unrolled_for (int r = 0; r < 4; r++)
        values[r] =
            at_most(sums[r % MOST_ROWS] * channels.scale + channels.bias, at_most(channels.highest, splat(UINT8_MAX)));
    const Words packed = pack_bytes(values, false);
    unrolled_for (int r = MOST_ROWS - 1; r >= 0; r--)
        memcpy(sweep->results[r] + at, (const uint8_t *)&packed + r * LANES, LANES);
}

// Rows that the result lacks are written first, in the place of its last.
INLINE void close_windows(SweepShape shape, const Sweep *sweep, const Filter *filter, const Carried *carried,
                          Channels channels, size_t at) {
    Floats sums[MOST_ROWS];
    each_row (r)
        sums[r] = closed_sum(shape, filter, carried, r);
    if (sweep->keeps_sums)
        each_row (r)
            store_words(sweep->results[r] + at, (Words)sums[r]);
    else if (shape.type == INLAY_U8 && shape.rows == 4)
        write_packed(sweep, channels, sums, at);
    else
        unrolled_for (int r = shape.rows - 1; r >= 0; r--)
            end_vector(shape.type, channels, sums[r], sweep->results[r] + at);
}

INLINE void sweep_as(SweepShape shape, const Sweep *sweep) {
    const Plan *plan = sweep->plan;
    const Channels channels = load_channels(&plan->ending, sweep->channel, LANES);
    const size_t step = plan->pixel_bytes, width = plan->shape.axes[2].source * step;
    const size_t result_step = sweep->keeps_sums ? sizeof(Floats) : step, end = sweep->column_count * result_step;
    size_t from = sweep->column * step, at = -((shape.side - 1) / shape.stride) * result_step;
    Filter filter;
    Carried carried = {0};
    load_filter(shape, sweep, &filter);
    for (; at != end; at += result_step) {
        unrolled_for (int phase = 0; phase < shape.stride; phase++, from += step) {
            Words column[MOST_LOADED];
            if (from < width) {
                each_loaded (r)
                    column[r] = shape.type == INLAY_U8
                                    ? widen_unsigned_bytes(sweep->sources[r] + from)
                                    : (Words)load_as_floats(shape.type, sweep->sources[r] + from, LANES);
                add_column(shape, &filter, column, phase, &carried);
            } else {
                add_column(shape, &filter, NULL, phase, &carried);
            }
            if (!phase && at < end)
                close_windows(shape, sweep, &filter, &carried, channels, at);
        }
    }
}

#define DEFINE_SWEEP(name, type, side, stride, rows)                                                \
    static void name##_##side##_##stride(const Sweep *sweep) {                                      \
        sweep_as((SweepShape){type, side, stride, (rows) < MOST_ROWS ? (rows) : MOST_ROWS}, sweep); \
    }
#define DEFINE_SWEEPS(side, stride, float_rows, byte_rows)   \
    DEFINE_SWEEP(f32, INLAY_F32, side, stride, float_rows)   \
    DEFINE_SWEEP(bf16, INLAY_BF16, side, stride, float_rows) \
    DEFINE_SWEEP(bytes, INLAY_U8, side, stride, byte_rows)
EACH_WINDOW(DEFINE_SWEEPS)

#define WINDOW_ENTRY(side, stride, ...) \
    {side, stride, __VA_ARGS__, {f32_##side##_##stride, bf16_##side##_##stride, bytes_##side##_##stride}},

static const struct Window {
    int side, stride, float_rows, byte_rows;
    SweepFunction *sweeps[3];
} windows[] = {EACH_WINDOW(WINDOW_ENTRY)};

static const struct Window *window_of(const Geometry *shape) {
    const WindowAxis *axes = shape->axes;
    if (axes[0].taps != 1 || axes[0].source != 1 || axes[0].result != 1 || axes[0].before || shape->groups < LANES ||
        shape->inputs != 1 || shape->outputs != 1 || axes[1].dilation != 1 || axes[2].dilation != 1)
        return NULL;
    for (const struct Window *window = windows; window < windows + COUNT_OF(windows); window++)
        if (axes[1].taps == window->side && axes[2].taps == window->side && axes[1].stride == window->stride &&
            axes[2].stride == window->stride)
            return window;
    return NULL;
}

bool ISA(sweeps_depthwise)(const Geometry *shape) {
    return window_of(shape) != NULL;
}

typedef struct {
    Floats sums[MOST_ROWS][MOST_COLUMNS];
    uint8_t padding[]; // Stands for a row of the source, but has only one vector of each pixel.
} Room;

typedef struct {
    const uint8_t *sources[MOST_LOADED]; // NULL in the padding.
    int64_t pixel;
    int count;
} RowBlock;

static void sweep_channels(const Job *job, const RowBlock *rows, Sweep *sweep, Room *room) {
    const Plan *plan = job->plan;
    const size_t skipped = (size_t)sweep->channel * type_bytes(plan->type);
    const int64_t width = plan->shape.axes[2].result;
    const uint8_t *padding = beyond(room->padding, -larger(sweep->column, 0) * (intptr_t)plan->pixel_bytes);
    for (int r = 0; r < MOST_LOADED; r++)
        sweep->sources[r] = rows->sources[r] ? rows->sources[r] + skipped : padding;
    for (int r = 0; r < MOST_ROWS; r++)
        sweep->results[r] = sweep->keeps_sums
                                ? (uint8_t *)room->sums[r]
                                : plan->ending.result + skipped +
                                      (rows->pixel + smaller(r, rows->count - 1) * width) * plan->pixel_bytes;
    job->sweep(sweep);
    for (int r = 0; sweep->keeps_sums && r < rows->count; r++)
        ISA(end_sums)
    (&job->ending,
     &(Sums){(float *)room->sums[r], LANES, rows->pixel + r * width, sweep->column_count, sweep->channel, LANES, NULL});
}

static int64_t padding_pixels(const Plan *plan) {
    return smaller(plan->shape.axes[2].source, 2 * (int64_t)(MOST_COLUMNS + WIDEST));
}

static void compute_block(const void *argument, int64_t item, uint8_t *scratch) {
    const Job *job = argument;
    const Plan *plan = job->plan;
    const WindowAxis down = plan->shape.axes[1], across = plan->shape.axes[2];
    const int64_t column = item % job->column_blocks * job->columns;
    const int64_t row = (item /= job->column_blocks) % job->row_blocks * job->rows;
    const int first = (int)((item /= job->row_blocks) % job->channel_blocks) * job->channels;
    const Origin origin = {item / job->channel_blocks, {0, row * down.stride - down.before}};
    Room *room = (Room *)scratch;
    RowBlock rows = {.pixel = (origin.image * down.result + row) * across.result + column,
                     (int)smaller(job->rows, down.result - row)};
    Sweep sweep = {plan, .column = column * across.stride - across.before,
                   .column_count = (int)smaller(job->columns, across.result - column),
                   .keeps_sums = job->ending.type != plan->type || plan->type == INLAY_S8 || job->ending.activation ||
                                 job->ending.addends};
    bool padded = false;
    for (int r = 0; r < (job->rows - 1) * down.stride + down.taps; r++)
        padded |= !(rows.sources[r] = source_row(plan, &origin, 0, r));
    for (int64_t x = 0; padded && x < padding_pixels(plan); x++)
        store_words(room->padding + x * plan->pixel_bytes, (Words){0});
    // The last vector overlaps the one before, which is in the same item.
    const int end = first + job->channels + LANES > plan->shape.groups ? plan->shape.groups : first + job->channels;
    for (int channel = first; channel < end; channel += LANES) {
        sweep.channel = (int)smaller(channel, end - LANES);
        sweep_channels(job, &rows, &sweep, room);
    }
}

static void run(const Plan *plan) {
    const Geometry *shape = &plan->shape;
    const struct Window *window = window_of(shape);
    const int threads = pool_thread_count(plan->call->pool), vectors = shape->groups / LANES;
    Job job = {plan,
               window->sweeps[plan->type == INLAY_F32    ? 0
                              : plan->type == INLAY_BF16 ? 1
                                                         : 2],
               .rows = (int)smaller(type_is_float(plan->type) ? window->float_rows : window->byte_rows, MOST_ROWS)};
    job.ending = plan->ending;
    job.ending.integers = false;
    job.column_blocks = divide_up(shape->axes[2].result, MOST_COLUMNS);
    job.columns = (int)divide_up(shape->axes[2].result, job.column_blocks);
    job.row_blocks = divide_up(shape->axes[1].result, job.rows);
    const int64_t blocks = shape->images * job.row_blocks * job.column_blocks,
                  line = ALIGNMENT / type_bytes(plan->type);
    const bool by_channels = blocks < 6 * (int64_t)threads && shape->groups >= 2 * line * threads;
    job.channels = by_channels ? (int)round_up(divide_up(shape->groups, threads), line) : vectors * LANES;
    job.channel_blocks = divide_up((int64_t)vectors * LANES, job.channels);
    ISA(share_out)(plan->call, compute_block, &job, blocks * job.channel_blocks);
}

static size_t scratch_bytes(const Plan *plan) {
    return sizeof(Room) + padding_pixels(plan) * plan->pixel_bytes + sizeof(Words);
}

const Method ISA(depthwise) = {scratch_bytes, run};
