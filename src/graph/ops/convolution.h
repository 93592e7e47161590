// Convolution and pooling of tensors: a window slides over one to three axes.
#pragma once

#include "graph/ops/rows.h"
#include "tensor/descriptor.h"

enum { WINDOW_AXES = 3 };

// The inputs of OP_CONVOLUTION. For the data's gradient the source is the result's gradient; for the weights'
// gradient, that takes the weights' place.
enum { CONVOLUTION_SOURCE, CONVOLUTION_WEIGHTS, CONVOLUTION_BIAS, CONVOLUTION_SCALES, CONVOLUTION_SUM };

typedef struct {
    inlay_window window;
    inlay_direction direction; // A gradient's node comes with its type and sizes.
    inlay_convolution_algorithm algorithm;
    Type type;
    Activation activation;
    float ceiling; // If not 0, it bounds the result from above.
} Convolution;

typedef struct {
    inlay_window window;
    inlay_pooling_kind kind;
    int32_t sizes[WINDOW_AXES];
} WindowPool;

// Tap t of result r meets the source at r × stride + t × dilation − before.
typedef struct {
    int64_t source, result, taps;
    int64_t stride, dilation, before;
} WindowAxis;

// Always as the forward op has it, and with three axes: those that the tensors lack come first, with size 1.
typedef struct {
    int64_t images;
    int groups, inputs, outputs; // The channels are those of one group.
    int taps;
    WindowAxis axes[WINDOW_AXES];
} Geometry;
