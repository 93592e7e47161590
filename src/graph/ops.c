#include "graph/ops.h"

#include "base/sizes.h"

int input_width(const Graph *graph, const Node *node, int index) {
    return graph_input(graph, node, index)->width;
}

bool expect_width(const char *what, int found, int expected, Error *error) {
    return found == expected || fail(error, "%s is %d wide, expected %d", what, found, expected);
}

bool expect_parts(const char *what, int width, int divisor, Error *error) {
    return (divisor > 0 && width % divisor == 0) || fail(error, "%s (%d) does not divide %d", what, divisor, width);
}

// What weight_row relies on.
static bool expect_readable(const Weight *weight, Error *error) {
    if (weight->columns % weight->format->block_length != 0)
        return fail(error, "the rows of %s are not whole %s blocks", weight->name, weight->format->name);
    if (weight->transposed && format_is_quantised(weight->format))
        return fail(error, "%s is quantised, so it cannot be transposed", weight->name);
    if (weight->interleaved && (weight->interleaved % 2 != 0 || weight->rows % weight->interleaved != 0))
        return fail(error, "%s cannot be interleaved in heads of %d", weight->name, weight->interleaved);
    return true;
}

bool expect_vector(const Weight *weight, Error *error) {
    return weight->rows == 1 ? expect_readable(weight, error) : fail(error, "%s is not a vector", weight->name);
}

static bool expect_position(const Node *node, Error *error) {
    return node->rows != ROWS_ONE || fail(error, "a constant has no position");
}

static bool constant_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    node->width = node->weight->columns;
    return expect_vector(node->weight, error);
}

static bool lookup_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    node->rows = ROWS_TOKENS;
    node->width = node->lookup.table->columns;
    return expect_readable(node->lookup.table, error);
}

bool check_projection(const Projection *projection, int width, Error *error) {
    const Weight *weight = projection->weight, *bias = projection->bias;
    return expect_width(weight->name, weight->columns, width, error) && expect_readable(weight, error) &&
           (!bias || (expect_vector(bias, error) && expect_width(bias->name, bias->columns, weight->rows, error)));
}

static bool matmul_shape(const Graph *graph, Node *node, Error *error) {
    const Matmul *matmul = &node->matmul;
    if (matmul->count < 1 || matmul->count > MAX_PROJECTIONS || (matmul->gated && matmul->count != 2))
        return fail(error, "%d projections", matmul->count);
    int64_t width = 0;
    for (int i = 0; i < matmul->count; i++) {
        const Weight *weight = matmul->projections[i].weight;
        if (!check_projection(&matmul->projections[i], node->width, error))
            return false;
        if (format_is_quantised(weight->format) != format_is_quantised(matmul->projections[0].weight->format))
            return fail(error, "float and quantised weights cannot share an input");
        width += weight->rows;
    }
    node->width = matmul->gated ? matmul->projections[0].weight->rows : width > MAX_WIDTH ? 0 : (int)width;
    if (matmul->gated && !expect_width("the gated projection", matmul->projections[1].weight->rows, node->width, error))
        return false;
    return !node->inputs[1] || expect_width("the residual", input_width(graph, node, 1), node->width, error);
}

static bool norm_shape(const Graph *graph, Node *node, Error *error) {
    for (int i = 1; i <= 2; i++)
        if (node->inputs[i] && input_width(graph, node, i) != node->width &&
            !expect_width(i == 1 ? "the gain" : "the bias", input_width(graph, node, i), node->norm.span, error))
            return false;
    return expect_parts("the span", node->width, node->norm.span, error);
}

static bool rope_shape(const Graph *graph, Node *node, Error *error) {
    const Rope *rope = &node->rope;
    if (rope->pair_count < 1 || rope->pair_count > rope->head_size / 2)
        return fail(error, "%d rotated pairs in a head of %d", rope->pair_count, rope->head_size);
    if (node->inputs[1] && !expect_width("the angles", input_width(graph, node, 1), 4 * rope->pair_count, error))
        return false;
    return expect_position(node, error) && expect_parts("the head size", node->width, rope->head_size, error);
}

static bool angles_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph, (void)error;
    node->rows = ROWS_TOKENS;
    node->width = 4 * node->rope.pair_count;
    return true;
}

static bool image_store_shape(const Graph *graph, Node *node, Error *error) {
    Store *store = &node->store;
    if (node->inputs[0] || node->inputs[1] || store->window || store->head_count < 1)
        return fail(error, "an image's store has heads, but no inputs and no window");
    store->index = graph->store_count;
    store->key_size = store->value_size = store->image_size;
    node->rows = ROWS_TOKENS;
    node->width = (int)smaller((int64_t)store->head_count * store->image_size, MAX_WIDTH + 1);
    return true;
}

static bool store_shape(const Graph *graph, Node *node, Error *error) {
    Store *store = &node->store;
    if (store->image_size)
        return image_store_shape(graph, node, error);
    if (!node->inputs[0] || !node->inputs[1])
        return fail(error, "needs keys and values");
    if (node->rows != ROWS_TOKENS || store->window < 0)
        return fail(error, "needs a row for every token, and a window that is not negative");
    if (!expect_parts("the key head count", node->width, store->head_count, error) ||
        !expect_parts("the value head count", input_width(graph, node, 1), store->head_count, error))
        return false;
    store->index = graph->store_count;
    store->key_size = node->width / store->head_count;
    store->value_size = input_width(graph, node, 1) / store->head_count;
    return !store->latent || store->value_size <= store->key_size || fail(error, "a latent is wider than its key");
}

static bool attend_shape(const Graph *graph, Node *node, Error *error) {
    if (graph_input(graph, node, 1)->op != OP_STORE)
        return fail(error, "needs a store");
    const Store *store = &graph_input(graph, node, 1)->store;
    int heads = node->attend.head_count;
    if (node->inputs[2] && (graph_input(graph, node, 2)->rows != ROWS_ONE || input_width(graph, node, 2) != heads))
        return fail(error, "the sinks must be a constant with a value for each head");
    if (!expect_position(node, error) || !expect_parts("the head count", node->width, heads, error) ||
        !expect_parts("the key head count", heads, store->head_count, error) ||
        !expect_width("a query", node->width / heads, store->key_size, error))
        return false;
    node->width = (int64_t)heads * store->value_size > MAX_WIDTH ? 0 : heads * store->value_size;
    return true;
}

static bool convolve_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    const Weight *taps = node->convolve.taps, *bias = node->convolve.bias;
    node->state_size = (taps->columns - 1) * state_stride(node->width);
    return expect_width(taps->name, taps->rows, node->width, error) && expect_readable(taps, error) &&
           (!bias || (expect_vector(bias, error) && expect_width(bias->name, bias->columns, node->width, error)));
}

static bool binary_shape(const Graph *graph, Node *node, Error *error) {
    return expect_width("the second operand", input_width(graph, node, 1), node->width, error);
}

static bool blend_shape(const Graph *graph, Node *node, Error *error) {
    return binary_shape(graph, node, error) &&
           expect_width("the share", input_width(graph, node, 2), node->width, error);
}

static bool slice_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    Slice slice = node->slice;
    if (slice.first < 0 || slice.count > node->width - slice.first)
        return fail(error, "%d columns from %d do not lie within %d", slice.count, slice.first, node->width);
    node->width = slice.count;
    return true;
}

static bool wanted_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    if (node->rows != ROWS_TOKENS)
        return fail(error, "needs a row for every token");
    node->rows = ROWS_WANTED;
    return true;
}

static bool quantise_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    node->quantised = true;
    return expect_parts("the group length", node->width, QUANTISED_GROUP, error);
}

static bool input_shape(const Graph *graph, Node *node, Error *error) {
    if (node->rows == ROWS_WANTED)
        return fail(error, "needs a row for every token");
    node->rows = ROWS_TOKENS;
    node->width = node->input_width;
    return !node->inputs[0] || expect_width("what it replaces", input_width(graph, node, 0), node->width, error);
}

static bool attend_span_shape(const Graph *graph, Node *node, Error *error) {
    const AttendSpan *attend = &node->attend_span;
    for (int i = 0; i < 3; i++)
        if (graph_input(graph, node, i)->rows != ROWS_TOKENS)
            return fail(error, "needs a row for every token");
    if (!expect_parts("the head count", node->width, attend->head_count, error) ||
        !expect_parts("the key head count", attend->head_count, attend->kv_head_count, error))
        return false;
    int width = node->width / attend->head_count * attend->kv_head_count;
    return expect_width("a row of keys", input_width(graph, node, 1), width, error) &&
           expect_width("a row of values", input_width(graph, node, 2), width, error);
}

static const OpRule rules[OP_COUNT] = {
    [OP_CONSTANT] = {"constant", 0, 0, sizeof(const Weight *), false, constant_shape},
    [OP_LOOKUP] = {"lookup", 0, 0, sizeof(Lookup), false, lookup_shape},
    [OP_MATMUL] = {"matmul", 1, 2, sizeof(Matmul), false, matmul_shape},
    [OP_NORM] = {"norm", 1, 3, sizeof(Norm), false, norm_shape},
    [OP_ROPE] = {"rope", 1, 2, sizeof(Rope), false, rope_shape},
    [OP_ANGLES] = {"angles", 0, 0, sizeof(Rope), false, angles_shape},
    [OP_STORE] = {"store", 0, 2, sizeof(Store), true, store_shape},
    [OP_ATTEND] = {"attend", 2, 3, sizeof(Attend), false, attend_shape},
    [OP_CONVOLVE] = {"convolve", 1, 1, sizeof(Convolve), true, convolve_shape},
    [OP_LINEAR_ATTEND] = {"linear_attend", 5, 6, sizeof(LinearAttend), true, linear_attend_shape},
    [OP_ROUTE] = {"route", 1, 3, sizeof(Route), false, route_shape},
    [OP_ROUTED] = {"routed", 1, 2, sizeof(Routed), false, routed_shape},
    [OP_MIX] = {"mix", 2, 2, 0, false, mix_shape},
    [OP_JOIN] = {"join", 2, 2, sizeof(int), false, join_shape},
    [OP_SCAN] = {"scan", SCAN_INPUT_COUNT, SCAN_INPUT_COUNT, sizeof(Scan), true, scan_shape},
    [OP_ADD] = {"add", 2, 2, 0, false, binary_shape},
    [OP_MULTIPLY] = {"multiply", 2, 2, 0, false, binary_shape},
    [OP_BLEND] = {"blend", 3, 3, 0, false, blend_shape},
    [OP_SCALE] = {"scale", 1, 1, sizeof(float), false, NULL},
    [OP_ACTIVATE] = {"activate", 1, 1, sizeof(Activation), false, NULL},
    [OP_SLICE] = {"slice", 1, 1, sizeof(Slice), false, slice_shape},
    [OP_WANTED] = {"wanted", 1, 1, 0, false, wanted_shape},
    [OP_QUANTISE] = {"quantise", 1, 1, 0, false, quantise_shape},
    [OP_INPUT] = {"input", 0, 1, sizeof(int), false, input_shape},
    [OP_ATTEND_SPAN] = {"attend_span", 3, 3, sizeof(AttendSpan), false, attend_span_shape},
    [OP_POOL] = {"pool", 1, 1, sizeof(Pooling), false, wanted_shape},
    [OP_CONVOLUTION] = {"convolution", 2, 5, sizeof(Convolution), false, convolution_shape},
    [OP_WINDOW_POOL] = {"window_pool", 1, 1, sizeof(WindowPool), false, window_pool_shape},
    [OP_ARGUMENT] = {"argument", 0, 0, sizeof(int), false, NULL},
    [OP_DATA] = {"data", 0, 0, sizeof(const void *), false, data_shape},
    [OP_RESULT] = {"result", 1, 1, sizeof(int), false, result_shape},
    [OP_VIEW] = {"view", 1, 1, 0, false, view_shape},
    [OP_GEMM] = {"matmul", 1, 7, sizeof(Gemm), false, gemm_shape},
    [OP_RNN] = {"rnn", 3, 6, sizeof(Rnn), false, rnn_shape},
    [OP_REORDER] = {"reorder", 1, 2, sizeof(inlay_rounding), false, reorder_shape},
    [OP_PAD] = {"pad", 1, 1, offsetof(Pad, circular) + 1, false, pad_shape},
    [OP_MAP] = {"map", 1, 3, offsetof(Map, centred) + 1, false, map_shape},
};

const OpRule *op_rule(Op op) {
    return &rules[op];
}

const char *node_name(const Node *node) {
    return node->op != OP_MAP ? rules[node->op].name : node->map.softmax ? "softmax" : rules[node->map.op].name;
}
