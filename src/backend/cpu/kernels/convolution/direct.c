// Convolution as one product, whose K runs through the taps and, within each, the channels. Pixels whose windows meet
// the source with the same taps share their tiles, so padding is multiplied only in a staged copy.
#include <stdlib.h>

#include "backend/cpu/kernels/convolution/convolution.h"

// Weights that do not stay in the second cache come in chunks of K, for a block of rows at a time.
enum { MOST_PIXELS = 1024, CHUNK_PIXELS = 256, CHUNK_WORDS = 512, CHUNK_ROWS = 128, WHOLE_WORDS = 2048 };

// Tensors beyond the first size are prefetched. Weights of the second share the second cache with passing pixels.
enum { CACHED_TENSOR_BYTES = 1800 << 10, SMALL_WEIGHT_BYTES = 320 << 10, MOST_STAGED_BYTES = 256 << 10 };

// The taps along an axis that meet the source.
typedef struct {
    int first, count;
} Taps;

// Pixels that follow each other in a Room's lists.
typedef struct {
    int count;
    Taps taps[WINDOW_AXES];
} Class;

typedef struct {
    _Alignas(ALIGNMENT) float sums[CHUNK_PIXELS * CHUNK_ROWS];
    const void *inputs[MOST_PIXELS + SERIES_AHEAD + LANES]; // Each pixel's first tap in the source.
    size_t places[MOST_PIXELS + SERIES_AHEAD + LANES];
    Class classes[MOST_PIXELS];
    Run runs[WHOLE_WORDS + 1];
    int pixel_count, class_count;
    _Alignas(ALIGNMENT) uint8_t staged[];
} Room;

typedef struct {
    const Plan *plan;
    FormatId tile_type;
    bool stages;               // Or else the tiles read the source itself.
    bool streams;              // The weights do not stay in the second cache.
    bool fetches;              // Nor do the source and the result.
    bool of_weights;           // They are larger than the source.
    bool tiles_end, in_series; // Whether the ending suits those.
    int tap_words, chunk_words;
    int tap_steps[WINDOW_AXES]; // From one tap that meets the source to the next.
    // An item is a block of bands for a box. Boxes cut one axis into parts, and take one place on those before it.
    int bands, band_blocks, outermost, axis, unit;
    int64_t sizes[BOX_AXES], parts, box_count;
} Job;

// Results along an axis, a divisor apart, that have the same taps.
typedef struct {
    int64_t first, count;
    Taps taps;
    int64_t source; // Where the first result's first tap is.
} Stripe;

static Stripe stripe_from(const WindowAxis *axis, int64_t divisor, int64_t first, int64_t end) {
    const int64_t step = axis->stride * divisor, limit = axis->source * divisor;
    int64_t at = first * axis->stride - axis->before, unchanged = (end - first) * axis->stride;
    Stripe stripe = {.first = first};
    for (int tap = 0; tap < axis->taps; tap++, at += axis->dilation) {
        if (at >= limit || (divisor > 1 && at % divisor))
            continue;
        unchanged = smaller(unchanged, at < 0 ? -at : limit - at);
        if (at >= 0 && !stripe.taps.count++) {
            stripe.taps.first = tap;
            stripe.source = divisor > 1 ? at / divisor : at;
        }
    }
    stripe.count = step > 1 ? divide_up(unchanged, step) : unchanged;
    return stripe;
}

// It writes whole vectors.
INLINE void list_steps(void *list, intptr_t first, intptr_t step, int64_t count) {
    typedef uintptr_t Addresses __attribute__((vector_size(sizeof(Words))));
    enum { WIDTH = sizeof(Addresses) / sizeof(uintptr_t) };
    Addresses next;
    unrolled_for (int i = 0; i < WIDTH; i++)
        next[i] = i;
    next = next * (uintptr_t)step + (uintptr_t)first;
    for (int64_t i = 0; i < count; i += WIDTH, next += WIDTH * (uintptr_t)step)
        store_words((uintptr_t *)list + i, (Words)next);
}

static void add_class(const Job *job, const Source *source, const Box *box, const Stripe *stripes, Room *room) {
    const int64_t *divisors = source->divisors, *sizes = job->sizes;
    const intptr_t *steps = source->steps, token_bytes = (intptr_t)job->plan->ending.token_bytes;
    const WindowAxis *axes = source->axes;
    const intptr_t input_step = axes[2].stride * steps[3], place_step = divisors[2] * token_bytes;
    const int64_t counts[] = {box->count[0], stripes[0].count, stripes[1].count}, across = stripes[2].count;
    int64_t index[WINDOW_AXES] = {0};
    int count = room->pixel_count;
    do {
        intptr_t input = (source->first[0] + index[0]) * steps[0] + stripes[2].source * steps[3];
        int64_t pixel = box->first[0] + index[0];
        unrolled_for (int i = 0; i < 2; i++) {
            input += (stripes[i].source + index[1 + i] * axes[i].stride) * steps[1 + i];
            pixel = pixel * sizes[1 + i] + stripes[i].first + index[1 + i] * divisors[i] + box->first[1 + i] -
                    source->first[1 + i];
        }
        const int64_t place = (pixel * sizes[3] + stripes[2].first + box->first[3] - source->first[3]) * token_bytes;
        list_steps(room->inputs + count, (intptr_t)source->data + input, input_step, across);
        list_steps(room->places + count, place, place_step, across);
        count += (int)across;
    } while (index_next(index, counts, WINDOW_AXES));
    room->classes[room->class_count++] =
        (Class){count - room->pixel_count, {stripes[0].taps, stripes[1].taps, stripes[2].taps}};
    room->pixel_count = count;
}

// A class has a stripe on each axis. Those before `axis` are chosen.
static void find_classes(const Job *job, const Source *source, const Box *box, int axis, Stripe *stripes, Room *room) {
    if (axis == WINDOW_AXES) {
        add_class(job, source, box, stripes, room);
        return;
    }
    const int64_t divisor = source->divisors[axis], first = source->first[1 + axis], end = first + box->count[1 + axis];
    for (int64_t phase = first; phase < smaller(first + divisor, end); phase++) {
        for (int64_t at = phase; at < end; at += stripes[axis].count * divisor) {
            stripes[axis] = stripe_from(&source->axes[axis], divisor, at, end);
            find_classes(job, source, box, axis + 1, stripes, room);
        }
    }
}

typedef struct {
    int first_row, row_count; // Within the group.
    int group;
    const uint8_t *weights; // Of the first band.
    int first, end;         // The chunk, in words.
    const Ending *ending;   // For the last chunk.
} Block;

// The class's part of the chunk. Taps that lie together in both the source and the weights make one run.
static int find_runs(const Job *job, const Source *source, const Class *kind, const Block *block, Run *runs) {
    const WindowAxis *axes = source->axes;
    const intptr_t step = tile_input_step(job->tile_type), column_step = job->plan->band * (intptr_t)sizeof(float);
    intptr_t inputs[WINDOW_AXES], weights = -1;
    unrolled_for (int i = 0; i < WINDOW_AXES; i++) {
        const int64_t distance = (source->divisors[i] > 1 ? job->tap_steps[i] : 1) * axes[i].dilation;
        inputs[i] = kind->taps[i].count < 2 ? 0 : distance / source->divisors[i] * source->steps[1 + i];
    }
    const int *tap_steps = job->tap_steps;
    const Taps *taps = kind->taps;
    Run *run = runs;
    for (int deep = 0; deep < taps[0].count; deep++) {
        for (int down = 0; down < taps[1].count; down++) {
            const int64_t row =
                (taps[0].first + deep * tap_steps[0]) * axes[1].taps + taps[1].first + down * tap_steps[1];
            int64_t word = (row * axes[2].taps + taps[2].first) * job->tap_words;
            for (int across = 0; across < taps[2].count; across++, word += (int64_t)tap_steps[2] * job->tap_words) {
                const intptr_t first = larger(word, block->first), end = smaller(word + job->tap_words, block->end);
                if (first >= end)
                    continue;
                const intptr_t at = deep * inputs[0] + down * inputs[1] + across * inputs[2] + (first - word) * step;
                if (first != weights || run[-1].end != at)
                    *run++ = (Run){at, at, first * column_step};
                run[-1].end += (end - first) * step;
                weights = end;
            }
        }
    }
    return (int)(run - runs);
}

// A tile's inputs stay in the first cache while the bands pass.
static void multiply_tile(const Job *job, const Block *block, FloatTile *tile, int count, const size_t *places) {
    const Plan *plan = job->plan;
    const uint8_t *upcoming = tile->upcoming;
    const bool keeps_sums = block->first || !block->ending;
    tile->weights = block->weights;
    for (int row = block->first_row, end = row + block->row_count; row < end; row += plan->band) {
        const int rows = (int)smaller(plan->band, end - row);
        if (block->ending)
            end_float_tile(job->tile_type, tile, block->ending, job->tiles_end,
                           &(Sums){tile->sums, plan->band, 0, count, row, rows, places});
        else if (tile->run_count || !tile->resumes)
            run_float_tile(job->tile_type, tile_strips(job->tile_type, rows), count, tile);
        tile->weights = beyond(tile->weights, (intptr_t)plan->band_bytes);
        tile->upcoming = beyond(tile->upcoming, (intptr_t)plan->band_bytes);
        tile->sums += keeps_sums ? count * plan->band : 0;
        tile->inputs_ahead = 0;
    }
    tile->upcoming = upcoming;
}

// Takes the class's first tiles, which are full, and returns their pixels. The tile moves on past them.
static int multiply_series(const Job *job, const Source *source, const Block *block, int pixels, FloatTile *tile,
                           Room *room) {
    const Plan *plan = job->plan;
    const int all = (int)divide_up(pixels, FLOAT_TOKENS), tiles = all - (all * FLOAT_TOKENS - pixels);
    if (!job->in_series || block->row_count % plan->band || tiles <= 0 || !tile->run_count)
        return 0;
    TileSeries series = {block->weights,
                         plan->band_bytes,
                         block->row_count / plan->band,
                         tiles,
                         tile->inputs,
                         room->places + (tile->inputs - room->inputs),
                         tile->runs,
                         tile->runs + tile->run_count,
                         block->ending,
                         .row = block->first_row};
    if (job->fetches) {
        intptr_t steps = 0;
        for (const Run *run = series.runs; run < series.runs_end; run++)
            steps += series.bands * (run->end - run->first) / (intptr_t)sizeof(float);
        steps = larger(steps, 1);
        series.inputs_step = divide_up(FLOAT_TOKENS * source->axes[2].stride * source->steps[3], steps);
        series.results_step = divide_up(FLOAT_TOKENS * (int64_t)plan->ending.token_bytes, steps);
    }
    ISA(run_tile_series)(job->tile_type, plan->band / LANES, &series);
    tile->inputs += (intptr_t)tiles * FLOAT_TOKENS;
    return tiles * FLOAT_TOKENS;
}

// Meanwhile the tiles share out the fetching of the next chunk, or else of the next block's first.
static void multiply_chunk(const Job *job, const Source *source, const Block *block, Room *room) {
    const Plan *plan = job->plan;
    const intptr_t column_step = plan->band * (intptr_t)sizeof(float), step = tile_input_step(job->tile_type);
    const intptr_t bands = divide_up(block->row_count, plan->band);
    const intptr_t next = !block->ending                          ? block->end * column_step
                          : job->of_weights && job->box_count > 1 ? 0
                                                                  : bands * (intptr_t)plan->band_bytes;
    const uint8_t *upcoming = beyond(block->weights, next);
    const int lines = (int)divide_up(ROUND_STEPS * column_step * FLOAT_TOKENS * 5 / 4, ALIGNMENT * room->pixel_count);
    const uintptr_t fetched = job->streams ? (uintptr_t)beyond(upcoming, job->chunk_words * column_step) : 0;
    FloatTile tile = {.column_step = column_step,
                      .inputs = room->inputs,
                      .runs = room->runs,
                      .sums = room->sums,
                      .token_step = plan->band,
                      .resumes = block->first > 0,
                      .upcoming = upcoming};
    for (const Class *kind = room->classes; kind < room->classes + room->class_count; kind++) {
        tile.run_count = find_runs(job, source, kind, block, room->runs);
        intptr_t rounds = 0;
        for (int i = 0; job->streams && i < tile.run_count; i++)
            rounds += divide_up(room->runs[i].end - room->runs[i].first, ROUND_STEPS * step);
        int left = kind->count - multiply_series(job, source, block, kind->count, &tile, room);
        for (int count; left; left -= count, tile.inputs += count) {
            count = next_tile_tokens(left);
            tile.upcoming_lines =
                (uintptr_t)tile.upcoming < fetched ? (int)smaller(lines, 2 * (int64_t)ROUND_STEPS) : 0;
            if (job->fetches && !job->stages)
                tile.inputs_ahead = (intptr_t)tile.inputs[count] - (intptr_t)tile.inputs[0];
            multiply_tile(job, block, &tile, count, room->places + (tile.inputs - room->inputs));
            tile.upcoming = beyond(tile.upcoming, rounds * tile.upcoming_lines * ALIGNMENT);
        }
    }
}

static Box box_at(const Job *job, int64_t index) {
    const int64_t size = job->sizes[job->axis], units = divide_up(size, job->unit), part = index % job->parts;
    const int64_t each = units / job->parts, extra = units % job->parts;
    Box box = {0};
    memcpy(box.count, job->sizes, sizeof box.count);
    box.first[job->axis] = (part * each + smaller(part, extra)) * job->unit;
    box.count[job->axis] = smaller((each + (part < extra)) * job->unit, size - box.first[job->axis]);
    index /= job->parts;
    for (int i = job->axis - 1; i >= 0; index /= job->sizes[i--]) {
        box.first[i] = index % job->sizes[i];
        box.count[i] = 1;
    }
    return box;
}

static void compute_block(const void *argument, int64_t item, uint8_t *scratch) {
    const Job *job = argument;
    const Plan *plan = job->plan;
    Room *room = (Room *)scratch;
    const int64_t items = job->box_count * job->band_blocks, index = item % items;
    const Box box = box_at(job, job->of_weights ? index % job->box_count : index / job->band_blocks);
    const int band = (int)(job->of_weights ? index / job->box_count : index % job->band_blocks) * job->bands;
    Block block = {band * plan->band, .group = (int)(item / items)};
    block.row_count = (int)smaller((int64_t)job->bands * plan->band, plan->shape.outputs - block.first_row);
    block.weights = beyond(plan->call->inputs[CONVOLUTION_WEIGHTS].data,
                           (intptr_t)(block.group * plan->group_bytes + band * plan->band_bytes));
    const Ending ending = ending_of_group(plan, block.group);
    const Source source = job->stages ? ISA(stage_source)(plan, &box, block.group, room->staged)
                                      : ISA(source_in_place)(plan, &box, block.group);
    Stripe stripes[WINDOW_AXES];
    room->pixel_count = room->class_count = 0;
    find_classes(job, &source, &box, 0, stripes, room);
    list_steps(room->inputs + room->pixel_count, (intptr_t)room->inputs[0], 0, SERIES_AHEAD);
    list_steps(room->places + room->pixel_count, (intptr_t)room->places[0], 0, SERIES_AHEAD);
    for (const int words = job->tap_words * plan->shape.taps; !block.ending; block.first = block.end) {
        block.end = (int)smaller(block.first + job->chunk_words, words);
        block.ending = block.end == words ? &ending : NULL;
        multiply_chunk(job, &source, &block, room);
    }
}

// The largest boxes that have at most so many pixels.
static void cut_boxes(Job *job, int64_t most_pixels) {
    int64_t inner = 1;
    for (job->axis = BOX_AXES - 1; job->axis > job->outermost && inner * job->sizes[job->axis] <= most_pixels;
         job->axis--)
        inner *= job->sizes[job->axis];
    job->unit = inner == 1 && most_pixels >= FLOAT_TOKENS ? FLOAT_TOKENS : 1;
    job->parts = divide_up(divide_up(job->sizes[job->axis], job->unit), most_pixels / inner / job->unit);
}

static size_t staged_bytes(const Job *job) {
    const Box largest = box_at(job, 0);
    return job->stages ? ISA(staged_bytes)(job->plan, &largest) : 0;
}

// Each thread needs all of whichever operand is not cut, so the larger one is.
static void share_job(Job *job, int threads) {
    const Plan *plan = job->plan;
    const int bands = (int)divide_up(plan->shape.outputs, plan->band);
    const int64_t wanted = divide_up(threads, plan->shape.groups), units = divide_up(job->sizes[job->axis], job->unit);
    int64_t outer = 1, blocks = divide_up(bands, job->bands);
    for (int i = 0; i < job->axis; i++)
        outer *= job->sizes[i];
    if (job->of_weights && bands >= wanted && (bands % wanted == 0 || bands >= 4 * wanted))
        blocks = smaller(round_up(blocks, wanted), bands);
    else if (outer * job->parts * blocks < 8 * wanted || job->parts > wanted)
        job->parts = smaller(round_up(job->parts, divide_up(wanted, outer)), units);
    blocks = smaller(larger(blocks, divide_up(wanted, outer * job->parts)), bands);
    job->bands = (int)divide_up(bands, blocks);
    job->band_blocks = (int)divide_up(bands, job->bands);
    job->box_count = outer * job->parts;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

// Its boxes are the largest, before any is cut for more threads.
static Job job_for(const Plan *plan) {
    const Geometry *shape = &plan->shape;
    const Type type = plan->type;
    const int word = 4 / type_bytes(type), words = (int)divide_up(shape->inputs, word) * shape->taps;
    Job job = {plan,
               type == INLAY_F32    ? FORMAT_F32
               : type == INLAY_BF16 ? FORMAT_BF16
                                    : TILE_BYTES,
               .stages = staged_type(type) != type || shape->inputs % word,
               .tap_words = (int)divide_up(shape->inputs, word), .sizes = {shape->images}};
    for (int i = 0; i < WINDOW_AXES; i++) {
        const int64_t divisor = job.stages ? 1 : plan->divisors[i];
        job.sizes[1 + i] = shape->axes[i].result;
        job.tap_steps[i] = divisor > 1 ? (int)(divisor / common_divisor(divisor, llabs(shape->axes[i].dilation))) : 1;
    }
    while (job.outermost < BOX_AXES - 1 && job.sizes[job.outermost] == 1)
        job.outermost++;
    job.tiles_end = ending_suits_tiles(job.tile_type, &plan->ending);
    const size_t source_bytes = plan->source_end - plan->source;
    job.of_weights = plan->group_bytes * shape->groups > source_bytes;
    job.streams =
        words > WHOLE_WORDS || plan->group_bytes > (job.of_weights ? 2 * CACHED_WEIGHT_BYTES : SMALL_WEIGHT_BYTES);
    job.fetches = source_bytes + plan->pixels * plan->ending.token_bytes > CACHED_TENSOR_BYTES;
    job.in_series = !job.streams && ending_suits_series(job.tile_type, &plan->ending);
    job.chunk_words = job.streams ? even_part(words, CHUNK_WORDS, ROUND_STEPS) : words;
    job.bands =
        job.streams ? CHUNK_ROWS / plan->band : (int)larger(CACHED_WEIGHT_BYTES / (int64_t)(plan->band_bytes + 1), 1);
    int64_t most_pixels = job.streams ? CHUNK_PIXELS : MOST_PIXELS;
    for (cut_boxes(&job, most_pixels); most_pixels > FLOAT_TOKENS && staged_bytes(&job) > MOST_STAGED_BYTES;)
        cut_boxes(&job, most_pixels /= 2);
    return job;
}

static void run(const Plan *plan) {
    Job job = job_for(plan);
    share_job(&job, pool_thread_count(plan->call->pool));
    ISA(share_out)(plan->call, compute_block, &job, plan->shape.groups * job.box_count * job.band_blocks);
}

static size_t scratch_bytes(const Plan *plan) {
    const Job job = job_for(plan);
    return sizeof(Room) + staged_bytes(&job);
}

const Method ISA(direct) = {scratch_bytes, run};
