// Graphs, and the values that enter and leave them.
#include "backend/api/builder.h"

#include <stdlib.h>

// It bounds the passes that compare a node with every other.
enum { MAX_NODES = 1 << 16 };

bool builder_ready(inlay_graph *graph) {
    if (graph && !failed(&graph->error))
        return true;
    report_null(graph ? &graph->error : &(Error){"the graph is NULL"});
    return false;
}

Value builder_fail(inlay_graph *graph, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (graph)
        error_set_list(&graph->error, format, arguments);
    va_end(arguments);
    builder_ready(graph);
    return NO_VALUE;
}

bool builder_given(inlay_graph *graph, const void *argument, const char *name) {
    if (argument)
        return builder_ready(graph);
    builder_fail(graph, "the %s is NULL", name);
    return false;
}

bool builder_descriptor(inlay_graph *graph, const Descriptor *descriptor, const char *name) {
    if (!builder_given(graph, descriptor, name))
        return false;
    if (!descriptor_check(descriptor, &graph->error))
        error_add_scope(&graph->error, "the %s", name);
    return builder_ready(graph);
}

const Descriptor *builder_tensor(inlay_graph *graph, Value value, const char *name) {
    if (builder_ready(graph) && value >= 1 && value <= graph_size(&graph->graph))
        return &graph_node(&graph->graph, value)->tensor;
    builder_fail(graph, "%s is not a value of this graph", name);
    return NULL;
}

Value builder_add(inlay_graph *graph, const Node *node) {
    if (!builder_ready(graph))
        return NO_VALUE;
    if (graph_size(&graph->graph) >= MAX_NODES)
        return builder_fail(graph, "a graph has at most %d nodes", MAX_NODES);
    Value value = graph_add(&graph->graph, *node, &graph->error);
    return builder_ready(graph) ? value : NO_VALUE;
}

inlay_graph *inlay_graph_open(void) {
    inlay_graph *graph = malloc(sizeof *graph);
    if (!graph)
        return report_null(&(Error){"out of memory"});
    graph->graph = (Graph){0};
    error_clear(&graph->error);
    return graph;
}

void inlay_graph_close(inlay_graph *graph) {
    if (graph)
        graph_free(&graph->graph);
    free(graph);
}

inlay_value inlay_graph_input(inlay_graph *graph, const inlay_descriptor *descriptor) {
    if (!builder_descriptor(graph, descriptor, "input's descriptor"))
        return NO_VALUE;
    return builder_add(graph, &(Node){OP_ARGUMENT, .argument = graph->graph.argument_count, .tensor = *descriptor});
}

int32_t inlay_graph_output(inlay_graph *graph, inlay_value value, const inlay_descriptor *descriptor) {
    const Descriptor *tensor = builder_tensor(graph, value, "the output");
    if (!tensor || (descriptor && !builder_descriptor(graph, descriptor, "output's descriptor")))
        return -1;
    Node node = {OP_RESULT,
                 {value},
                 .argument = graph->graph.argument_count,
                 .tensor = descriptor ? *descriptor : descriptor_plain(tensor)};
    return builder_add(graph, &node) ? node.argument : -1;
}

inlay_value inlay_graph_constant(inlay_graph *graph, const inlay_descriptor *descriptor, const void *data,
                                 uint64_t size) {
    if (!builder_descriptor(graph, descriptor, "constant's descriptor"))
        return NO_VALUE;
    if (!check_buffer(descriptor, data, size, &graph->error))
        error_add_scope(&graph->error, "the constant");
    return builder_add(graph, &(Node){OP_DATA, .data = data, .tensor = *descriptor});
}

int32_t inlay_value_descriptor(inlay_graph *graph, inlay_value value, inlay_descriptor *out) {
    const Descriptor *tensor = builder_tensor(graph, value, "the value");
    if (!tensor || !builder_given(graph, out, "descriptor"))
        return -1;
    *out = *tensor;
    return 0;
}

bool check_buffer(const Descriptor *descriptor, const void *data, uint64_t size, Error *error) {
    size_t needed = descriptor_bytes(descriptor);
    if (size < needed)
        return fail(error, "the buffer has %zu bytes, but %s needs %zu", (size_t)size, descriptor_text(descriptor).text,
                    needed);
    if (needed && !data)
        return fail(error, "the buffer is NULL");
    return !needed || (uintptr_t)data % type_bytes(descriptor->type) == 0 ||
           fail(error, "the buffer is not aligned for %s", type_name(descriptor->type));
}
