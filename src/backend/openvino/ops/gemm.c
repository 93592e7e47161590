// The tensor matmul.
#include "backend/openvino/ops/tensors.h"

// Devices multiply integers as f32, which holds a sum of this many products of bytes exactly.
enum { EXACT_DEPTH = 512 };

// Compressed tiles have a codec that only the CPU backend can call, and blocks must be there to read when compiling.
bool takes_gemm(const Device *device, const Graph *graph, const Node *node) {
    if (node->gemm.compressed.codec.expand || !takes_tensors(device, graph, node))
        return false;
    return !node->gemm.format || graph_input(graph, node, GEMM_BLOCKS)->op == OP_DATA;
}

// Puts the batch axes first, then the rows, and then the columns.
static Wire as_matrices(Ir *ir, Wire x, int rank, MatrixAxes axes) {
    Shape order = {0};
    for (int axis = 0; axis < rank; axis++)
        if (axis != axes.row && axis != axes.column)
            order.sizes[order.rank++] = axis;
    return axes.row == rank - 2 ? x : ir_transpose(ir, x, shape_join(order, SHAPE(axes.row, axes.column)));
}

static Wire by_blocks(Translation *t, const Node *node, Wire a, int64_t depth) {
    const Node *blocks = graph_input(t->graph, node, GEMM_BLOCKS);
    Weight *weight = ir_allocate(&t->ir, 1, sizeof *weight);
    if (!weight)
        return 0;
    *weight = (Weight){"b", node->gemm.format, (int)blocks->tensor.sizes[0], (int)depth, .data = blocks->data};
    return ir_project(&t->ir, ir_reshape(&t->ir, a, SHAPE(ANY_SIZE, depth)), &(Projection){weight, NULL}, 1);
}

static Wire integer_product(Ir *ir, Wire a, Wire b, int64_t depth) {
    Wire sum = 0;
    for (int64_t k = 0; k < depth; k += EXACT_DEPTH) {
        Wire left = ir_slice(ir, a, -1, k, k + EXACT_DEPTH), right = ir_slice(ir, b, -2, k, k + EXACT_DEPTH);
        sum = ir_add(ir, ir_convert(ir, ir_matmul(ir, left, right, false), ELEMENT_I32), sum);
    }
    return sum;
}

// In the result's shape; i32 for integers.
static Wire product(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Gemm *gemm = &node->gemm;
    const Descriptor *left = input_tensor(t->graph, node, GEMM_A);
    MatrixAxes axes = gemm_a_axes(gemm, left->rank);
    int64_t depth = left->sizes[axes.column];
    Wire a = as_matrices(ir, float_operand(t, node, GEMM_A), left->rank, axes);
    if (gemm->format)
        return ir_reshape(ir, by_blocks(t, node, a, depth), tensor_shape(&node->tensor));
    int rank = input_tensor(t->graph, node, GEMM_B)->rank;
    Wire b = as_matrices(ir, float_operand(t, node, GEMM_B), rank, gemm_b_axes(gemm, rank));
    Wire sums = type_is_float(left->type) ? ir_matmul(ir, a, b, false) : integer_product(ir, a, b, depth);
    return gemm->einsum ? ir_transpose(ir, sums, SHAPE(1, 0, 2)) : sums;
}

Wire translate_gemm(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Value *inputs = node->inputs;
    Wire x = product(t, node);
    bool has_float_bias = inputs[GEMM_BIAS] && input_tensor(t->graph, node, GEMM_BIAS)->type != INLAY_S32;
    if (!type_is_float(input_tensor(t->graph, node, GEMM_A)->type)) {
        x = ir_add(ir, x, has_float_bias ? 0 : operand(t, node, GEMM_BIAS));
        bool is_scaled = inputs[GEMM_SCALES] || inputs[GEMM_TOKEN_SCALES];
        if (node->tensor.type == INLAY_S32 && !has_float_bias && !is_scaled && !node->gemm.activation)
            return x;
        x = ir_convert(ir, x, ELEMENT_F32);
    }
    x = ir_multiply(ir, x, float_operand(t, node, GEMM_SCALES));
    if (inputs[GEMM_TOKEN_SCALES]) {
        Shape column = shape_join(shape_from(node->tensor.sizes, node->tensor.rank - 1), SHAPE(1));
        x = ir_multiply(ir, x, ir_reshape(ir, float_operand(t, node, GEMM_TOKEN_SCALES), column));
    }
    x = ir_add(ir, x, has_float_bias ? float_operand(t, node, GEMM_BIAS) : 0);
    return tensor_result(t, node, ir_activate(ir, x, (Activation)node->gemm.activation));
}
