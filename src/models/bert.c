// BERT, with RoBERTa and XLM-RoBERTa, and Nomic BERT: encoders whose norms follow their residuals.
#include "base/sizes.h"
#include "models/architectures.h"
#include "models/net/embedder.h"

static Value add_token_types(Block b, Value x) {
    // GGUF may store one row as a vector.
    int64_t rows = stored_rows(b, "token_types");
    if (transcribes(b))
        blueprint_put_number(b.net->transcript->blueprint, "tokenizer.ggml.token_type_count", FIELD_U32, (double)rows);
    if (rows == 1 || rows == b.net->width)
        return add(b, x, constant(b, bind_vector(b, "token_types", ".weight", b.net->width)));
    const Weight *table = bind_matrix(b, "token_types", rows, b.net->width);
    return add(b, x, emit(b, (Node){.op = OP_LOOKUP, .lookup = {.table = table, .by_type = true}}));
}

// RoBERTa's positions begin after its padding token's id. GGUF's table has already lost the rows before that.
static Value add_positions(Block b, Value x) {
    Model *model = b.net->model;
    int skipped = text_is(text_setting(b, "model_type", "bert"), "bert") ? 0 : size_setting(b, "pad_token_id", 1) + 1;
    const Weight *table = bind_matrix(b, "position_embd", model->trained_context, b.net->width);
    model->trained_context -= skipped;
    model->context = (int)smaller(model->context, model->trained_context);
    table = note_weight(b, "position_embd", ".weight", weight_rows(b, table, skipped, model->trained_context));
    forget_setting(b, "model_type");
    return add(b, x, emit(b, (Node){.op = OP_LOOKUP, .lookup = {.table = table, .by_position = true}}));
}

static Value encode(Net *net, Value x, Bias bias, RopeKind positions, Value (*ffn)(Block, Activation, Value),
                    Activation activation) {
    x = layer_norm(biased(net->top), "token_embd_norm", x);
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        b.bias = bias;
        b.rope = positions;
        Projections p = queries_keys_values(b, x);
        Value queries = rope(b, p.queries), keys = rope(b, p.keys);
        x = add(b, x, linear(b, "attn_output", attend_span(b, queries, keys, p.values)));
        x = layer_norm(biased(b), "attn_output_norm", x);
        x = layer_norm(biased(b), "layer_output_norm", add(b, x, ffn(b, activation, x)));
    }
    return embedder_output(net, x, false);
}

static void refuse_flag(Block b, const char *key) {
    if (flag_setting(b, key, false))
        refuse(b, "\"%s\" is not supported for this architecture", key);
}

static Value bert(Net *net) {
    Block b = net->top;
    refuse_flag(b, "is_decoder");
    Text positions = text_setting(b, "position_embedding_type", "absolute");
    if (!text_is(positions, "absolute"))
        refuse(b, "the position embedding type \"%.*s\" is not supported", TEXT_ARGUMENTS(positions));
    Value x = add_positions(b, add_token_types(b, embed(net, "token_embd")));
    return encode(net, x, BIAS_ALWAYS, ROPE_NONE, plain_ffn, ACTIVATION_GELU);
}

static Value nomic_bert(Net *net) {
    Block b = net->top;
    refuse_flag(b, "causal");
    refuse_flag(b, "prenorm");
    refuse_flag(b, "parallel_block");
    refuse_flag(b, "use_rms_norm");
    refuse_flag(b, "rotary_emb_interleaved");
    if (size_setting(b, "moe_every_n_layers", 0) || has_setting(b, "rotary_emb_scale_base") ||
        !text_is(text_setting(b, "activation_function", "swiglu"), "swiglu"))
        refuse(b, "Nomic BERT is supported with SwiGLU, and without experts or \"rotary_emb_scale_base\"");
    Value x = add_token_types(b, embed(net, "token_embd"));
    return encode(net, x, BIAS_IF_STORED, ROPE_SHARED, gated_ffn, ACTIVATION_SILU);
}

static const TensorName bert_tensors[] = {
    {"token_embd", "embeddings.word_embeddings", UNCHANGED},
    {"token_types", "embeddings.token_type_embeddings", UNCHANGED},
    {"position_embd", "embeddings.position_embeddings", UNCHANGED},
    {"token_embd_norm", "embeddings.LayerNorm", UNCHANGED},
    {"blk.#.attn_q", "encoder.layer.#.attention.self.query", UNCHANGED},
    {"blk.#.attn_k", "encoder.layer.#.attention.self.key", UNCHANGED},
    {"blk.#.attn_v", "encoder.layer.#.attention.self.value", UNCHANGED},
    {"blk.#.attn_output", "encoder.layer.#.attention.output.dense", UNCHANGED},
    {"blk.#.attn_output_norm", "encoder.layer.#.attention.output.LayerNorm", UNCHANGED},
    {"blk.#.ffn_up", "encoder.layer.#.intermediate.dense", UNCHANGED},
    {"blk.#.ffn_down", "encoder.layer.#.output.dense", UNCHANGED},
    {"blk.#.layer_output_norm", "encoder.layer.#.output.LayerNorm", UNCHANGED},
    {"cls", "classifier.dense", UNCHANGED},
    {"cls", "pooler.dense", UNCHANGED},
    {"cls.output", "classifier.out_proj", UNCHANGED},
    {"cls.output", "classifier", UNCHANGED},
    {0},
};

static const KeyName bert_keys[] = {{"attention.layer_norm_epsilon", "layer_norm_eps"}, {0}};

const Architecture bert_architecture = {
    .name = "bert",
    .model_types = STRINGS("bert", "roberta", "xlm-roberta"),
    .record = bert,
    .naming = {bert_tensors, bert_keys},
    .defaults = JSON({"max_position_embeddings" : 512, "layer_norm_eps" : 1e-12}),
    .unused = STRINGS("*pooler.dense.*", "*embeddings.position_ids", "cls.predictions.*", "cls.seq_relationship.*",
                      "lm_head.*"),
};

static const TensorName nomic_tensors[] = {
    {"token_embd", "embeddings.word_embeddings", UNCHANGED},
    {"token_types", "embeddings.token_type_embeddings", UNCHANGED},
    {"token_embd_norm", "emb_ln", UNCHANGED},
    {"blk.#.attn_qkv", "encoder.layers.#.attn.Wqkv", UNCHANGED},
    {"blk.#.attn_output", "encoder.layers.#.attn.out_proj", UNCHANGED},
    {"blk.#.attn_output_norm", "encoder.layers.#.norm1", UNCHANGED},
    {"blk.#.ffn_up", "encoder.layers.#.mlp.fc11", UNCHANGED},
    {"blk.#.ffn_gate", "encoder.layers.#.mlp.fc12", UNCHANGED},
    {"blk.#.ffn_down", "encoder.layers.#.mlp.fc2", UNCHANGED},
    {"blk.#.layer_output_norm", "encoder.layers.#.norm2", UNCHANGED},
    {0},
};

// "n_positions" is not the context: it counts on a RoPE scaling that changes with each text's length.
static const KeyName nomic_keys[] = {
    {"block_count", "n_layer"},
    {"context_length", "max_trained_positions"},
    {"embedding_length", "n_embd"},
    {"feed_forward_length", "n_inner"},
    {"attention.head_count", "n_head"},
    {"attention.layer_norm_epsilon", "layer_norm_eps"},
    {"rope.freq_base", "rotary_emb_base"},
    {"rope.partial_rotary_factor", "rotary_emb_fraction"},
    {0},
};

const Architecture nomic_bert_architecture = {
    .name = "nomic-bert",
    .model_types = STRINGS("nomic_bert"),
    .record = nomic_bert,
    .naming = {nomic_tensors, nomic_keys},
    .defaults = JSON({"max_position_embeddings" : 2048, "layer_norm_eps" : 1e-12, "rope_theta" : 1000}),
    .unused = STRINGS("pooler.dense.*"),
};
