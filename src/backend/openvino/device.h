// What a backend's name asks for: openvino[:DEVICE][,static][,cpu=OP+OP...]
#pragma once

#include "backend/openvino/library.h"
#include "graph/graph.h"

typedef struct {
    const OpenVino *ov;
    char name[32];          // OpenVINO's, such as GPU.1
    char model[160];        // The product's name.
    char backend[256];      // The whole name, with the device spelt out.
    bool is_cpu, is_npu;    // Or else it is a GPU.
    bool is_static;         // Every shape is fixed at compile time.
    bool is_left[OP_COUNT]; // To the CPU backend, as the name asks.
    int threads;
} Device;

// Loads the runtime, and fails unless it has that device. `threads` is as in EngineOptions.
bool device_find(Device *device, const char *backend, int threads, Error *error);
