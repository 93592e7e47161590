// Chooses how a convolution runs, and with that its weights' layout.
#include "backend/cpu/kernels/convolution/convolution.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

// Floats hold this many products of bytes exactly.
enum { MAX_EXACT_TERMS = 512 };

// With the source and the result exchanged for the data's gradient.
static Geometry as_computed(const Graph *graph, const Node *node) {
    const Geometry forward = window_geometry(graph, node);
    if (node->op != OP_CONVOLUTION || node->convolution.direction != INLAY_BACKWARD_DATA)
        return forward;
    Geometry shape = forward;
    shape.inputs = forward.outputs;
    shape.outputs = forward.inputs;
    for (int i = 0; i < WINDOW_AXES; i++) {
        WindowAxis axis = forward.axes[i];
        shape.axes[i] = (WindowAxis){axis.result, axis.source, axis.taps, 1, -axis.dilation, -axis.before};
    }
    return shape;
}

static bool has_small_groups(const Geometry *shape, Type type) {
    const bool words = groups_take_words(shape, type);
    const int units = words ? shape->inputs / 4 : shape->inputs;
    if (type_is_float(type) && shape->outputs > LANES / 2) // One group fills most of a tile's lanes.
        return false;
    return units >= 1 && shape->outputs >= 1 && larger(units, shape->outputs) <= (shape->groups > 1 ? LANES : 1) &&
           (words || type_is_float(type) || (int64_t)units * shape->taps <= MAX_EXACT_TERMS);
}

Plan ISA(plan_window)(const Call *call) {
    const Node *node = call->node;
    const Descriptor *source = call_input(call, 0);
    Plan plan = {call, as_computed(call->graph, node), .type = source->type, .source = call->inputs[0].data};
    plan.source_end = beyond(plan.source, descriptor_count(source) * type_bytes(plan.type));
    plan.pixel_bytes = source->sizes[1] * type_bytes(plan.type);
    plan.pixels = plan.shape.images;
    const bool backward = node->op == OP_CONVOLUTION && node->convolution.direction == INLAY_BACKWARD_DATA;
    const Geometry forward = window_geometry(call->graph, node);
    for (int i = 0; i < WINDOW_AXES; i++) {
        plan.pixels *= plan.shape.axes[i].result;
        plan.divisors[i] = backward ? forward.axes[i].stride : 1;
        plan.divides |= plan.divisors[i] > 1;
    }
    return plan;
}

static int band_for(const Geometry *shape, Type type) {
    return tile_strips(type == INLAY_BF16 ? FORMAT_BF16 : FORMAT_F32, (int)larger(shape->outputs, 1)) * LANES;
}

// The side of a transformed tile, or 0. An equal layout may be described otherwise, so nothing else is read from it.
static int winograd_side(const Descriptor *weights) {
    return weights->layout == INLAY_LAYOUT_WINOGRAD ? (int)weights->padded[weights->rank - 1] : 0;
}

// Where each result meets just the pixel with its own number, all the pixels are one row.
static void join_pointwise(Plan *plan) {
    WindowAxis *axes = plan->shape.axes;
    for (int i = 0; i < WINDOW_AXES; i++)
        if (axes[i].taps != 1 || axes[i].stride != 1 || axes[i].source != axes[i].result || axes[i].before ||
            plan->divides)
            return;
    plan->shape.images = axes[0].source = axes[0].result = axes[1].source = axes[1].result = 1;
    axes[2].source = axes[2].result = plan->pixels;
}

static Plan plan_convolution(const Call *call) {
    Plan plan = ISA(plan_window)(call);
    join_pointwise(&plan);
    int side = winograd_side(call_input(call, CONVOLUTION_WEIGHTS));
    plan.band = band_for(&plan.shape, plan.type);
    plan.band_bytes = round_up((int64_t)plan.shape.inputs * type_bytes(plan.type), sizeof(float)) * plan.band *
                      (side ? side * side : plan.shape.taps);
    plan.group_bytes = plan.band_bytes * divide_up(plan.shape.outputs, plan.band);
    const Convolution *convolution = &call->node->convolution;
    const Descriptor *result = &call->node->tensor, *weights = call_input(call, CONVOLUTION_WEIGHTS);
    const uint8_t *bias = call->inputs[CONVOLUTION_BIAS].data;
    plan.ending = (Ending){result->type,
                           bias ? INLAY_F32 : INLAY_NO_TYPE,
                           .integers = !type_is_float(plan.type),
                           .bias = bias,
                           .scales = (const void *)call->inputs[CONVOLUTION_SCALES].data,
                           .addends = call->inputs[CONVOLUTION_SUM].data,
                           .result = call->output.data,
                           .token_bytes = result->sizes[1] * type_bytes(result->type)};
    if (plan.type == INLAY_S8 && plan.shape.inputs && !has_small_groups(&plan.shape, plan.type))
        plan.ending.compensation =
            beyond(call->inputs[CONVOLUTION_WEIGHTS].data, (intptr_t)descriptor_compensation_start(weights));
    ending_activate(&plan.ending, convolution->activation, convolution->ceiling);
    return plan;
}

void ISA(find_origins)(const Plan *plan, int64_t first_pixel, int count, Origin *origins) {
    const WindowAxis *axes = plan->shape.axes;
    const int64_t sizes[] = {plan->shape.images, axes[0].result, axes[1].result, axes[2].result};
    int64_t index[1 + WINDOW_AXES];
    for (int i = WINDOW_AXES; i >= 0; first_pixel /= sizes[i--])
        index[i] = first_pixel % sizes[i];
    for (int p = 0; p < count; index[WINDOW_AXES] = 0, index_next(index, sizes, WINDOW_AXES)) {
        Origin origin = {.image = index[0]};
        unrolled_for (int i = 0; i < WINDOW_AXES; i++)
            origin.at[i] = index[1 + i] * axes[i].stride - axes[i].before;
        const int64_t end = smaller(count, p + axes[2].result - index[WINDOW_AXES]), stride = axes[2].stride;
        for (; p < end; p++, origin.at[2] += stride)
            origins[p] = origin;
    }
}

typedef struct {
    WindowTask *task;
    const void *job;
    int64_t first;
    View scratch;
} Share;

static void run_share(const void *argument, int first, int end, int worker) {
    const Share *share = argument;
    for (int item = first; item < end; item++)
        share->task(share->job, share->first + item, view_row(share->scratch, worker));
}

void ISA(share_out)(const Call *call, WindowTask *task, const void *job, int64_t count) {
    const int most = INT_MAX / MAX_THREADS;
    for (int64_t first = 0; first < count; first += most)
        pool_run(call->pool, run_share, &(Share){task, job, first, call->scratch}, (int)smaller(count - first, most));
}

// In multiply-adds of whole vectors. Weights that miss the second cache cost about as much as 32 tokens do.
static double cost(const Geometry *shape, int side) {
    const int tile = side ? side - 2 : 1, points = side ? side * side : shape->taps;
    double tokens =
        (double)(shape->images * divide_up(shape->axes[1].result, tile) * divide_up(shape->axes[2].result, tile));
    double weights = (double)points * shape->inputs * (double)divide_up(shape->outputs, LANES);
    double streaming = weights * sizeof(Floats) > CACHED_WEIGHT_BYTES ? 32 : 0;
    double transforms =
        side ? 12.0 * points * (double)(divide_up(shape->inputs, LANES) + divide_up(shape->outputs, LANES)) : 0;
    return weights * (tokens > streaming ? tokens + streaming / 3 : streaming + tokens / 3) + tokens * transforms;
}

static int choose_side(const Graph *graph, const Node *node, const Geometry *shape, const Descriptor *weights) {
    inlay_convolution_algorithm algorithm = node->convolution.algorithm;
    if (algorithm != INLAY_CONVOLVE_FASTEST)
        return algorithm == INLAY_CONVOLVE_WINOGRAD_4 ? 6 : algorithm == INLAY_CONVOLVE_WINOGRAD_2 ? 4 : 0;
    if (!convolution_suits_winograd(graph, node))
        return 0;
    if (winograd_side(weights))
        return winograd_side(weights);
    // Weights that change would be transformed in every run.
    if (!graph_input(graph, node, CONVOLUTION_WEIGHTS)->constant && weights->layout != INLAY_LAYOUT_ANY)
        return 0;
    int side = cost(shape, 6) < cost(shape, 4) ? 6 : 4;
    return cost(shape, side) < cost(shape, 0) && !has_small_groups(shape, weights->type) ? side : 0;
}

// Such as "aBdeC64b4c_s8s8", for groups, rows and columns a, b and c.
static void choose_bands(const Node *node, const Geometry *shape, Type source, int side, int window_rank,
                         Descriptor *weights) {
    const int grouped = weights->rank - window_rank - 2, backward = node->convolution.direction == INLAY_BACKWARD_DATA;
    const int rows = grouped + backward, columns = grouped + !backward, word = 4 / type_bytes(source);
    char tag[48], inner[16] = "";
    if (word > 1)
        snprintf(inner, sizeof inner, "%d%c", word, 'a' + columns);
    snprintf(tag, sizeof tag, "%.*s%c%.*s%c%d%c%s%s", grouped, "a", 'A' + rows, window_rank, &"cdef"[grouped],
             (word > 1 ? 'A' : 'a') + columns, band_for(shape, source), 'a' + rows, inner,
             side == 6 ? "_wino4"
             : side    ? "_wino2"
                       : "");
    *weights = descriptor_with_tag(weights, tag);
    if (source == INLAY_S8 && descriptor_is_placed(weights))
        weights->compensated_axes = grouped ? 3 : 1;
}

void ISA(choose_channels_last)(Descriptor *tensor) {
    *tensor = descriptor_with_tag(tensor, tensor->rank == 3 ? "nwc" : tensor->rank == 4 ? "nhwc" : "ndhwc");
}

static void choose_layouts(const Graph *graph, const Node *node, Layouts *layouts) {
    const Geometry shape = as_computed(graph, node);
    const bool of_weights = node->convolution.direction == INLAY_BACKWARD_WEIGHTS;
    Descriptor *source = layouts->inputs, *weights = of_weights ? &layouts->output : source + CONVOLUTION_WEIGHTS;
    const int window_rank = source->rank - 2, grouped = weights->rank - source->rank;
    ISA(choose_channels_last)(source);
    ISA(choose_channels_last)(of_weights ? source + 1 : &layouts->output);
    if (node->inputs[CONVOLUTION_SUM])
        ISA(choose_channels_last)(source + CONVOLUTION_SUM);
    source[CONVOLUTION_BIAS].layout = source[CONVOLUTION_SCALES].layout = INLAY_LAYOUT_ANY;
    const int side = of_weights ? 0 : choose_side(graph, node, &shape, weights);
    if (!of_weights && (side || !has_small_groups(&shape, source->type))) {
        choose_bands(node, &shape, source->type, side, window_rank, weights);
        return;
    }
    // Taps, then inputs, then groups and their outputs, such as "decab".
    const bool backward = node->convolution.direction == INLAY_BACKWARD_DATA;
    const bool words = groups_take_words(&shape, source->type);
    const int rows = grouped + backward, columns = grouped + !backward;
    char tag[24];
    snprintf(tag, sizeof tag, words ? "%.*s%c%.*s%c4%c" : "%.*s%c%.*s%c", window_rank, &"cdef"[grouped],
             (words ? 'A' : 'a') + columns, grouped, "a", 'a' + rows, 'a' + columns);
    *weights = descriptor_with_tag(weights, tag);
}

static const Method *method_of(const Plan *plan) {
    return plan->call->node->convolution.direction == INLAY_BACKWARD_WEIGHTS ? &ISA(weights_gradient)
           : winograd_side(call_input(plan->call, CONVOLUTION_WEIGHTS))      ? &ISA(winograd)
           : ISA(sweeps_depthwise)(&plan->shape)                             ? &ISA(depthwise)
           : has_small_groups(&plan->shape, plan->type)                      ? &ISA(small_groups)
                                                                             : &ISA(direct);
}

static size_t scratch_bytes(const Call *call) {
    Plan plan = plan_convolution(call);
    return method_of(&plan)->scratch_bytes(&plan);
}

static void run(const Call *call) {
    Plan plan = plan_convolution(call);
    method_of(&plan)->run(&plan);
}

const Kernel ISA(convolution) = {.scratch_bytes = scratch_bytes, .run = run, .choose = choose_layouts};
