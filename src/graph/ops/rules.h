// Each op's rule, for the table in graph/ops.c, and the checks that rules share.
#pragma once

#include "base/sizes.h"
#include "graph/ops.h"

ShapeRule constant_shape, lookup_shape, input_shape, matmul_shape, norm_shape;
ShapeRule binary_shape, blend_shape, slice_shape, wanted_shape, quantise_shape;
ShapeRule rope_shape, angles_shape, store_shape, attend_shape, attend_span_shape;
ShapeRule route_shape, routed_shape, mix_shape, join_shape;
ShapeRule convolve_shape, linear_attend_shape, scan_shape;
ShapeRule data_shape, result_shape, view_shape, reorder_shape, pad_shape, map_shape;
ShapeRule gemm_shape, rnn_shape, convolution_shape, window_pool_shape;

int input_width(const Graph *graph, const Node *node, int index);
bool expect_width(const char *what, int found, int expected, Error *error);
bool expect_parts(const char *what, int width, int divisor, Error *error);
bool expect_readable(const Weight *weight, Error *error); // By weight_row.
bool expect_vector(const Weight *weight, Error *error);
bool check_projection(const Projection *projection, int width, Error *error);

// An input that is left out passes, and INLAY_NO_TYPE stands for any type.
bool expect_tensor(const Graph *graph, const Node *node, int index, const char *name, Type type, int rank,
                   const int64_t *sizes, Error *error);
