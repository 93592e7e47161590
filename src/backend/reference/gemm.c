#include "backend/reference/tensors.h"
#include "graph/scalar.h"

// Weights in blocks or compressed, as [n][k].
static double *stored_weights(const Operands *operands, int64_t n, int64_t k, Arena *arena) {
    const Gemm *gemm = &operands->node->gemm;
    const int input = gemm->format ? GEMM_BLOCKS : GEMM_B;
    const int64_t size = descriptor_count(operands->tensors[input]);
    uint8_t *bytes = arena_allocate(arena, size, 1);
    uint8_t *room = arena_allocate(arena, compressed_tile_bytes(&gemm->compressed.header) + 1, 1);
    float *plain = ARENA_NEW(arena, float, (size_t)(k * n));
    double *weights = ARENA_NEW(arena, double, (size_t)(k * n));
    if (!bytes || !room || !plain || !weights)
        return NULL;
    for (int64_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)operands->in[input][i];
    if (gemm->format)
        format_to_floats(gemm->format, bytes, n * k, plain);
    else
        compressed_read(&gemm->compressed, bytes, 0, (int)n, room, (uint8_t *)plain);
    for (int64_t i = 0; i < n * k; i++)
        weights[i] = element_read(gemm->format ? INLAY_F32 : gemm->compressed.header.type, plain, i);
    return weights;
}

// Once it is scaled, a sum is rounded to f32 at each step, so that integer results are the kernels' to the byte.
static double finish(const Operands *operands, double sum, int64_t column, int64_t token) {
    const double *bias = operands->in[GEMM_BIAS], *scales = operands->in[GEMM_SCALES];
    const double *token_scales = operands->in[GEMM_TOKEN_SCALES];
    const Activation activation = (Activation)operands->node->gemm.activation;
    if (!type_is_float(operands->tensors[GEMM_A]->type)) {
        bool adds = bias && operands->tensors[GEMM_BIAS]->type == INLAY_S32;
        sum = (int32_t)(uint32_t)(int64_t)(sum + (adds ? bias[column] : 0));
        bias = adds ? NULL : bias;
    }
    if (!bias && !scales && !token_scales && !activation && operands->node->tensor.type == INLAY_S32)
        return sum;
    float value = (float)sum * (scales ? (float)scales[column] : 1) * (token_scales ? (float)token_scales[token] : 1);
    value = scalar_activate(activation, bias ? value + (float)bias[column] : value);
    return operands->node->tensor.type == INLAY_S32 && value >= 0x1p31f ? type_highest_float(INLAY_S32) : value;
}

static Matrices plain_steps(const Descriptor *tensor, MatrixAxes axes) {
    const Descriptor plain = descriptor_plain(tensor);
    return matrix_steps(&plain, axes);
}

static void multiply(const Operands *operands, const double *weights, Matrices b, int64_t depth) {
    const Gemm *gemm = &operands->node->gemm;
    const Descriptor *left = operands->tensors[GEMM_A], *result = &operands->node->tensor;
    const Matrices sizes = matrices_of(result->sizes, result->rank, gemm_result_axes(gemm, result->rank), 1);
    const Matrices a = plain_steps(left, gemm_a_axes(gemm, left->rank));
    const Matrices c = plain_steps(result, gemm_result_axes(gemm, result->rank));
    for (int64_t row = 0; row < batch_count(&sizes) * sizes.row; row++) {
        const int64_t batch = row / sizes.row, m = row % sizes.row, at = batch_offset(&sizes, &c, batch) + m * c.row;
        const double *x = operands->in[GEMM_A] + batch_offset(&sizes, &a, batch) + m * a.row;
        const double *w = weights + batch_offset(&sizes, &b, batch);
        for (int64_t n = 0; n < sizes.column; n++) {
            double sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += x[k * a.column] * w[k * b.row + n * b.column];
            operands->out[at + n] = finish(operands, sum, n, at / sizes.column);
            if (operands->in[GEMM_INTO])
                operands->out[at + n] += operands->in[GEMM_INTO][at + n];
        }
    }
}

bool reference_gemm(const Operands *operands) {
    const Gemm *gemm = &operands->node->gemm;
    const Descriptor *a = operands->tensors[GEMM_A], *b = operands->tensors[GEMM_B], *result = &operands->node->tensor;
    const int64_t depth = a->sizes[gemm_a_axes(gemm, a->rank).column];
    if (!gemm->format && !gemm->compressed.codec.expand) {
        multiply(operands, operands->in[GEMM_B], plain_steps(b, gemm_b_axes(gemm, b->rank)), depth);
        return true;
    }
    Arena arena = {0};
    const double *weights = stored_weights(operands, result->sizes[result->rank - 1], depth, &arena);
    if (weights)
        multiply(operands, weights, (Matrices){.row = 1, .column = depth}, depth);
    arena_free(&arena);
    return weights != NULL;
}
