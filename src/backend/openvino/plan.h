// Which nodes of a graph run on the device, and which on the CPU backend.
#pragma once

#include "backend/openvino/device.h"
#include "graph/store.h"

// Consecutive nodes that run in one place.
typedef struct {
    Value first, end;
    bool on_host;
} Part;

typedef struct {
    Device device;
    Graph graph; // After the passes.
    Arena arena;
    Part *parts;
    int part_count;
    int *last_part;     // By Value: the last that reads it, or past them all for what the caller gets.
    bool takes_batches; // Or else the device's parts take one span at a time.
    bool reads_spans;
    bool rounds_inputs; // To int8, on the device, for some quantised matrix.
} Plan;

// The plan starts zeroed but for its device, and is freed whatever happens.
bool plan_make(Plan *plan, const Graph *graph, Error *error);
void plan_free(Plan *plan);

// Such a node belongs to no part: each part that needs it works it out again. That keeps constants with their users,
// and a store or a route, which are more than rows of floats, from crossing between parts.
bool plan_is_borrowed(const Plan *plan, Value value);

// Whether the part gets the value from an earlier one or from the caller.
static inline bool part_imports(const Plan *plan, const Part *part, Value value) {
    return graph_node(&plan->graph, value)->op == OP_ARGUMENT ||
           (value < part->first && !plan_is_borrowed(plan, value));
}

static inline bool part_exports(const Plan *plan, const Part *part, Value value) {
    return !plan_is_borrowed(plan, value) && plan->last_part[value] > part - plan->parts;
}

// A store that the device reads from a copy of its own, in mirror.h.
static inline bool plan_mirrors(const Plan *plan, Value value) {
    return graph_node(&plan->graph, value)->op == OP_STORE && !plan->device.is_left[OP_ATTEND];
}
