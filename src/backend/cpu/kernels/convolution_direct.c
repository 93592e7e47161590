// Convolution as one product, whose K runs through the taps and, within each, the channels.
#include "backend/cpu/kernels/convolution.h"

// A tap with fewer words than SHORT_TAP is not worth a call of the tile, so several are copied side by side.
enum { MOST_PIXELS = 204, MOST_ROWS = 256, SHORT_TAP = 64, PATCH_BYTES = 2 * MAX_STRETCH * sizeof(float) + ALIGNMENT };

#ifdef NATIVE_BFLOATS
#define BFLOAT_FORM INLAY_BF16
#else
#define BFLOAT_FORM INLAY_F32
#endif

typedef struct {
    _Alignas(ALIGNMENT) float sums[MOST_PIXELS * MOST_ROWS];
    uint8_t patches[MOST_PIXELS * PATCH_BYTES];
    Origin origins[MOST_PIXELS];
    const void *inputs[MOST_PIXELS];
} Room;

typedef struct {
    const Plan *plan;
    Cut cut;
    FormatId tile_type;
    Type form;          // Of the inputs that the tile reads.
    int word;           // The channels in a word of weights.
    int taps, channels; // The most in one stretch.
    bool in_place;      // The tile reads the source itself.
    bool pointwise;     // Each result meets just the pixel with its own number.
    bool streams;       // The weights do not stay in the second cache.
    bool tile_ends;     // The tile can write the result itself.
    const int32_t *compensation;
} Job;

typedef struct {
    int64_t pixel;
    int pixel_count;
    int group, row, row_count;
    const uint8_t *weights; // Of the first band, at the stretch.
    intptr_t inputs_ahead;  // From the first pixel's input to the first of the next stretch or block, as a guess.
    bool first, last;       // Among the stretches.
} Block;

static const float zeros[MAX_STRETCH];

static void find_inputs(const Job *job, const Block *block, Stretch stretch, Room *room) {
    const Plan *plan = job->plan;
    const size_t skipped = (size_t)stretch.channel * type_bytes(plan->type);
    if (!job->in_place) {
        int64_t bytes = (int64_t)stretch.tap_count * stretch.padded * type_bytes(job->form);
        View patches = {room->patches, (round_up(bytes, ALIGNMENT) + ALIGNMENT) | ALIGNMENT};
        ISA(gather_patches)(plan, stretch, room->origins, block->pixel_count, job->form, patches);
        for (int p = 0; p < block->pixel_count; p++)
            room->inputs[p] = view_row(patches, p);
    } else if (job->pointwise) {
        for (int p = 0; p < block->pixel_count; p++)
            room->inputs[p] = plan->source + (block->pixel + p) * plan->pixel_bytes + skipped;
    } else {
        const Tap tap = tap_at(plan, stretch.tap);
        for (int p = 0; p < block->pixel_count; p++) {
            const uint8_t *pixel = source_pixel(plan, room->origins + p, tap);
            room->inputs[p] = pixel ? pixel + skipped : (const void *)zeros;
        }
    }
}

static bool all_padding(const void *const *inputs, int count) {
    while (count && inputs[count - 1] == zeros)
        count--;
    return count == 0;
}

// Signed inputs were moved up by 128, and the weights bring the sums that undo it.
static void compensate(const Job *job, int group, int row, float *sums, const PixelSums *done) {
    const Plan *plan = job->plan;
    const int32_t *terms = job->compensation + group * round_up(plan->shape.outputs, plan->band) + row;
    for (int p = 0; p < done->pixel_count; p++, sums += done->step)
        for (int i = 0; i < done->channel_count; i += LANES)
            store_words(sums + i, load_words(sums + i) + load_words(terms + i));
}

// One band of one tile, for the last time.
static void end_band(const Job *job, const Block *block, FloatTile *tile, int p, int count, int row) {
    const Plan *plan = job->plan;
    const int rows = (int)smaller(plan->band, plan->shape.outputs - row),
              channel = block->group * plan->shape.outputs + row;
    const Ending ending = ending_at(plan, plan->result_type, block->pixel + p, channel);
    const bool ends = job->tile_ends && rows % LANES == 0;
    tile->ending = ends ? &ending : NULL;
    run_float_tile(job->tile_type, tile_strips(job->tile_type, rows), count, tile);
    tile->ending = NULL;
    if (ends)
        return;
    const PixelSums done = {tile->sums, plan->band, job->tile_type == TILE_BYTES, block->pixel + p, count,
                            channel,    rows};
    if (job->compensation)
        compensate(job, block->group, row, tile->sums, &done);
    ISA(finish_pixels)(plan, &done);
}

// Large weights come from memory, so the tiles fetch the next stretch's, or else the next block's first. With small
// ones, they fetch where the next tile's results go, or what is added to them.
static intptr_t plan_fetching(const Job *job, const Block *block, int words, FloatTile *tile) {
    const Plan *plan = job->plan;
    const Ending *ending = &plan->ending;
    const intptr_t stretch = (intptr_t)(words * tile->column_step), bands = divide_up(block->row_count, plan->band);
    if (job->streams) {
        const intptr_t next_block = block->last ? (bands - 1) * (intptr_t)plan->band_bytes : 0;
        return fetch_meanwhile(tile, beyond(block->weights, stretch + next_block),
                               stretch / divide_up(block->pixel_count, FLOAT_TOKENS), words);
    }
    const uint8_t *next = beyond(ending->addends ? ending->addends : ending->result,
                                 (intptr_t)((block->pixel + FLOAT_TOKENS) * ending->token_bytes));
    const int64_t bytes = (int64_t)ending->token_bytes * FLOAT_TOKENS / bands;
    return fetch_meanwhile(tile, next, block->last && bytes >= words / ROUND_STEPS * ALIGNMENT / 2 ? bytes : 0, words);
}

// A tile's inputs stay in the first cache while the bands pass.
static void multiply_stretch(const Job *job, const Block *block, int words, Room *room) {
    const Plan *plan = job->plan;
    const int band = plan->band, pixel_count = block->pixel_count;
    FloatTile tile = {.column_step = band * sizeof(float),
                      .ahead = 1024,
                      .end = job->tile_type == FORMAT_BF16 ? 2 * words : words,
                      .sums = room->sums,
                      .token_step = band,
                      .resumes = !block->first};
    const intptr_t share = plan_fetching(job, block, words, &tile);
    for (int p = 0, count; p < pixel_count; p += count) {
        const int left = pixel_count - p;
        count = left > 2 * FLOAT_TOKENS ? FLOAT_TOKENS : left > FLOAT_TOKENS ? (left + 1) / 2 : left;
        const bool idle = !block->first && all_padding(room->inputs + p, count);
        const uint8_t *upcoming = tile.upcoming;
        tile.inputs = room->inputs + p;
        tile.inputs_ahead =
            (intptr_t)(count < left ? tile.inputs[count] : beyond(room->inputs[0], block->inputs_ahead)) -
            (intptr_t)tile.inputs[0];
        tile.weights = block->weights;
        for (int row = block->row, end = row + block->row_count; row < end; row += band, tile.inputs_ahead = 0) {
            if (block->last)
                end_band(job, block, &tile, p, count, row);
            else if (!idle)
                run_float_tile(job->tile_type, tile_strips(job->tile_type, end - row), count, &tile);
            tile.weights = beyond(tile.weights, (intptr_t)plan->band_bytes);
            tile.upcoming = beyond(tile.upcoming, job->streams && share ? (intptr_t)plan->band_bytes : share);
            tile.sums += block->first && block->last ? 0 : count * band;
        }
        if (job->streams)
            tile.upcoming = beyond(upcoming, share);
    }
}

static void compute_block(const void *argument, int64_t item, uint8_t *scratch) {
    const Job *job = argument;
    const Plan *plan = job->plan;
    const Geometry *shape = &plan->shape;
    const Cut cut = job->cut;
    Room *room = (Room *)scratch;
    const int band = (int)(item / cut.token_blocks % cut.band_blocks) * cut.bands;
    Block block = {item % cut.token_blocks * cut.tokens, .group = (int)(item / cut.token_blocks / cut.band_blocks),
                   .row = band * plan->band, .first = true};
    block.pixel_count = (int)smaller(cut.tokens, plan->pixels - block.pixel);
    block.row_count = (int)smaller((int64_t)cut.bands * plan->band, shape->outputs - block.row);
    block.weights = beyond(plan->call->inputs[CONVOLUTION_WEIGHTS].data,
                           (intptr_t)(block.group * plan->group_bytes + band * plan->band_bytes));
    if (!job->pointwise || !job->in_place)
        ISA(find_origins)(plan, block.pixel, block.pixel_count, room->origins);
    for (int tap = 0, channel = 0; !block.last; block.first = false) {
        Stretch stretch = {tap, (int)smaller(job->taps, shape->taps - tap), block.group * shape->inputs + channel,
                           (int)smaller(job->channels, shape->inputs - channel), 0};
        stretch.padded = (int)round_up(stretch.channel_count, job->word);
        channel += stretch.channel_count;
        if (channel == shape->inputs) {
            channel = 0;
            tap += stretch.tap_count;
        }
        block.last = tap == shape->taps;
        const int words = stretch.tap_count * stretch.padded / job->word;
        if (job->in_place)
            block.inputs_ahead = block.last
                                     ? block.pixel_count * shape->axes[2].stride * (intptr_t)plan->pixel_bytes -
                                           (shape->inputs - stretch.channel_count) * (intptr_t)type_bytes(plan->type)
                                     : words * (intptr_t)sizeof(float);
        find_inputs(job, &block, stretch, room);
        multiply_stretch(job, &block, words, room);
        block.weights = beyond(block.weights, (intptr_t)words * plan->band * (intptr_t)sizeof(float));
    }
}

static bool is_pointwise(const Plan *plan) {
    bool pointwise = plan->shape.taps == 1 && !plan->divides;
    for (const WindowAxis *axis = plan->shape.axes; axis < plan->shape.axes + WINDOW_AXES; axis++)
        pointwise &= axis->stride == 1 && axis->source == axis->result && !axis->before;
    return pointwise;
}

static void run(const Plan *plan) {
    const Geometry *shape = &plan->shape;
    const Type type = plan->type;
    Job job = {plan,
               .tile_type = type == INLAY_F32    ? FORMAT_F32
                            : type == INLAY_BF16 ? FORMAT_BF16
                                                 : TILE_BYTES,
               .form = type == INLAY_BF16 ? BFLOAT_FORM
                       : type == INLAY_S8 ? INLAY_U8
                                          : type,
               .word = 4 / type_bytes(type), .pointwise = is_pointwise(plan)};
    const int most = MAX_STRETCH * (int)sizeof(float) / type_bytes(job.form);
    const int padded = (int)round_up(larger(shape->inputs, 1), job.word);
    job.channels = even_part(padded, most, ALIGNMENT);
    job.taps = padded * MAX_STRETCH < most * SHORT_TAP ? even_part(shape->taps, most / padded, 1) : 1;
    job.in_place = job.form == type && job.taps == 1 && padded == shape->inputs;
    job.tile_ends = (type == INLAY_F32 || type == INLAY_U8) && plan->result_type == type && !plan->activation;
    if (type == INLAY_S8 && shape->inputs) {
        const Descriptor *weights = call_input(plan->call, CONVOLUTION_WEIGHTS);
        job.compensation =
            (const void *)(plan->call->inputs[CONVOLUTION_WEIGHTS].data + descriptor_compensation_start(weights));
    }
    const bool one_stretch = job.taps == shape->taps && job.channels >= padded;
    const bool small = plan->group_bytes <= 256 << 10;
    job.streams = !small;
    job.cut = ISA(cut_work)(plan, plan->pixels, small ? 96 : MOST_PIXELS,
                            (one_stretch && small ? 4 : 1) * MOST_ROWS / plan->band);
    ISA(share_out)(plan->call, compute_block, &job, shape->groups * job.cut.token_blocks * job.cut.band_blocks);
}

static size_t scratch_bytes(const Plan *plan) {
    (void)plan;
    return sizeof(Room);
}

const Method ISA(direct) = {scratch_bytes, run};
