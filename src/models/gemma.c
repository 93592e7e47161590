// Gemma 2 and 3: a norm before and after each sub-layer, and layers with a window between those without. Gemma 2 caps
// attention's scores. Gemma 3 norms the heads instead, and its sliding layers have a RoPE of their own.
#include <math.h>

#include "models/architectures.h"
#include "models/vision/tower.h"

// GGUF does not hold the scalar. It is the head size in all but the 27B models, which their depth gives away.
static float score_scale(Block b, int layers_of_27b) {
    int implied = b.net->layer_count == layers_of_27b && b.head_count ? b.net->width / b.head_count : b.head_size;
    return (float)(1 / sqrt(positive_setting(b, "query_pre_attn_scalar", implied)));
}

static Value layer(Block b, Value x) {
    if (flag_setting(b, "use_bidirectional_attention", false))
        refuse(b, "\"use_bidirectional_attention\" is not supported");
    Block a = biased_if(b, "attention_bias");
    Value h = linear(a, "attn_output", self_attention(a, rms_norm(b, "attn_norm", x)));
    x = add(b, x, rms_norm(b, "post_attention_norm", h));
    h = gated_ffn(b, ACTIVATION_GELU_TANH, rms_norm(b, "ffn_norm", x));
    return add(b, x, rms_norm(b, "post_ffw_norm", h));
}

static Value gemma2(Net *net) {
    Value x = scale(net->top, embed(net, "token_embd"), sqrt(net->width));
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = layer_slides(b, 2) ? count_setting(b, "attention.sliding_window", 4096) : 0;
        b.score_scale = score_scale(b, 46);
        b.score_cap = (float)positive_setting(b, "attn_logit_softcapping", is_gguf(b) ? 50 : 0);
        x = layer(b, x);
    }
    return capped_logits(net, x, positive_setting(net->top, "final_logit_softcapping", is_gguf(net->top) ? 30 : 0));
}

// Ollama's converter has other keys for RoPE's bases. For the models with long contexts it leaves out both, the
// epsilon, and their RoPE scaling.
static Block with_ollamas_settings(Block b) {
    bool from_ollama = !has_setting(b, "attention.layer_norm_rms_epsilon") || has_setting(b, "rope.local.freq_base");
    b.assumed.rope_base = (float)(b.window ? positive_setting(b, "rope.local.freq_base", 1e4)
                                           : positive_setting(b, "rope.global.freq_base", 1e6));
    b.assumed.rope_factor = from_ollama && b.net->model->trained_context >= 131072 ? 8 : 1;
    return b;
}

static Value gemma3(Net *net) {
    net->top.assumed.epsilon = 1e-6f;
    Value x = or_image_rows(net, scale(net->top, embed(net, "token_embd"), sqrt(net->width)));
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.window = layer_slides(b, 6) ? size_setting(b, "attention.sliding_window", 0) : 0;
        b.rope = b.window ? ROPE_SLIDING : ROPE_FULL;
        b.score_scale = score_scale(b, 62);
        b.head_norms = true;
        x = layer(with_ollamas_settings(b), x);
    }
    // Ollama's first files state a cap that the model was not trained with.
    bool capped = !has_setting(net->top, "rope.global.freq_base");
    return capped_logits(net, x, capped ? optional_setting(net->top, "final_logit_softcapping") : 0);
}

static const TensorName tensors[] = {
    {"blk.#.attn_norm", "layers.#.input_layernorm", PLUS_ONE},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm", PLUS_ONE},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm", PLUS_ONE},
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm", PLUS_ONE},
    {"blk.#.ffn_norm", "layers.#.pre_feedforward_layernorm", PLUS_ONE},
    {"blk.#.post_ffw_norm", "layers.#.post_feedforward_layernorm", PLUS_ONE},
    {"output_norm", "norm", PLUS_ONE},
    {0},
};

static const KeyName keys[] = {{"hidden_act", "hidden_activation"}, {0}};

const Architecture gemma2_architecture = {
    .name = "gemma2",
    .model_types = STRINGS("gemma2"),
    .record = gemma2,
    .naming = {tensors, keys},
    .defaults = JSON({
        "max_position_embeddings" : 8192,
        "num_attention_heads" : 8,
        "num_key_value_heads" : 4,
        "head_dim" : 256,
        "query_pre_attn_scalar" : 256,
        "rms_norm_eps" : 1e-6,
        "attn_logit_softcapping" : 50,
        "final_logit_softcapping" : 30
    }),
};

const Architecture gemma3_architecture = {
    .name = "gemma3",
    .model_types = STRINGS("gemma3", "gemma3_text"),
    .record = gemma3,
    .naming = {tensors, keys},
    .defaults = JSON({
        "max_position_embeddings" : 131072,
        "num_attention_heads" : 8,
        "num_key_value_heads" : 4,
        "head_dim" : 256,
        "query_pre_attn_scalar" : 256,
        "rms_norm_eps" : 1e-6,
        "rope_theta" : 1e6,
        "sliding_window" : 4096
    }),
    .vision = &gemma3_vision,
};
