// F(2,3) and F(4,3): a square of 4 or 6 pixels is transformed, each of its points is a token of a product of its own,
// and the products are transformed back to a square of 2 or 4 results. tensor/winograd.h transforms the weights.
#include "backend/cpu/kernels/convolution/convolution.h"

enum { MOST_SIDE = 6, MOST_SQUARES = 72, FEW_SQUARES = 12, TRANSFORMED_BYTES = 1 << 20 };

// Work comes in blocks of squares times blocks of bands.
typedef struct {
    int tokens, bands;
    int64_t token_blocks, band_blocks;
} Cut;

typedef struct {
    const Plan *plan;
    int side, most_squares;
    int64_t down, across; // Squares in an image.
    size_t input_step;    // In floats, from one square's channels to the next's.
    Cut cut;
} Job;

// A square's first result. For the data's gradient, whose taps run backwards, squares are mirrored.
typedef struct {
    int64_t image, down, across;
} Square;

// Bᵀ x, along one axis.
INLINE void transform_inputs(int side, const Floats *x, Floats *y) {
    if (side == 4) {
        y[0] = x[0] - x[2], y[1] = x[1] + x[2], y[2] = x[2] - x[1], y[3] = x[3] - x[1];
        return;
    }
    Floats even_1 = multiply_add(x[2], splat(-4), x[4]), odd_1 = multiply_add(x[1], splat(-4), x[3]);
    Floats even_2 = x[4] - x[2], odd_2 = x[3] - x[1];
    y[0] = multiply_add(x[0] - x[2], splat(4), even_2);
    y[1] = even_1 + odd_1;
    y[2] = even_1 - odd_1;
    y[3] = multiply_add(odd_2, splat(2), even_2);
    y[4] = multiply_add(odd_2, splat(-2), even_2);
    y[5] = multiply_add(odd_2, splat(-4), x[5] - x[3]);
}

// Aᵀ x, along one axis.
INLINE void transform_sums(int side, const Floats *x, Floats *y) {
    Floats even_1 = x[1] + x[2], odd_1 = x[1] - x[2];
    if (side == 4) {
        y[0] = x[0] + even_1, y[1] = odd_1 + x[3];
        return;
    }
    Floats even_2 = x[3] + x[4], odd_2 = x[3] - x[4];
    y[0] = x[0] + even_1 + even_2;
    y[1] = multiply_add(odd_2, splat(2), odd_1);
    y[2] = multiply_add(even_2, splat(4), even_1);
    y[3] = multiply_add(odd_2, splat(8), odd_1) + x[5];
}

static Square square_at(const Job *job, int64_t index) {
    return (Square){index / job->across / job->down, index / job->across % job->down * (job->side - 2),
                    index % job->across * (job->side - 2)};
}

// `pixels` has NULL for the padding.
INLINE void transform_strip(int side, const uint8_t *const *pixels, size_t offset, float *out, size_t point_step) {
    Floats half[MOST_SIDE][MOST_SIDE], line[MOST_SIDE], done[MOST_SIDE];
    for (int i = 0; i < side; i++) {
        unrolled_for (int j = 0; j < side; j++)
            line[j] = pixels[i * side + j] ? (Floats)load_words(pixels[i * side + j] + offset) : splat(0);
        transform_inputs(side, line, half[i]);
    }
    for (int j = 0; j < side; j++) {
        unrolled_for (int i = 0; i < side; i++)
            line[i] = half[i][j];
        transform_inputs(side, line, done);
        unrolled_for (int i = 0; i < side; i++)
            store(out + (i * side + j) * point_step, done[i]);
    }
}

INLINE void transform_square(int side, const Plan *plan, Square square, int group, float *out, size_t point_step) {
    const WindowAxis *axes = plan->shape.axes;
    const int64_t direction = axes[2].dilation, shift = direction < 0 ? side - 3 : 0;
    const Origin origin = {square.image,
                           {0, square.down + shift - axes[1].before, square.across + shift - axes[2].before}};
    const uint8_t *pixels[MOST_SIDE * MOST_SIDE];
    for (int i = 0; i < side; i++) {
        const uint8_t *row = source_row(plan, &origin, 0, i);
        for (int j = 0; j < side; j++)
            pixels[i * side + j] = pixel_in_row(plan, row, origin.at[2] + j * direction);
    }
    const int inputs = plan->shape.inputs;
    Floats tails[MOST_SIDE * MOST_SIDE];
    for (int channel = 0; channel < inputs; channel += LANES) {
        size_t offset = ((size_t)group * inputs + channel) * sizeof(float);
        if (inputs - channel < LANES) {
            for (int i = 0; i < side * side; i++) {
                tails[i] = pixels[i] ? load_as_floats(INLAY_F32, pixels[i] + offset, inputs - channel) : splat(0);
                pixels[i] = (const uint8_t *)(tails + i);
            }
            offset = 0;
        }
        transform_strip(side, pixels, offset, out + channel, point_step);
    }
}

// `done` comes with its rows.
INLINE void finish_square(int side, const Plan *plan, const Ending *ending, Square square, const float *sums,
                          size_t point_step, Sums done) {
    const WindowAxis *axes = plan->shape.axes;
    const int size = side - 2, mirror = axes[2].dilation < 0 ? size - 1 : 0;
    Floats results[MOST_SIDE - 2][MOST_SIDE - 2][FLOAT_STRIPS];
    for (int strip = 0; strip * LANES < done.row_count; strip++, sums += LANES) {
        Floats half[MOST_SIDE][MOST_SIDE - 2], line[MOST_SIDE], row[MOST_SIDE - 2];
        unrolled_for (int i = 0; i < side; i++) {
            unrolled_for (int j = 0; j < side; j++)
                line[j] = load(sums + (i * side + j) * point_step);
            transform_sums(side, line, half[i]);
        }
        unrolled_for (int j = 0; j < size; j++) {
            unrolled_for (int i = 0; i < side; i++)
                line[i] = half[i][j];
            transform_sums(side, line, row);
            unrolled_for (int i = 0; i < size; i++)
                results[i ^ mirror][j ^ mirror][strip] = row[i];
        }
    }
    done.step = FLOAT_ROWS;
    done.token_count = (int)smaller(size, axes[2].result - square.across);
    for (int i = 0; i < size && square.down + i < axes[1].result; i++) {
        done.data = (const float *)results[i];
        done.token = (square.image * axes[1].result + square.down + i) * axes[2].result + square.across;
        ISA(end_sums)(ending, &done);
    }
}

// Points lie an odd number of lines apart, or they would share a set of the cache.
static size_t point_step(int squares, size_t square_step) {
    return round_up((int64_t)(squares * square_step), ALIGNMENT / sizeof(float)) | ALIGNMENT / sizeof(float);
}

static void multiply_points(const Job *job, const uint8_t *weights, int rows, const float *inputs, int count,
                            float *sums) {
    const int band = job->plan->band, columns = job->plan->shape.inputs;
    const void *tokens[FLOAT_TOKENS];
    FloatTile tile = {weights, band * sizeof(float), .inputs = tokens, .end = columns, .token_step = band};
    const intptr_t bytes = (intptr_t)(columns * tile.column_step), rounds = divide_up(columns, ROUND_STEPS);
    // Meanwhile the tiles share out the fetching of the next point's weights.
    tile.upcoming_lines = (int)divide_up(bytes / divide_up(count, FLOAT_TOKENS), larger(rounds, 1) * ALIGNMENT);
    for (int point = 0; point < job->side * job->side; point++) {
        tile.upcoming = beyond(tile.weights, bytes);
        for (int first = 0, taken; first < count; first += taken) {
            taken = next_tile_tokens(count - first);
            for (int t = 0; t < taken; t++)
                tokens[t] = inputs + (first + t) * job->input_step;
            tile.inputs_ahead = (intptr_t)(taken * job->input_step * sizeof(float));
            tile.sums = sums + (size_t)first * band;
            run_float_tile(FORMAT_F32, tile_strips(FORMAT_F32, rows), taken, &tile);
            tile.upcoming = beyond(tile.upcoming, rounds * tile.upcoming_lines * ALIGNMENT);
        }
        tile.weights = beyond(tile.weights, bytes);
        inputs += point_step(count, job->input_step);
        sums += point_step(count, band);
    }
}

INLINE void compute_squares(int side, const Job *job, int64_t item, float *inputs) {
    const Plan *plan = job->plan;
    const Cut cut = job->cut;
    const int64_t first = item % cut.token_blocks * cut.tokens;
    const int count = (int)smaller(cut.tokens, plan->shape.images * job->down * job->across - first);
    const int group = (int)(item / cut.token_blocks / cut.band_blocks), outputs = plan->shape.outputs;
    const int first_band = (int)(item / cut.token_blocks % cut.band_blocks) * cut.bands;
    const Ending ending = ending_of_group(plan, group);
    float *sums = inputs + (size_t)side * side * point_step(count, job->input_step);
    for (int i = 0; i < count; i++)
        transform_square(side, plan, square_at(job, first + i), group, inputs + i * job->input_step,
                         point_step(count, job->input_step));
    for (int band = first_band; band < first_band + cut.bands && band * plan->band < outputs; band++) {
        Sums done = {.row = band * plan->band, .row_count = (int)smaller(plan->band, outputs - band * plan->band)};
        const uint8_t *weights = beyond(plan->call->inputs[CONVOLUTION_WEIGHTS].data,
                                        (intptr_t)(group * plan->group_bytes + band * plan->band_bytes));
        multiply_points(job, weights, done.row_count, inputs, count, sums);
        for (int i = 0; i < count; i++)
            finish_square(side, plan, &ending, square_at(job, first + i), sums + (size_t)i * plan->band,
                          point_step(count, plan->band), done);
    }
}

static void compute_block(const void *argument, int64_t item, uint8_t *scratch) {
    const Job *job = argument;
    if (job->side == 4)
        compute_squares(4, job, item, (float *)scratch);
    else
        compute_squares(6, job, item, (float *)scratch);
}

// Weights that stay in the second cache leave room for few squares; those that do not should meet many.
static Job job_for(const Plan *plan) {
    const Descriptor *weights = call_input(plan->call, CONVOLUTION_WEIGHTS);
    const int side = (int)weights->padded[weights->rank - 1];
    Job job = {plan,
               side,
               FEW_SQUARES,
               divide_up(plan->shape.axes[1].result, side - 2),
               divide_up(plan->shape.axes[2].result, side - 2),
               .input_step = point_step(1, plan->shape.inputs)};
    const size_t square_bytes = job.input_step * side * side * sizeof(float);
    if (plan->group_bytes > CACHED_WEIGHT_BYTES)
        job.most_squares = (int)smaller(larger((int64_t)(TRANSFORMED_BYTES / square_bytes), FEW_SQUARES), MOST_SQUARES);
    return job;
}

static size_t scratch_bytes(const Plan *plan) {
    const Job job = job_for(plan);
    return (point_step(job.most_squares, job.input_step) + point_step(job.most_squares, plan->band)) * job.side *
           job.side * sizeof(float);
}

// Each thread needs all of whichever operand is not cut. So large weights are cut first, and small ones last.
static Cut cut_work(const Plan *plan, int64_t tokens, int most_tokens) {
    const int threads = pool_thread_count(plan->call->pool), bands = (int)divide_up(plan->shape.outputs, plan->band);
    const int64_t wanted = divide_up(threads, plan->shape.groups);
    int64_t token_blocks = divide_up(tokens, most_tokens), band_blocks = 1;
    if (plan->group_bytes > CACHED_WEIGHT_BYTES && token_blocks < 4 * wanted)
        band_blocks = smaller(divide_up(wanted, token_blocks), bands);
    if (token_blocks * band_blocks % wanted)
        token_blocks = round_up(token_blocks, divide_up(wanted, band_blocks));
    Cut cut = {(int)smaller(round_up(divide_up(tokens, token_blocks), FLOAT_TOKENS), most_tokens),
               (int)divide_up(bands, band_blocks), 0, 0};
    cut.token_blocks = divide_up(tokens, cut.tokens);
    cut.band_blocks = divide_up(bands, cut.bands);
    return cut;
}

static void run(const Plan *plan) {
    Job job = job_for(plan);
    job.cut = cut_work(plan, plan->shape.images * job.down * job.across, job.most_squares);
    ISA(share_out)(plan->call, compute_block, &job, plan->shape.groups * job.cut.token_blocks * job.cut.band_blocks);
}

const Method ISA(winograd) = {scratch_bytes, run};
