#include "graph/ops/rules.h"

MatrixAxes gemm_result_axes(const Gemm *gemm, int rank) {
    return (MatrixAxes){gemm->einsum ? 0 : rank - 2, rank - 1};
}

MatrixAxes gemm_a_axes(const Gemm *gemm, int rank) {
    return gemm->transpose_a ? (MatrixAxes){rank - 1, rank - 2} : gemm_result_axes(gemm, rank);
}

MatrixAxes gemm_b_axes(const Gemm *gemm, int rank) {
    return gemm->transpose_b ? (MatrixAxes){rank - 1, rank - 2} : (MatrixAxes){rank - 2, rank - 1};
}

Matrices matrices_of(const int64_t *values, int rank, MatrixAxes axes, int64_t absent) {
    Matrices matrices = {values[axes.row], values[axes.column], {absent, absent, absent, absent}};
    for (int axis = rank - 1, count = 0; axis >= 0; axis--)
        if (axis != axes.row && axis != axes.column)
            matrices.batch[count++] = values[axis];
    return matrices;
}

static Matrices steps_of(const Descriptor *tensor, int rank, MatrixAxes axes) {
    int64_t steps[MAX_RANK] = {0};
    for (int axis = 0; axis < tensor->rank; axis++)
        steps[axis] = tensor->sizes[axis] > 1 ? descriptor_axis_offset(tensor, axis, 1) : 0;
    return matrices_of(steps, rank, axes, 0);
}

Matrices matrix_steps(const Descriptor *tensor, MatrixAxes axes) {
    return steps_of(tensor, tensor->rank, axes);
}

Matrices token_scale_steps(const Gemm *gemm, const Descriptor *scales) {
    return steps_of(scales, scales->rank + 1, gemm_result_axes(gemm, scales->rank + 1));
}

static bool is_matrix(const Descriptor *tensor, const char *name, Error *error) {
    return tensor->rank >= 2 || fail(error, "%s is %s, expected two axes or more", name, descriptor_text(tensor).text);
}

// What b stands for, however it is stored.
static bool describe_weights(const Graph *graph, const Node *node, Descriptor *b, Error *error) {
    const Gemm *gemm = &node->gemm;
    if ((gemm->format || gemm->compressed.codec.expand) && (gemm->transpose_b || gemm->einsum))
        return fail(error, "b is in blocks or compressed, so it cannot be transposed or in an einsum");
    if (gemm->compressed.codec.expand) {
        const CompressedHeader *header = &gemm->compressed.header;
        return descriptor_any(b, header->type, 2, (int64_t[]){header->columns, header->rows}, error);
    }
    if (!node->inputs[gemm->format ? GEMM_BLOCKS : GEMM_B])
        return fail(error, "b is missing");
    *b = *input_tensor(graph, node, gemm->format ? GEMM_BLOCKS : GEMM_B);
    if (!gemm->format)
        return is_matrix(b, "b", error);
    if (!graph_input(graph, node, GEMM_BLOCKS)->constant || gemm->shuffle_k)
        return fail(error, "b is in blocks, so it must be a constant, and K cannot be shuffled");
    if (b->type != INLAY_U8 || b->rank != 2 || !b->sizes[1] || b->sizes[1] % gemm->format->block_bytes)
        return fail(error, "b is %s, expected u8 rows of whole %s blocks, which have %d bytes", descriptor_text(b).text,
                    gemm->format->name, gemm->format->block_bytes);
    int64_t depth = b->sizes[1] / gemm->format->block_bytes * gemm->format->block_length;
    return descriptor_any(b, INLAY_F32, 2, (int64_t[]){depth, b->sizes[0]}, error);
}

static bool check_types(const Graph *graph, Node *node, Type a, Type b, Error *error) {
    Gemm *gemm = &node->gemm;
    const bool integers = (a == INLAY_S8 || a == INLAY_U8) && b == INLAY_S8;
    const bool scaled = node->inputs[GEMM_SCALES] || node->inputs[GEMM_TOKEN_SCALES];
    if (!integers && !(type_is_float(a) && type_is_float(b)))
        return fail(error, "a is %s and b is %s, expected floats, or s8 or u8 by s8", type_name(a), type_name(b));
    if (!gemm->type)
        gemm->type = node->inputs[GEMM_INTO] || (integers && scaled) ? INLAY_F32 : integers ? INLAY_S32 : a;
    if (!type_is_valid(gemm->type) || gemm->type == INLAY_S16 || (!integers && !type_is_float(gemm->type)))
        return fail(error, "the result's type cannot come from %s", type_name(a));
    if (node->inputs[GEMM_INTO] && gemm->type != INLAY_F32)
        return fail(error, "the result is accumulated, so its type must be f32");
    Type bias = node->inputs[GEMM_BIAS] ? input_tensor(graph, node, GEMM_BIAS)->type : INLAY_F32;
    if (!type_is_float(bias) && !(integers && bias == INLAY_S32))
        return fail(error, "the bias is %s, expected floats, or s32 for integer operands", type_name(bias));
    return (unsigned)gemm->activation <= ACTIVATION_EXP ||
           fail(error, "the activation %d is unknown", gemm->activation);
}

static bool describe_result(Node *node, const Descriptor *a, const Descriptor *b, Error *error) {
    const Gemm *gemm = &node->gemm;
    if (gemm->einsum && (a->rank != 3 || b->rank != 3 || gemm->transpose_a))
        return fail(error, "an einsum takes a and b of three axes, and a is not transposed");
    const Matrices left = matrices_of(a->sizes, a->rank, gemm_a_axes(gemm, a->rank), 1);
    const Matrices right = matrices_of(b->sizes, b->rank, gemm_b_axes(gemm, b->rank), 1);
    const int rank = (int)larger(a->rank, b->rank);
    const MatrixAxes axes = gemm_result_axes(gemm, rank);
    int64_t sizes[MAX_RANK] = {0};
    bool fits = left.column == right.row;
    for (int axis = rank - 1, i = 0; axis >= 0; axis--) {
        if (axis == axes.row || axis == axes.column) {
            sizes[axis] = axis == axes.row ? left.row : right.column;
            continue;
        }
        sizes[axis] = left.batch[i] == 1 ? right.batch[i] : left.batch[i];
        fits &= right.batch[i] == 1 || right.batch[i] == sizes[axis];
        i++;
    }
    if (!fits)
        return fail(error, "a is %s and b is %s, whose %s differ", descriptor_text(a).text, descriptor_text(b).text,
                    left.column == right.row ? "batches" : "summed axes");
    if (!descriptor_any(&node->tensor, gemm->type, rank, sizes, error))
        return false;
    return (left.column <= MAX_WIDTH && right.column <= MAX_WIDTH &&
            descriptor_span(&node->tensor, 0, rank - 1) * divide_up(right.column, 16) < 1 << 30) ||
           fail(error, "k or n is over %d, or the result has over 2^34 elements", MAX_WIDTH);
}

bool gemm_shape(const Graph *graph, Node *node, Error *error) {
    const Descriptor *a = input_tensor(graph, node, GEMM_A), *result = &node->tensor;
    Descriptor b;
    if (!is_matrix(a, "a", error) || !describe_weights(graph, node, &b, error) ||
        !check_types(graph, node, a->type, b.type, error) || !describe_result(node, a, &b, error))
        return false;
    const int rank = result->rank;
    const int64_t *n = &result->sizes[rank - 1];
    return expect_tensor(graph, node, GEMM_BIAS, "the bias", INLAY_NO_TYPE, 1, n, error) &&
           expect_tensor(graph, node, GEMM_SCALES, "scales", INLAY_F32, 1, n, error) &&
           expect_tensor(graph, node, GEMM_TOKEN_SCALES, "token_scales", INLAY_F32, rank - 1, result->sizes, error) &&
           expect_tensor(graph, node, GEMM_INTO, "accumulate", INLAY_F32, rank, result->sizes, error);
}
