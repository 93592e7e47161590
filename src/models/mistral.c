// Mistral and Ministral: Llama with a window. Ministral 3 also sharpens attention far into a sequence.
#include <math.h>

#include "models/architectures.h"

// A factor for each position, which grows with every original context that lies before it. A product with ones repeats
// it for each column of the queries.
static Value query_factors(Block b) {
    double growth = optional_setting(b, "attention.temperature_scale");
    if (growth == 0)
        growth = optional_setting(b, "rope.scaling_beta"); // Ollama's key.
    if (growth == 0)
        return NO_VALUE;
    int original = count_setting(b, "rope.scaling.original_context_length", REQUIRED), context = b.net->model->context;
    if (context <= original)
        return NO_VALUE;
    int64_t width = (int64_t)b.head_count * b.head_size;
    if (context > MAX_WIDTH || width > MAX_WIDTH)
        refuse(b, "with an attention temperature, the context and the queries' width are limited to %d", MAX_WIDTH);
    float *factors = net_allocate(b.net, context, sizeof *factors), *ones = net_allocate(b.net, width, sizeof *ones);
    if (!factors || !ones)
        return NO_VALUE;
    for (int position = 0; position < context; position++)
        factors[position] = (float)(1 + growth * log1p(floor((double)position / original)));
    for (int i = 0; i < width; i++)
        ones[i] = 1;
    const Weight *table = float_matrix(b, "temperature", factors, context, 1);
    const Weight *repeater = float_matrix(b, "temperature", ones, (int)width, 1);
    return matmul(b, repeater, NULL, emit(b, (Node){.op = OP_LOOKUP, .lookup = {table, .by_position = true}}));
}

static Value mistral(Net *net) {
    Value x = embed(net, "token_embd"), factors = query_factors(block(net, 0));
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = layer_slides(b, 0) ? size_setting(b, "attention.sliding_window", 0) : 0;
        b.yarn_weight = (float)optional_setting(b, "rope.scaling.yarn_log_multiplier");
        if (transcribes(b) && has_setting(b, "rope.scaling.mscale") && has_setting(b, "rope.scaling.mscale_all_dim"))
            state_real(b, "rope.scaling.yarn_log_multiplier", positive_setting(b, "rope.scaling.mscale_all_dim", 1));
        b.query_factors = factors;
        x = llama_layer(b, x);
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {INTERLEAVED_QUERIES_AND_KEYS, {0}};

static const KeyName keys[] = {
    {"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"},
    {"attention.temperature_scale", "rope_scaling.llama_4_scaling_beta"},
    {0},
};

// In GGUF these are plain Llamas.
const Architecture mistral_architecture = {
    .name = "llama",
    .model_types = STRINGS("mistral", "ministral"),
    .record = mistral,
    .naming.tensors = tensors,
    .defaults = JSON({
        "max_position_embeddings" : 131072,
        "num_key_value_heads" : 8,
        "rms_norm_eps" : 1e-6,
        "sliding_window" : 4096,
        "tie_word_embeddings" : false
    }),
    .unused = STRINGS("*.rotary_emb.inv_freq"),
};

const Architecture mistral3_architecture = {
    .name = "mistral3",
    .model_types = STRINGS("mistral3", "ministral3"),
    .record = mistral,
    .naming = {tensors, keys},
    .defaults = JSON({"num_key_value_heads" : 8, "head_dim" : 128}),
    .unused = STRINGS("*vision_tower.*", "*multi_modal_projector.*", "v.*", "mm.*"),
};
