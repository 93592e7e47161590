// A part of a plan, compiled for the device.
#pragma once

#include <stdatomic.h>

#include "backend/openvino/translate.h"
#include "base/mapping.h"

typedef struct {
    Port port;
    int index; // Among the inputs, or among the outputs.
    // What an input is bound to; or where the last run left an output.
    const void *data;
    int64_t length;
    Buffer room; // For an input that lies nowhere else.
} Binding;

// A zeroed one may be closed.
typedef struct {
    const OpenVino *ov;
    OvCompiled *compiled;
    OvRequest *request;
    // It reads its weights in place, from one of these.
    Mapping entry;
    void *weights;
    size_t weights_size;
    Binding *bindings;
    int binding_count;
} Compiled;

bool compiled_open(Compiled *compiled, const Plan *plan, const Part *part, Sizes sizes, Error *error);
void compiled_close(Compiled *compiled);

// For an input. `length` takes the place of the shape's ANY_SIZE. Nothing is copied.
bool compiled_bind(Compiled *compiled, Binding *binding, const void *data, int64_t length, Error *error);

// With `cancel`, it runs on OpenVINO's threads while this one watches that.
// Outputs are left where the plugin likes, since it cannot give two that it finds equal a buffer each.
bool compiled_run(Compiled *compiled, const atomic_bool *cancel, Error *error);
