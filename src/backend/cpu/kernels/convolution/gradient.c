// The weights' gradient, as [tap][input][group][output]. It is a product whose K is the pixels: the result's gradient
// takes the weights' place in the tile, and each column of the patches is a token.
#include "backend/cpu/kernels/convolution/convolution.h"

enum { BLOCK_PIXELS = 128, PATCH_COLUMNS = 96, BLOCK_ROWS = 192, PATCH_FLOATS = PATCH_COLUMNS + 16 };

typedef struct {
    _Alignas(ALIGNMENT) float sums[PATCH_COLUMNS][BLOCK_ROWS];
    float patches[BLOCK_PIXELS][PATCH_FLOATS], columns[PATCH_COLUMNS][BLOCK_PIXELS + 16];
    float bands[BLOCK_ROWS / FLOAT_ROWS][BLOCK_PIXELS][FLOAT_ROWS];
    Origin origins[BLOCK_PIXELS];
} Room;

typedef struct {
    const Plan *plan;
    int taps, channels; // The most in one stretch.
    int64_t tap_blocks, channel_blocks, row_blocks;
} Job;

// Some channels of one tap, or all of several. The first channel is counted among all groups'.
typedef struct {
    int tap, tap_count, channel, channel_count;
} Stretch;

// Copies each pixel's stretch to a row of the patches. Taps that lie together inside the source are copied at once.
static void gather_patches(const Plan *plan, Stretch stretch, int count, Room *room) {
    const WindowAxis across = plan->shape.axes[2];
    const int size = type_bytes(plan->type), channels = stretch.channel_count;
    const bool together = across.dilation == 1 && (size_t)channels * size == plan->pixel_bytes;
    for (int i = 0, taps; i < stretch.tap_count; i += taps) {
        const Tap tap = tap_at(plan, stretch.tap + i);
        taps = (int)smaller(stretch.tap_count - i, across.taps - tap.across);
        for (int p = 0; p < count; p++) {
            const uint8_t *row = source_row(plan, &room->origins[p], tap.deep, tap.down);
            const int64_t at = room->origins[p].at[2] + tap.across * across.dilation;
            const int run = together && at >= 0 && at + taps <= across.source ? taps : 1;
            for (int t = 0; t < taps; t += run) {
                const uint8_t *pixel = pixel_in_row(plan, row, at + t * across.dilation);
                float *to = &room->patches[p][(i + t) * channels];
                if (pixel)
                    copy_elements(plan->type, INLAY_F32, pixel + stretch.channel * size, run * channels, (uint8_t *)to);
                else
                    memset(to, 0, sizeof(float) * run * channels);
            }
        }
    }
}

// Some channels of a pixel of the result's gradient.
INLINE Floats load_gradient(const Plan *plan, int64_t pixel, int channel, int count) {
    int64_t at = pixel * plan->shape.groups * plan->shape.outputs + channel;
    return load_as_floats(plan->type, plan->call->inputs[1].data + at * type_bytes(plan->type), count);
}

// `column` counts through the taps and their inputs.
static void write_sums(const Plan *plan, int64_t column, int channel, const float *sums, int count) {
    const Type type = plan->call->node->tensor.type;
    const int64_t at = column * plan->shape.groups * plan->shape.outputs + channel;
    for (int i = 0; i < count; i += LANES)
        store_floats_as(type, plan->call->output.data + (at + i) * type_bytes(type), load(sums + i), count - i);
}

static void transpose_patches(Room *room, int pixels, int columns) {
    for (int pixel = 0; pixel < pixels; pixel += LANES)
        for (int column = 0; column < columns; column += LANES) {
            Words square[LANES];
            unrolled_for (int i = 0; i < LANES; i++)
                square[i] = load_words(&room->patches[pixel + i][column]);
            transpose(square);
            unrolled_for (int i = 0; i < LANES; i++)
                store_words(&room->columns[column + i][pixel], square[i]);
        }
}

static void multiply_block(Room *room, int pixels, int columns, int rows) {
    const void *tokens[FLOAT_TOKENS];
    FloatTile tile = {.column_step = sizeof room->bands[0][0],
                      .inputs = tokens,
                      .end = pixels,
                      .token_step = BLOCK_ROWS,
                      .resumes = true};
    for (int row = 0; row < rows; row += FLOAT_ROWS)
        for (int column = 0, count; column < columns; column += count) {
            count = even_part(columns - column, FLOAT_TOKENS, 1);
            for (int t = 0; t < count; t++)
                tokens[t] = room->columns[column + t];
            tile.weights = room->bands[row / FLOAT_ROWS];
            tile.sums = &room->sums[column][row];
            run_float_tile(FORMAT_F32, tile_strips(FORMAT_F32, rows - row), count, &tile);
        }
}

static void compute_block(const void *argument, int64_t item, uint8_t *scratch) {
    const Job *job = argument;
    const Plan *plan = job->plan;
    const Geometry *shape = &plan->shape;
    Room *room = (Room *)scratch;
    const int tap = (int)(item % job->tap_blocks) * job->taps;
    const int input = (int)((item /= job->tap_blocks) % job->channel_blocks) * job->channels;
    const int row = (int)((item /= job->channel_blocks) % job->row_blocks) * BLOCK_ROWS;
    const int group = (int)(item / job->row_blocks), channel = group * shape->outputs + row;
    const int inputs = (int)smaller(job->channels, shape->inputs - input);
    const Stretch stretch = {tap, (int)smaller(job->taps, shape->taps - tap), group * shape->inputs + input, inputs};
    const int columns = stretch.tap_count * inputs, rows = (int)smaller(BLOCK_ROWS, shape->outputs - row);
    memset(room->sums, 0, columns * sizeof room->sums[0]);
    for (int64_t first = 0; first < plan->pixels; first += BLOCK_PIXELS) {
        const int pixels = (int)smaller(BLOCK_PIXELS, plan->pixels - first);
        ISA(find_origins)(plan, first, pixels, room->origins);
        gather_patches(plan, stretch, pixels, room);
        transpose_patches(room, pixels, columns);
        for (int p = 0; p < pixels; p++)
            for (int i = 0; i < rows; i += LANES)
                store(&room->bands[i / FLOAT_ROWS][p][i % FLOAT_ROWS],
                      load_gradient(plan, first + p, channel + i, rows - i));
        multiply_block(room, pixels, columns, rows);
    }
    for (int column = 0; column < columns; column++)
        write_sums(plan, (int64_t)tap * shape->inputs + input + column, channel, room->sums[column], rows);
}

// Depthwise, an item is some channels of one tap.
static void compute_channels(const void *argument, int64_t item, uint8_t *scratch) {
    const Plan *plan = argument;
    Room *room = (Room *)scratch;
    const int tap = (int)(item % plan->shape.taps), channel = (int)(item / plan->shape.taps) * PATCH_COLUMNS;
    const int count = (int)smaller(PATCH_COLUMNS, plan->shape.groups - channel);
    float *sums = memset(room->sums[0], 0, sizeof room->sums[0]);
    for (int64_t first = 0; first < plan->pixels; first += BLOCK_PIXELS) {
        const int pixels = (int)smaller(BLOCK_PIXELS, plan->pixels - first);
        ISA(find_origins)(plan, first, pixels, room->origins);
        gather_patches(plan, (Stretch){tap, 1, channel, count}, pixels, room);
        for (int p = 0; p < pixels; p++)
            for (int i = 0; i < count; i += LANES)
                store(sums + i, multiply_add(load(&room->patches[p][i]),
                                             load_gradient(plan, first + p, channel + i, count - i), load(sums + i)));
    }
    write_sums(plan, tap, channel, sums, count);
}

static void run(const Plan *plan) {
    const Geometry *shape = &plan->shape;
    if (shape->inputs == 1 && shape->outputs == 1) {
        ISA(share_out)(plan->call, compute_channels, plan, shape->taps * divide_up(shape->groups, PATCH_COLUMNS));
        return;
    }
    Job job = {plan, even_part(shape->taps, (int)larger(PATCH_COLUMNS / shape->inputs, 1), 1),
               even_part(shape->inputs, PATCH_COLUMNS, LANES), .row_blocks = divide_up(shape->outputs, BLOCK_ROWS)};
    job.tap_blocks = divide_up(shape->taps, job.taps);
    job.channel_blocks = divide_up(shape->inputs, job.channels);
    ISA(share_out)
    (plan->call, compute_block, &job, job.tap_blocks * job.channel_blocks * job.row_blocks * shape->groups);
}

static size_t scratch_bytes(const Plan *plan) {
    (void)plan;
    return sizeof(Room);
}

const Method ISA(weights_gradient) = {scratch_bytes, run};
