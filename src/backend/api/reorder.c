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
