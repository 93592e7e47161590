// The ops that bring tensors in and out, and that move their elements.
#include "graph/ops.h"

bool expect_tensor(const Graph *graph, const Node *node, int index, const char *name, Type type, int rank,
                   const int64_t *sizes, Error *error) {
    if (!node->inputs[index])
        return true;
    const Descriptor *found = input_tensor(graph, node, index);
    Descriptor expected;
    if (!descriptor_any(&expected, type ? type : found->type, rank, sizes, error))
        return false;
    return (found->type == expected.type && descriptor_same_sizes(found, &expected)) ||
           fail(error, "%s is %s, expected %s", name, descriptor_text(found).text, descriptor_text(&expected).text);
}

bool expect_broadcast(const Descriptor *found, const char *name, const Descriptor *whole, Error *error) {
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
