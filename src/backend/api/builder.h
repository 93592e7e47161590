// What lies behind inlay_graph. An op family's public functions fill in a Node and pass it to builder_add.
#pragma once

#include "base/report.h"
#include "graph/graph.h"
#include <inlay/tensor.h>

struct inlay_graph {
    Graph graph;
    Error error;
};

// False, with the error reported, if the graph is NULL or has failed.
bool builder_ready(inlay_graph *graph);

// The same, and it also fails if `argument` is NULL.
bool builder_given(inlay_graph *graph, const void *argument, const char *name);

// The same, and it also fails unless the descriptor is valid.
bool builder_descriptor(inlay_graph *graph, const Descriptor *descriptor, const char *name);

// NULL, with the error reported, unless the value is one of the graph's. Valid until the next node is added.
const Descriptor *builder_tensor(inlay_graph *graph, Value value, const char *name);

// Both return NO_VALUE on failure, and report it.
Value builder_add(inlay_graph *graph, const Node *node);
Value builder_fail(inlay_graph *graph, const char *format, ...) PRINTF_LIKE(2);

// Whether `size` bytes at `data` can hold the tensor.
bool check_buffer(const Descriptor *descriptor, const void *data, uint64_t size, Error *error);
