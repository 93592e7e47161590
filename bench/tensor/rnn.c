// One layer in one direction, from zero states. The GRU is PyTorch's, which oneDNN has only for floats; so for int8 it
// is the one that resets first.
#include <stdio.h>

#include "bench.h"

enum { STEPS = 25 };
static const float DATA_SCALE = 64, DATA_SHIFT = 128;

typedef struct {
    inlay_cell cell;
    inlay_type data_type, weight_type;
    int64_t data[3], weights[5], bias[4];
} Network;

static Runner ours(const Network *network) {
    inlay_graph *graph = inlay_graph_open();
    const inlay_descriptor data = describe(network->data_type, 3, network->data, NULL);
    inlay_rnn_options options = {network->cell, .data_scale = DATA_SCALE, .data_shift = DATA_SHIFT};
    options.input_weights = random_constant(graph, network->weight_type, 5, network->weights);
    options.state_weights = random_constant(graph, network->weight_type, 5, network->weights);
    options.bias = random_constant(graph, INLAY_F32, 4, network->bias);
    if (network->weight_type == INLAY_S8)
        options.weight_scales = random_constant(graph, INLAY_F32, 2, network->weights + 3);
    inlay_graph_output(graph, inlay_rnn(graph, inlay_graph_input(graph, &data), &options, NULL), NULL);
    return ours_compile(graph);
}

static Runner theirs(const Network *network) {
    dnnl_primitive_attr_t attributes;
    MUST(dnnl_primitive_attr_create(&attributes));
    if (network->weight_type == INLAY_S8) {
        const int64_t count = network->weights[3] * network->weights[4];
        MUST(dnnl_primitive_attr_set_rnn_data_qparams(attributes, DATA_SCALE, DATA_SHIFT));
        MUST(dnnl_primitive_attr_set_rnn_weights_qparams(attributes, count, 0x18,
                                                         random_data(INLAY_F32, count * sizeof(float))));
    }
    dnnl_memory_desc_t x = their_descriptor(network->data_type, 3, network->data, dnnl_tnc);
    dnnl_memory_desc_t weights = their_descriptor(network->weight_type, 5, network->weights, dnnl_format_tag_any);
    dnnl_memory_desc_t bias = their_descriptor(INLAY_F32, 4, network->bias, dnnl_ldgo);
    dnnl_primitive_desc_t description;
    if (network->cell == INLAY_LSTM)
        MUST(dnnl_lstm_forward_primitive_desc_create(&description, engine, dnnl_forward_inference,
                                                     dnnl_unidirectional_left2right, x, NULL, NULL, weights, weights,
                                                     NULL, NULL, bias, x, NULL, NULL, 0, attributes));
    else
        MUST((network->cell == INLAY_GRU ? dnnl_lbr_gru_forward_primitive_desc_create
                                         : dnnl_gru_forward_primitive_desc_create)(
            &description, engine, dnnl_forward_inference, dnnl_unidirectional_left2right, x, NULL, weights, weights,
            bias, x, NULL, 0, attributes));
    Runner runner = theirs_create(description, network->weight_type == INLAY_S8 ? attributes : NULL);
    dnnl_primitive_attr_destroy(attributes);
    return runner;
}

static void race_network(inlay_cell cell, bool integers, int size, int batch) {
    const int gates = cell == INLAY_LSTM ? 4 : 3;
    const Network network = {cell,
                             integers ? INLAY_U8 : INLAY_F32,
                             integers ? INLAY_S8 : INLAY_F32,
                             {STEPS, batch, size},
                             {1, 1, size, gates, size},
                             {1, 1, gates + (cell == INLAY_GRU), size}};
    char name[64];
    snprintf(name, sizeof name, "%s %s %d wide, batch %d", integers ? "int8" : "f32",
             cell == INLAY_LSTM ? "LSTM" : "GRU", size, batch);
    if (wanted(name))
        race(name, ours(&network), theirs(&network), 4.0 * STEPS * batch * gates * size * size);
}

void bench_rnn(void) {
    for (int integers = 0; integers < 2; integers++) {
        for (int size = 256; size <= 1024; size *= 4) {
            for (int batch = 1; batch <= 32; batch *= 32) {
                race_network(INLAY_LSTM, integers, size, batch);
                race_network(integers ? INLAY_GRU_RESET_FIRST : INLAY_GRU, integers, size, batch);
            }
        }
    }
    floor_of_mean(1.1);
    floor_of_worst(0.7);
}
