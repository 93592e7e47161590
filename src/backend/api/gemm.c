// Matmul, inner product and RNNs.
#include "backend/api/builder.h"

static bool check_codec(const inlay_codec *codec, Error *error) {
    return (codec && codec->compress && codec->expand) || fail(error, "the codec or one of its functions is NULL");
}

static const Format *block_format(const char *name) {
    for (uint32_t id = 0; id <= UINT8_MAX; id++) {
        const Format *format = format_find(id);
        if (format && format_is_quantised(format) && strcmp(format->name, name) == 0)
            return format;
    }
    return NULL;
}

static bool open_compressed(const Node *b, const inlay_codec *codec, Compressed *out, Error *error) {
    const Descriptor plain = descriptor_plain(&b->tensor);
    if (b->op != OP_DATA || plain.type != INLAY_U8 || plain.rank != 1 || !descriptor_equal(&plain, &b->tensor))
        return fail(error, "expected a constant u8 vector");
    return check_codec(codec, error) && compressed_open(out, codec, b->data, plain.sizes[0], error);
}

inlay_value inlay_matmul(inlay_graph *graph, inlay_value a, inlay_value b, const inlay_matmul_options *options) {
    if (!builder_tensor(graph, a, "a") || !builder_tensor(graph, b, "b"))
        return NO_VALUE;
    const inlay_matmul_options given = options ? *options : (inlay_matmul_options){0};
    Node node = {OP_GEMM,
                 {a, b, given.bias, given.scales, given.token_scales, given.accumulate},
                 .gemm = {.type = given.type,
                          .activation = given.activation,
                          .transpose_a = given.transpose_a,
                          .transpose_b = given.transpose_b,
                          .einsum = given.einsum,
                          .shuffle_k = given.shuffle_k},
                 .updates = given.accumulate ? GEMM_INTO + 1 : 0};
    if (given.accumulate == a || given.accumulate == b)
        return builder_fail(graph, "matmul: accumulate is also an operand");
    if (given.block_format && given.codec)
        return builder_fail(graph, "matmul: b cannot have both a block format and a codec");
    if (given.block_format) {
        if (!(node.gemm.format = block_format(given.block_format)))
            return builder_fail(graph, "matmul: the block format \"%.40s\" is unknown", given.block_format);
        node.inputs[GEMM_BLOCKS] = b;
        node.inputs[GEMM_B] = NO_VALUE;
    }
    if (given.codec &&
        !open_compressed(graph_node(&graph->graph, b), given.codec, &node.gemm.compressed, &graph->error))
        error_add_scope(&graph->error, "matmul: the compressed b");
    return builder_add(graph, &node);
}

void *inlay_compress_weights(const inlay_descriptor *weights, const void *data, uint64_t size, const inlay_codec *codec,
                             int32_t tiling_n, int32_t tiling_k, uint64_t *compressed_size) {
    Error error = {0};
    Buffer result = {0};
    if (check_given(weights, "descriptor", &error) && check_given(compressed_size, "place for the size", &error) &&
        descriptor_check(weights, &error) && check_buffer(weights, data, size, &error) && check_codec(codec, &error))
        compressed_write(weights, data, codec, tiling_n, tiling_k, &result, &error);
    return hand_over(&result, compressed_size, &error);
}

// Every axis after the first becomes one.
static Value flattened(inlay_graph *graph, Value value, const char *name) {
    const Descriptor *tensor = builder_tensor(graph, value, name);
    if (!tensor || tensor->rank == 2)
        return value;
    if (tensor->rank < 2)
        return builder_fail(graph, "%s is %s, expected two axes or more", name, descriptor_text(tensor).text);
    return inlay_reshape(graph, value, 2, (int64_t[]){tensor->sizes[0], descriptor_span(tensor, 1, tensor->rank)});
}

// A matrix's columns become the axes that `like` has after its first.
static Value unflattened(inlay_graph *graph, Value matrix, Value like) {
    if (!matrix || graph_node(&graph->graph, like)->tensor.rank == 2)
        return matrix;
    Descriptor tensor = graph_node(&graph->graph, like)->tensor;
    tensor.sizes[0] = graph_node(&graph->graph, matrix)->tensor.sizes[0];
    return inlay_reshape(graph, matrix, tensor.rank, tensor.sizes);
}

inlay_value inlay_inner_product(inlay_graph *graph, inlay_value x, inlay_value weights,
                                const inlay_matmul_options *options) {
    const Descriptor *data = builder_tensor(graph, x, "x"), *kernel = builder_tensor(graph, weights, "weights");
    if (!data || !kernel)
        return NO_VALUE;
    inlay_matmul_options product = options ? *options : (inlay_matmul_options){0};
    if (product.transpose_a || product.transpose_b || product.einsum || product.block_format || product.codec)
        return builder_fail(graph, "inner product: transposes, einsum, block formats and codecs need inlay_matmul");
    bool fits = data->rank == kernel->rank;
    for (int axis = 1; fits && axis < data->rank; axis++)
        fits = data->sizes[axis] == kernel->sizes[axis];
    if (!fits)
        return builder_fail(graph, "inner product: x is %s and the weights are %s, which differ after the first axis",
                            descriptor_text(data).text, descriptor_text(kernel).text);
    product.transpose_b = 1;
    x = flattened(graph, x, "x");
    return inlay_matmul(graph, x, flattened(graph, weights, "weights"), &product);
}

static Value gradient_by(inlay_graph *graph, Value gradient, Value other, const char *name, bool transposed) {
    const Descriptor *tensor = builder_tensor(graph, gradient, "the gradient");
    if (tensor && (tensor->rank != 2 || !type_is_float(tensor->type)))
        return builder_fail(graph, "the gradient is %s, expected a matrix of floats", descriptor_text(tensor).text);
    const inlay_matmul_options options = {.transpose_a = transposed};
    return unflattened(graph, inlay_matmul(graph, gradient, flattened(graph, other, name), &options), other);
}

inlay_value inlay_inner_product_data_gradient(inlay_graph *graph, inlay_value gradient, inlay_value weights) {
    return gradient_by(graph, gradient, weights, "weights", false);
}

inlay_value inlay_inner_product_weights_gradient(inlay_graph *graph, inlay_value gradient, inlay_value x) {
    return gradient_by(graph, gradient, x, "x", true);
}

static Value part_of(inlay_graph *graph, Value whole, int64_t start, int rank, const int64_t *sizes) {
    Node node = {OP_VIEW, .inputs = {whole}};
    descriptor_from_tag(&node.tensor, INLAY_F32, rank, sizes, NULL, &graph->error);
    node.tensor.offset = descriptor_count(&node.tensor) ? start : 0;
    return builder_add(graph, &node);
}

inlay_value inlay_rnn(inlay_graph *graph, inlay_value x, const inlay_rnn_options *options, inlay_value *last_states) {
    if (last_states)
        *last_states = NO_VALUE;
    if (!builder_given(graph, options, "RNN's options") || !builder_tensor(graph, x, "x") ||
        !builder_tensor(graph, options->input_weights, "input_weights") ||
        !builder_tensor(graph, options->state_weights, "state_weights"))
        return NO_VALUE;
    const Node node = {
        OP_RNN,
        {x, options->input_weights, options->state_weights, options->bias, options->states, options->weight_scales},
        .rnn = {options->cell, options->activation, options->reverse, options->data_scale, options->data_shift}};
    Value whole = builder_add(graph, &node);
    if (!whole)
        return NO_VALUE;
    const Rnn rnn = graph_node(&graph->graph, whole)->rnn;
    if (last_states)
        *last_states = part_of(graph, whole, rnn.states_at, 5,
                               (int64_t[]){rnn.layers, rnn.directions, rnn.state_count, rnn.batch, rnn.size});
    return part_of(graph, whole, 0, 3, (int64_t[]){rnn.steps, rnn.batch, (int64_t)rnn.directions * rnn.size});
}
