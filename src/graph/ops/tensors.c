// The ops that bring tensors in and out, and that move their elements.
#include "graph/ops/rules.h"

static bool expect_broadcast(const Descriptor *found, const char *name, const Descriptor *whole, Error *error) {
    bool fits = found->rank == whole->rank;
    for (int axis = 0; fits && axis < whole->rank; axis++)
        fits = found->sizes[axis] == 1 || found->sizes[axis] == whole->sizes[axis];
    return fits || fail(error, "%s is %s, which does not broadcast to %s", name, descriptor_text(found).text,
                        descriptor_text(whole).text);
}

bool data_shape(const Graph *graph, Node *node, Error *error) {
    (void)graph;
    return descriptor_is_placed(&node->tensor) || fail(error, "the descriptor needs a layout other than any");
}

bool result_shape(const Graph *graph, Node *node, Error *error) {
    const Descriptor *tensor = &node->tensor;
    return expect_tensor(graph, node, 0, "the value", tensor->type, tensor->rank, tensor->sizes, error);
}

bool view_shape(const Graph *graph, Node *node, Error *error) {
    const Descriptor *whole = input_tensor(graph, node, 0);
    return (node->tensor.type == whole->type && descriptor_is_placed(&node->tensor) &&
            descriptor_bytes(&node->tensor) <= (size_t)descriptor_count(whole) * type_bytes(whole->type)) ||
           fail(error, "%s does not lie within %s", descriptor_text(&node->tensor).text, descriptor_text(whole).text);
}

bool reorder_shape(const Graph *graph, Node *node, Error *error) {
    if ((unsigned)node->rounding > INLAY_ROUND_TO_ZERO)
        return fail(error, "the rounding %d is unknown", node->rounding);
    if (!expect_tensor(graph, node, 0, "x", INLAY_NO_TYPE, node->tensor.rank, node->tensor.sizes, error))
        return false;
    if (!node->inputs[1])
        return true;
    const Descriptor *scales = input_tensor(graph, node, 1);
    return (scales->type == INLAY_F32 || fail(error, "the scales are %s, expected f32", type_name(scales->type))) &&
           expect_broadcast(scales, "the scales' tensor", &node->tensor, error);
}

bool pad_shape(const Graph *graph, Node *node, Error *error) {
    const Descriptor *x = input_tensor(graph, node, 0);
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t left = node->pad.left[axis], right = node->pad.right[axis];
        if (left < 0 || right < 0 || left > MAX_ELEMENTS || right > MAX_ELEMENTS)
            return fail(error, "the left or right amount of axis %d is outside 0 to 2^46", axis);
        if (node->pad.circular && x->sizes[axis] == 0 && left + right > 0)
            return fail(error, "axis %d of x is empty, so it cannot be padded circularly", axis);
        sizes[axis] = left + x->sizes[axis] + right;
    }
    return descriptor_any(&node->tensor, x->type, x->rank, sizes, error);
}

// An elementwise op's rows are any stretches of its memory; these stay in the first cache.
enum { ELEMENTWISE_SPAN = 1024 };

static bool binary_sizes(const Descriptor *a, const Descriptor *b, Descriptor *result, Error *error) {
    if (a->type != b->type)
        return fail(error, "a is %s, but b is %s", type_name(a->type), type_name(b->type));
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < a->rank; axis++)
        sizes[axis] = a->sizes[axis] == 1 && axis < b->rank ? b->sizes[axis] : a->sizes[axis];
    return descriptor_any(result, a->type, a->rank, sizes, error) && expect_broadcast(b, "b", result, error);
}

static bool check_norm_parameter(const Graph *graph, const Node *node, int index, const char *name, Error *error) {
    const Descriptor *x = &node->tensor;
    int axis = node->map.axis;
    return expect_tensor(graph, node, index, name, INLAY_NO_TYPE, x->rank - axis, x->sizes + axis, error) &&
           (!node->inputs[index] || type_is_float(input_tensor(graph, node, index)->type) ||
            fail(error, "%s must be f32, f16 or bf16", name));
}

static bool check_rows(const Graph *graph, Node *node, Error *error) {
    Map *map = &node->map;
    const Descriptor *x = &node->tensor;
    if (map->axis < 0 || map->axis >= x->rank)
        return fail(error, "the axis %d is outside 0 to %d", map->axis, x->rank - 1);
    if (!(map->epsilon >= 0))
        return fail(error, "epsilon must not be negative");
    int64_t span = descriptor_span(x, map->axis, map->softmax ? map->axis + 1 : x->rank);
    if (span > MAX_WIDTH)
        return fail(error, "x has rows of more than %d elements", MAX_WIDTH);
    map->span = (int)larger(span, 1);
    return check_norm_parameter(graph, node, 1, "the gain", error) &&
           check_norm_parameter(graph, node, 2, "the bias", error);
}

bool map_shape(const Graph *graph, Node *node, Error *error) {
    Map *map = &node->map;
    const Descriptor *x = input_tensor(graph, node, 0);
    bool is_binary = map->op == OP_ADD || map->op == OP_MULTIPLY;
    if (!type_is_float(x->type))
        return fail(error, "%s is %s, expected f32, f16 or bf16", is_binary ? "a" : "x", type_name(x->type));
    if ((unsigned)map->activation > ACTIVATION_EXP)
        return fail(error, "the activation %d is unknown", map->activation);
    if (is_binary && !node->inputs[1])
        return fail(error, "b is left out");
    if (!binary_sizes(x, is_binary ? input_tensor(graph, node, 1) : x, &node->tensor, error) ||
        (map_has_fixed_rows(map) && !check_rows(graph, node, error)))
        return false;
    node->width = map->span ? map->span : ELEMENTWISE_SPAN;
    return descriptor_count(&node->tensor) / node->width < INT32_MAX || fail(error, "x has 2^31 rows or more");
}
