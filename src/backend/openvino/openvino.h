// The backend that translates a graph to OpenVINO's IR, and runs that on one of its devices.
#pragma once

#include "backend/backend.h"

bool openvino_is_named(const char *backend); // `backend` may be NULL.
Backend *openvino_open(const char *name, const Graph *graph, int threads, Error *error);

typedef void DeviceVisitor(void *context, const char *name, const char *model);
bool openvino_list(DeviceVisitor *visit, void *context, const char **version, Error *error);

// These two read no matrix. The first appends a JSON object that says which ops run where, and the second each node.
bool openvino_describe(const char *name, const Graph *graph, Buffer *out, Error *error);
bool openvino_show(const char *name, const Graph *graph, Buffer *out, Error *error);

// Writes openvino_model.xml and .bin, a model that keeps its own cache. It does not need the runtime.
bool openvino_export(const Graph *graph, const char *folder, int threads, Error *error);
