#include "backend/cpu/kernels/ops.h"

#define QUOTED(name) QUOTED_TEXT(name)
#define QUOTED_TEXT(name) #name

static const Kernel view = {0};

extern const InstructionSet ISA(set);

static bool choose_layouts(const Graph *graph, const Node *node, Layouts *layouts) {
    const Kernel *kernel = ISA(set).ops[node->op];
    if (kernel->choose)
        kernel->choose(graph, node, layouts);
    return kernel->choose != NULL;
}

const InstructionSet ISA(set) = {
    .name = "cpu:" QUOTED(ISA_NAME),
    .ops =
        {
            [OP_CONSTANT] = &ISA(constant),
            [OP_LOOKUP] = &ISA(lookup),
            [OP_MATMUL] = &ISA(matmul),
            [OP_NORM] = &ISA(norm),
            [OP_ROPE] = &ISA(rope),
            [OP_ANGLES] = &ISA(angles),
            [OP_STORE] = &ISA(store),
            [OP_ATTEND] = &ISA(attend),
            [OP_CONVOLVE] = &ISA(convolve),
            [OP_LINEAR_ATTEND] = &ISA(linear_attend),
            [OP_ROUTE] = &ISA(route),
            [OP_ROUTED] = &ISA(routed),
            [OP_MIX] = &ISA(mix),
            [OP_JOIN] = &ISA(join),
            [OP_SCAN] = &ISA(scan),
            [OP_ADD] = &ISA(elementwise),
            [OP_MULTIPLY] = &ISA(elementwise),
            [OP_BLEND] = &ISA(blend),
            [OP_SCALE] = &ISA(elementwise),
            [OP_ACTIVATE] = &ISA(elementwise),
            [OP_SLICE] = &view,
            [OP_WANTED] = &ISA(copy),
            [OP_QUANTISE] = &ISA(copy),
            [OP_INPUT] = &ISA(input),
            [OP_ATTEND_SPAN] = &ISA(attend_span),
            [OP_GEMM] = &ISA(gemm),
            [OP_RNN] = &ISA(rnn),
            [OP_POOL] = &ISA(pool),
            [OP_CONVOLUTION] = &ISA(convolution),
            [OP_WINDOW_POOL] = &ISA(window_pool),
            [OP_ARGUMENT] = &view,
            [OP_DATA] = &view,
            [OP_RESULT] = &view,
            [OP_VIEW] = &view,
            [OP_REORDER] = &ISA(reorder),
            [OP_PAD] = &ISA(pad),
            [OP_MAP] = &ISA(map),
        },
    .quantise = ISA(quantise),
    .measure = ISA(measure),
    .target = {choose_layouts, sizeof(Floats)},
};
