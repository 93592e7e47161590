// A part that stays on the CPU backend, as a graph of its own. A model's part takes the values that it imports side by
// side as its input, and gives those that it exports likewise; a part of tensors has an argument for each.
#pragma once

#include "backend/backend.h"
#include "backend/openvino/plan.h"

// A zeroed one may be closed.
typedef struct {
    Graph graph;
    Backend *backend;
    Buffer imports, exports; // Value
    Buffer stores;           // Value, in the order of the part's own indices.
    size_t state_offset;
    Rows rows;
} HostPart;

// A model's parts share `pool`.
bool host_open(HostPart *host, const Plan *plan, const Part *part, Pool *pool, Error *error);
void host_close(HostPart *host);

// `values` are by Value, and `own` is a step that it may overwrite.
bool host_run(const HostPart *host, const Plan *plan, const Step *step, Step *own, float *const *values, Error *error);
