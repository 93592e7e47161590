// The ops that move elements.
#include "backend/api/builder.h"

inlay_value inlay_reorder(inlay_graph *graph, inlay_value x, const inlay_descriptor *to, inlay_value scales,
                          inlay_rounding rounding) {
    if (!builder_descriptor(graph, to, "reorder's descriptor"))
        return NO_VALUE;
    return builder_add(graph, &(Node){OP_REORDER, {x, scales}, .rounding = rounding, .tensor = *to});
}

inlay_value inlay_reshape(inlay_graph *graph, inlay_value x, int32_t rank, const int64_t *sizes) {
    const Descriptor *from = builder_tensor(graph, x, "x");
    if (!from || !builder_given(graph, sizes, "list of sizes"))
        return NO_VALUE;
    Node node = {OP_VIEW, .inputs = {x}};
    if (descriptor_from_tag(&node.tensor, from->type, rank, sizes, NULL, &graph->error) &&
        descriptor_count(&node.tensor) != descriptor_count(from))
        return builder_fail(graph, "reshape: x is %s, which has other than the elements of %s",
                            descriptor_text(from).text, descriptor_text(&node.tensor).text);
    return builder_add(graph, &node);
}

static Value add_pad(inlay_graph *graph, Value x, const int64_t *left, const int64_t *right, Pad pad) {
    const Descriptor *from = builder_tensor(graph, x, "x");
    if (!from || !builder_given(graph, left, "list of left amounts") ||
        !builder_given(graph, right, "list of right amounts"))
        return NO_VALUE;
    memcpy(pad.left, left, from->rank * sizeof *left);
    memcpy(pad.right, right, from->rank * sizeof *right);
    return builder_add(graph, &(Node){OP_PAD, {x}, .pad = pad});
}

inlay_value inlay_pad(inlay_graph *graph, inlay_value x, const int64_t *left, const int64_t *right, double fill) {
    return add_pad(graph, x, left, right, (Pad){.fill = fill});
}

inlay_value inlay_pad_circular(inlay_graph *graph, inlay_value x, const int64_t *left, const int64_t *right) {
    return add_pad(graph, x, left, right, (Pad){.circular = true});
}
