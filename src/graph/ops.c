#include "graph/ops.h"

#include "graph/ops/rules.h"

static const OpRule rules[OP_COUNT] = {
    [OP_CONSTANT] = {"constant", 0, 0, sizeof(const Weight *), false, constant_shape},
    [OP_LOOKUP] = {"lookup", 0, 0, sizeof(Lookup), false, lookup_shape},
    [OP_MATMUL] = {"matmul", 1, 2, sizeof(Matmul), false, matmul_shape},
    [OP_NORM] = {"norm", 1, 3, sizeof(Norm), false, norm_shape},
    [OP_ROPE] = {"rope", 1, 2, sizeof(Rope), false, rope_shape},
    [OP_ANGLES] = {"angles", 0, 0, sizeof(Rope), false, angles_shape},
    [OP_STORE] = {"store", 0, 2, sizeof(Store), true, store_shape},
    [OP_ATTEND] = {"attend", 2, 3, sizeof(Attend), false, attend_shape},
    [OP_CONVOLVE] = {"convolve", 1, 1, sizeof(Convolve), true, convolve_shape},
    [OP_LINEAR_ATTEND] = {"linear_attend", 5, 6, sizeof(LinearAttend), true, linear_attend_shape},
    [OP_ROUTE] = {"route", 1, 3, sizeof(Route), false, route_shape},
    [OP_ROUTED] = {"routed", 1, 2, sizeof(Routed), false, routed_shape},
    [OP_MIX] = {"mix", 2, 2, 0, false, mix_shape},
    [OP_JOIN] = {"join", 2, 2, sizeof(int), false, join_shape},
    [OP_SCAN] = {"scan", SCAN_INPUT_COUNT, SCAN_INPUT_COUNT, sizeof(Scan), true, scan_shape},
    [OP_ADD] = {"add", 2, 2, 0, false, binary_shape},
    [OP_MULTIPLY] = {"multiply", 2, 2, 0, false, binary_shape},
    [OP_BLEND] = {"blend", 3, 3, 0, false, blend_shape},
    [OP_SCALE] = {"scale", 1, 1, sizeof(float), false, NULL},
    [OP_ACTIVATE] = {"activate", 1, 1, sizeof(Activation), false, NULL},
    [OP_SLICE] = {"slice", 1, 1, sizeof(Slice), false, slice_shape},
    [OP_WANTED] = {"wanted", 1, 1, 0, false, wanted_shape},
    [OP_QUANTISE] = {"quantise", 1, 1, 0, false, quantise_shape},
    [OP_INPUT] = {"input", 0, 1, sizeof(int), false, input_shape},
    [OP_ATTEND_SPAN] = {"attend_span", 3, 3, sizeof(AttendSpan), false, attend_span_shape},
    [OP_POOL] = {"pool", 1, 1, sizeof(Pooling), false, wanted_shape},
    [OP_CONVOLUTION] = {"convolution", 2, 5, sizeof(Convolution), false, convolution_shape},
    [OP_WINDOW_POOL] = {"window_pool", 1, 1, sizeof(WindowPool), false, window_pool_shape},
    [OP_ARGUMENT] = {"argument", 0, 0, sizeof(int), false, NULL},
    [OP_DATA] = {"data", 0, 0, sizeof(const void *), false, data_shape},
    [OP_RESULT] = {"result", 1, 1, sizeof(int), false, result_shape},
    [OP_VIEW] = {"view", 1, 1, 0, false, view_shape},
    [OP_GEMM] = {"matmul", 1, 7, sizeof(Gemm), false, gemm_shape},
    [OP_RNN] = {"rnn", 3, 6, sizeof(Rnn), false, rnn_shape},
    [OP_REORDER] = {"reorder", 1, 2, sizeof(inlay_rounding), false, reorder_shape},
    [OP_PAD] = {"pad", 1, 1, offsetof(Pad, circular) + 1, false, pad_shape},
    [OP_MAP] = {"map", 1, 3, offsetof(Map, centred) + 1, false, map_shape},
};

const OpRule *op_rule(Op op) {
    return &rules[op];
}

const char *node_name(const Node *node) {
    return node->op != OP_MAP ? rules[node->op].name : node->map.softmax ? "softmax" : rules[node->map.op].name;
}
