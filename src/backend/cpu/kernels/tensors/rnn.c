// Recurrent networks. A layer first multiplies all its inputs at once. Then, a step at a time, threads share out bands
// of hidden units: a band's gates lie together, so the thread that sums them also applies the cell.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/tensors/gemm.h"
#include "backend/cpu/kernels/typed.h"
#include "base/shares.h"

// In multiplies of a vector: a step with less is quicker on one thread.
enum { SHARED_WORK = 4 << 10, MOST_GATES = 4, BLOCK_TOKENS = MAX_PRODUCT_SUMS / (MOST_GATES * FLOAT_ROWS) };

typedef struct {
    const uint8_t *data;
    size_t stride; // In bytes.
} Inputs;

// One layer in one direction.
typedef struct {
    const Rnn *rnn;
    View scratch;
    Packed input_weights, state_weights;
    const uint8_t *input_compensation, *state_compensation; // [gate][padded]
    const float *bias, *weight_scales;
    int bands, padded;
    float *outputs, *states, *sums, *resets;
    uint8_t *codes; // The outputs as u8, for int8 weights; then a step's worth of first states.
} Layer;

// A product of some gates, with the cell after it.
typedef struct {
    const Layer *layer;
    Inputs inputs;
    int token_count, block_tokens;
    int first_gate, gate_count;
    int64_t first_token; // Of the step, among all.
    intptr_t next_step;  // In tokens.
    Inputs past;         // The last step's outputs, as floats.
    bool cached;         // As a Product's.
    bool backwards;      // The last step's bands are still in cache, so every other step starts with them.
} Job;

static void choose_layouts(const Graph *graph, const Node *node, Layouts *layouts) {
    (void)graph, (void)node;
    Descriptor *x = &layouts->inputs[RNN_X];
    *x = descriptor_with_tag(x, x->type == INLAY_U8 && x->sizes[2] % 4 ? "abC4c" : "abc");
    for (int input = RNN_INPUT_WEIGHTS; input <= RNN_STATE_WEIGHTS; input++) {
        layouts->inputs[input] = ISA(band_layout)(&layouts->inputs[input], "abEdc", 4);
        layouts->inputs[input].layout = INLAY_LAYOUT_PACKED_RNN;
        layouts->inputs[input].compensated_axes = x->type == INLAY_U8 ? 0x1b : 0; // All but the summed one.
    }
    for (int input = RNN_BIAS; input <= RNN_WEIGHT_SCALES; input++)
        layouts->inputs[input].layout = INLAY_LAYOUT_ANY;
    layouts->output.layout = INLAY_LAYOUT_ANY;
}

static size_t scratch_bytes(const Call *call) {
    (void)call;
    return PRODUCT_SCRATCH_BYTES + MAX_PRODUCT_SUMS * sizeof(float);
}

// Of the job's block of tokens, with their inputs.
static Product product_of(const Job *job, const Packed *matrix, int token, const void **inputs, int worker) {
    uint8_t *scratch = view_row(job->layer->scratch, worker);
    const int count = (int)smaller(job->block_tokens, job->token_count - token);
    for (int t = 0; t < count; t++)
        inputs[t] = job->inputs.data + (token + t) * job->inputs.stride;
    return (Product){matrix,
                     .inputs = inputs,
                     .token_count = count,
                     .sums = (void *)(scratch + PRODUCT_SCRATCH_BYTES),
                     .scratch = scratch,
                     .cached = job->cached};
}

static void project_inputs(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    const Layer *layer = job->layer;
    const int rows = layer->rnn->gates * FLOAT_ROWS;
    const void *inputs[BLOCK_TOKENS];
    for (int item = first; item < end; item++) {
        const int token = item / layer->bands * job->block_tokens;
        Product product = product_of(job, &layer->input_weights, token, inputs, worker);
        product.first_row = item % layer->bands * rows;
        product.row_count = rows;
        product.sums_step = layer->rnn->sums_stride;
        product.sums = layer->sums + token * product.sums_step + product.first_row;
        ISA(multiply_floats)(&product);
    }
}

static void store_codes(const Rnn *rnn, uint8_t *codes, Floats values) {
    store_floats_as(INLAY_U8, codes, values * rnn->data_scale + rnn->data_shift, LANES);
}

// What turns a vector of one gate's sums into its value.
typedef struct {
    Floats scale, input_offset, state_offset;
} Gate;

INLINE Floats shift_of(const Layer *layer, const uint8_t *compensation, int gate, int unit) {
    Ints sums = (Ints)load_words(compensation + sizeof(int32_t) * (gate * layer->padded + unit));
    return __builtin_convertvector(sums, Floats) * (layer->rnn->data_shift / 128);
}

INLINE Gate load_gate(const Layer *layer, int gate, int unit) {
    const Rnn *rnn = layer->rnn;
    const int count = rnn->size - unit;
    Gate result = {.scale = splat(1)};
    if (layer->bias)
        result.input_offset = load_as_floats(INLAY_F32, layer->bias + gate * rnn->size + unit, count);
    if (layer->bias && rnn->cell == INLAY_GRU && gate == 2)
        result.state_offset = load_as_floats(INLAY_F32, layer->bias + 3 * rnn->size + unit, count);
    if (!layer->weight_scales)
        return result;
    result.scale /= load_as_floats(INLAY_F32, layer->weight_scales + gate * rnn->size + unit, count) * rnn->data_scale;
    result.input_offset += shift_of(layer, layer->input_compensation, gate, unit) * result.scale;
    result.state_offset += shift_of(layer, layer->state_compensation, gate, unit) * result.scale;
    return result;
}

INLINE Floats gate_part(const Layer *layer, const float *sums, Floats scale, Floats offset) {
    return multiply_add(layer->weight_scales ? __builtin_convertvector((Ints)load_words(sums), Floats) : load(sums),
                        scale, offset);
}

// A token's sums of its input, for a vector of units' first gate.
INLINE float *input_sums(const Layer *layer, int64_t token, int unit) {
    return layer->sums + token * layer->rnn->sums_stride + (unit - unit % FLOAT_ROWS) * layer->rnn->gates +
           unit % FLOAT_ROWS;
}

INLINE Floats past_of(const Job *job, int64_t t, int unit) {
    return load_as_floats(INLAY_F32, job->past.data + t * job->past.stride + unit * sizeof(float),
                          job->layer->rnn->size - unit);
}

INLINE void store_resets(const Layer *layer, int64_t at, Floats values) {
    if (layer->weight_scales)
        store_codes(layer->rnn, (uint8_t *)layer->resets + at, values);
    else
        store(layer->resets + at, values);
}

// What is left of a cell when only its last activation and one gate remain.
typedef struct {
    Floats argument, gate;
} Opened;

// For a vector of units. `gate_count` tells apart the two halves of a GRU that resets first.
INLINE void open_cells(inlay_cell cell, int gate_count, const Job *job, const Product *product, int token, int unit,
                       Opened *opened) {
    const Layer *layer = job->layer;
    const Rnn *rnn = layer->rnn;
    Gate parts[MOST_GATES];
    unrolled_for (int g = 0; g < gate_count; g++)
        parts[g] = load_gate(layer, job->first_gate + g, unit);
    for (int64_t t = token; t < token + product->token_count; t++, opened++) {
        float *of_input = input_sums(layer, job->first_token + t, unit);
        const float *of_state = product->sums + (t - token) * product->row_count + unit % FLOAT_ROWS;
        Floats from_input[MOST_GATES], from_state[MOST_GATES], gates[MOST_GATES];
        unrolled_for (int g = 0; g < gate_count; g++) {
            const float *sums = of_input + (job->first_gate + g) * FLOAT_ROWS;
            prefetch(beyond(sums, job->next_step * rnn->sums_stride * 4));
            from_input[g] = gate_part(layer, sums, parts[g].scale, parts[g].input_offset);
            from_state[g] = gate_part(layer, of_state + g * FLOAT_ROWS, parts[g].scale, parts[g].state_offset);
            gates[g] = from_input[g] + from_state[g];
        }
        if (cell == INLAY_LSTM) {
            float *state = layer->states + (rnn->batch + t) * rnn->size + unit;
            const Floats kept = sigmoid(gates[1]) * load_as_floats(INLAY_F32, state, rnn->size - unit);
            *opened = (Opened){multiply_add(sigmoid(gates[0]), hyperbolic_tangent(gates[2]), kept), gates[3]};
            store_floats_as(INLAY_F32, state, opened->argument, rnn->size - unit);
        } else if (cell == INLAY_GRU) {
            *opened = (Opened){from_input[2] + gated_by(from_state[2], gates[1]), gates[0]};
        } else if (gate_count == 2) {
            store(of_input, gates[0]);
            store_resets(layer, t * layer->padded + unit, gated_by(past_of(job, t, unit), gates[1]));
        } else {
            *opened = (Opened){gates[0], load(of_input)};
        }
    }
}

INLINE void close_cells(inlay_cell cell, const Job *job, int token, int count, int unit, const Opened *opened) {
    const Layer layer = *job->layer;
    const Rnn rnn = *layer.rnn;
    const Activation activation =
        cell == INLAY_VANILLA_RNN && rnn.activation ? (Activation)rnn.activation : ACTIVATION_TANH;
    const int64_t width = (int64_t)rnn.directions * rnn.size;
    for (int64_t t = token, at = job->first_token + t; t < token + count; t++, at++, opened++) {
        Floats h = activate(activation, opened->argument);
        if (cell == INLAY_LSTM)
            h *= sigmoid(opened->gate);
        else if (cell != INLAY_VANILLA_RNN)
            h = multiply_add(past_of(job, t, unit) - h, sigmoid(opened->gate), h);
        prefetch(beyond(layer.outputs + at * width + unit, job->next_step * width * 4));
        store_floats_as(INLAY_F32, layer.outputs + at * width + unit, h, rnn.size - unit);
        if (layer.weight_scales)
            store_codes(&rnn, layer.codes + at * layer.padded + unit, h);
    }
}

// A whole cell is too long a chain for the processor to overlap with the next, so it is done in two passes.
INLINE void apply_cell(inlay_cell cell, int gate_count, const Job *job, const Product *product, int token, int unit) {
    open_cells(cell, gate_count, job, product, token, unit, product->scratch);
    if (gate_count != 2)
        close_cells(cell, job, token, product->token_count, unit, product->scratch);
}

static void apply_cells(const Job *job, const Product *product, int token, int band) {
    const Rnn *rnn = job->layer->rnn;
    for (int unit = band * FLOAT_ROWS; unit < (band + 1) * FLOAT_ROWS && unit < rnn->size; unit += LANES) {
        if (rnn->cell == INLAY_LSTM)
            apply_cell(INLAY_LSTM, 4, job, product, token, unit);
        else if (rnn->cell == INLAY_GRU)
            apply_cell(INLAY_GRU, 3, job, product, token, unit);
        else if (rnn->cell == INLAY_VANILLA_RNN)
            apply_cell(INLAY_VANILLA_RNN, 1, job, product, token, unit);
        else if (job->gate_count == 2)
            apply_cell(INLAY_GRU_RESET_FIRST, 2, job, product, token, unit);
        else
            apply_cell(INLAY_GRU_RESET_FIRST, 1, job, product, token, unit);
    }
}

static void advance(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    const Layer *layer = job->layer;
    const void *inputs[BLOCK_TOKENS];
    for (int i = first; i < end; i++) {
        const int item = job->backwards ? first + end - 1 - i : i;
        const int band = item % layer->bands, token = item / layer->bands * job->block_tokens;
        Product product = product_of(job, &layer->state_weights, token, inputs, worker);
        product.first_row = (band * layer->rnn->gates + job->first_gate) * FLOAT_ROWS;
        product.row_count = job->gate_count * FLOAT_ROWS;
        ISA(multiply_floats)(&product);
        apply_cells(job, &product, token, band);
    }
}

// Cuts the tokens into blocks, more of them where there are fewer bands than threads, and counts the items.
static int cut(Job *job, const Pool *pool, int token_count) {
    const int64_t wanted = divide_up(token_count, divide_up(pool_thread_count(pool), job->layer->bands));
    job->token_count = token_count;
    job->block_tokens = even_part(token_count, (int)smaller(BLOCK_TOKENS, larger(wanted, MOST_TILE_TOKENS)), 1);
    return job->layer->bands * (int)divide_up(token_count, job->block_tokens);
}

static void run_gates(Pool *pool, Job *job, int first_gate, int gate_count) {
    const Packed *matrix = &job->layer->state_weights;
    const int items = cut(job, pool, job->layer->rnn->batch);
    job->first_gate = first_gate;
    job->gate_count = gate_count;
    job->cached = matrix->rows * matrix->row_bytes <= (size_t)CACHED_BYTES * pool_thread_count(pool);
    if ((int64_t)job->token_count * matrix->columns * (matrix->rows / LANES) < SHARED_WORK)
        advance(job, 0, items, 0);
    else
        pool_run_shares(pool, advance, job, items);
}

// From a token on, as floats or in the form that the weights multiply.
static Inputs outputs_from(const Layer *layer, int64_t token, bool as_floats) {
    const size_t width = (size_t)layer->rnn->directions * layer->rnn->size;
    if (layer->weight_scales && !as_floats)
        return (Inputs){layer->codes + token * layer->padded, layer->padded};
    return (Inputs){(uint8_t *)(layer->outputs + token * width), width * sizeof(float)};
}

static Inputs first_states(const Layer *layer) {
    const Rnn *rnn = layer->rnn;
    const int64_t end = (int64_t)rnn->steps * rnn->batch;
    if (!layer->weight_scales)
        return (Inputs){(uint8_t *)layer->states, rnn->size * sizeof(float)};
    for (int64_t t = 0; t < rnn->batch; t++)
        for (int unit = 0; unit < rnn->size; unit += LANES)
            store_codes(rnn, layer->codes + (end + t) * layer->padded + unit,
                        load_as_floats(INLAY_F32, layer->states + t * rnn->size + unit, rnn->size - unit));
    return outputs_from(layer, end, false);
}

static void run_layer(Pool *pool, const Layer *layer, Inputs inputs, bool reverse) {
    const Rnn *rnn = layer->rnn;
    Job job = {layer, inputs, .next_step = reverse ? -rnn->batch : rnn->batch,
               .past = {(uint8_t *)layer->states, rnn->size * sizeof(float)}};
    pool_run(pool, project_inputs, &job, cut(&job, pool, rnn->steps * rnn->batch));
    job.inputs = first_states(layer);
    for (int step = 0; step < rnn->steps; step++) {
        job.first_token = (int64_t)(reverse ? rnn->steps - 1 - step : step) * rnn->batch;
        job.backwards = step % 2;
        run_gates(pool, &job, 0, rnn->cell == INLAY_GRU_RESET_FIRST ? 2 : rnn->gates);
        if (rnn->cell == INLAY_GRU_RESET_FIRST) {
            job.inputs = (Inputs){(uint8_t *)layer->resets, layer->padded * (layer->weight_scales ? 1 : sizeof(float))};
            run_gates(pool, &job, 2, 1);
        }
        job.inputs = outputs_from(layer, job.first_token, false);
        job.past = outputs_from(layer, job.first_token, true);
    }
    for (int64_t t = 0; t < rnn->batch; t++)
        memcpy(layer->states + t * rnn->size, job.past.data + t * job.past.stride, rnn->size * sizeof(float));
}

static Packed weights_of(const Call *call, int input, int index, const uint8_t **compensation) {
    const Descriptor *weights = call_input(call, input);
    const int rows = call->node->rnn.gates * (int)round_up(call->node->rnn.size, FLOAT_ROWS);
    Packed matrix = ISA(band_matrix)(weights->type, rows, (int)weights->sizes[2]);
    matrix.data = call->inputs[input].data + (size_t)index * rows * matrix.row_bytes;
    if (weights->compensated_axes)
        *compensation =
            call->inputs[input].data + descriptor_compensation_start(weights) + sizeof(int32_t) * index * rows;
    return matrix;
}

static Layer layer_of(const Call *call, int index) {
    const Rnn *rnn = &call->node->rnn;
    const float *bias = (void *)call->inputs[RNN_BIAS].data;
    float *result = (void *)call->output.data;
    Layer layer = {rnn,
                   call->scratch,
                   .bias = bias ? bias + (size_t)index * rnn_bias_gates(rnn) * rnn->size : NULL,
                   .weight_scales = (void *)call->inputs[RNN_WEIGHT_SCALES].data,
                   .bands = (int)divide_up(rnn->size, FLOAT_ROWS),
                   .padded = (int)round_up(rnn->size, FLOAT_ROWS),
                   .outputs = result + index % rnn->directions * rnn->size,
                   .states = result + rnn->states_at + (size_t)index * rnn->state_count * rnn->batch * rnn->size,
                   .sums = result + rnn->sums_at,
                   .resets = result + rnn->resets_at,
                   .codes = (uint8_t *)(result + rnn->codes_at)};
    layer.input_weights = weights_of(call, RNN_INPUT_WEIGHTS, index, &layer.input_compensation);
    layer.state_weights = weights_of(call, RNN_STATE_WEIGHTS, index, &layer.state_compensation);
    return layer;
}

// A layer has read all its inputs before it writes an output, so the layers of a direction share their outputs' place.
static void run(const Call *call) {
    const Rnn *rnn = &call->node->rnn;
    const size_t bytes = sizeof(float) * rnn->layers * rnn->directions * rnn->state_count * rnn->batch * rnn->size;
    if (call->inputs[RNN_STATES].data)
        memcpy(call->output.data + rnn->states_at * sizeof(float), call->inputs[RNN_STATES].data, bytes);
    else
        memset(call->output.data + rnn->states_at * sizeof(float), 0, bytes);
    for (int direction = 0; direction < rnn->directions && rnn->steps; direction++) {
        for (int depth = 0; depth < rnn->layers; depth++) {
            const Layer layer = layer_of(call, depth * rnn->directions + direction);
            const Inputs x = {call->inputs[RNN_X].data, layer.input_weights.row_bytes};
            run_layer(call->pool, &layer, depth ? outputs_from(&layer, 0, false) : x, direction || rnn->reverse);
        }
    }
}

const Kernel ISA(rnn) = {.scratch_bytes = scratch_bytes, .run = run, .choose = choose_layouts};
