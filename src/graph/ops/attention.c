#include "graph/ops/rules.h"

static bool expect_position(const Node *node, Error *error) {
    return node->rows != ROWS_ONE || fail(error, "a constant has no position");
}

bool rope_shape(const Graph *graph, Node *node, Error *error) {
    const Rope *rope = &node->rope;
    if (rope->pair_count < 1 || rope->pair_count > rope->head_size / 2)
        return fail(error, "%d rotated pairs in a head of %d", rope->pair_count, rope->head_size);
    if (node->inputs[1] && !expect_width("the angles", input_width(graph, node, 1), 4 * rope->pair_count, error))
        return false;
    return expect_position(node, error) && expect_parts("the head size", node->width, rope->head_size, error);
}

bool angles_shape(const Graph *graph, Node *node, Error *error) {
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

bool store_shape(const Graph *graph, Node *node, Error *error) {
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

bool attend_shape(const Graph *graph, Node *node, Error *error) {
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

bool attend_span_shape(const Graph *graph, Node *node, Error *error) {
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
