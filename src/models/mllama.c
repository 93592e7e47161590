// Llama 3.2 Vision: Llama, with gated layers in between that attend to the latest image.
#include <math.h>

#include "models/architectures.h"
#include "models/vision/mllama.h"
#include "models/vision/tower.h"

// The embeddings have these rows past the vocabulary. The first is the image token's.
enum { EXTRA_TOKENS = 8 };

// Ollama's converter interleaves these rows as if RoPE turned them, but leaves the gain as it was.
Value mllama_cross_heads(Block b, const char *name, const char *norm, Value x, int count) {
    Value normed = head_norm(b, NULL, heads(b, name, x, count));
    const Weight *stored = bind_vector(b, norm, ".weight", b.head_size);
    size_t size = b.head_size;
    float *gains = net_allocate(b.net, (count + 1) * size, sizeof *gains);
    if (!gains)
        return NO_VALUE;
    weight_row_to_floats(stored, 0, gains + count * size);
    char matrix[MAX_NAME];
    names_spell(matrix, "", name, NO_LAYER, ".weight");
    if (noted(b, matrix))
        noted(b, matrix)->parts->interleaved = b.head_size;
    bool interleaves = is_gguf(b);
    for (size_t i = 0; i < count * size; i++)
        gains[i] = gains[count * size + (interleaves ? i % size / 2 + i % size % 2 * (size / 2) : i % size)];
    return multiply(b, normed, constant(b, float_matrix(b, stored->name, gains, 1, count * b.head_size)));
}

// The gate in every column, or zeros for a token that sees no image, which so skips the layer.
static Value gate_with_image(Block b, const char *name) {
    int width = b.net->width;
    float gate = tanhf(stored_scalar(b, name, "")), *rows = net_allocate(b.net, 2 * (size_t)width, sizeof *rows);
    if (!rows)
        return NO_VALUE;
    for (int i = 0; i < width; i++)
        rows[width + i] = gate;
    const Weight *table = float_matrix(b, name, rows, 2, width);
    return emit(b, (Node){.op = OP_LOOKUP, .lookup = {.table = table, .by_image = true}});
}

static Value cross_layer(Block b, Value x) {
    Value h = rms_norm(b, "attn_norm", x);
    Value q = mllama_cross_heads(b, "cross_attn_q_proj", "cross_attn_q_norm", h, b.head_count);
    Value image = emit(b, (Node){.op = OP_STORE, .store = {.head_count = b.kv_head_count, .image_size = b.head_size}});
    Value attended =
        emit(b, (Node){.op = OP_ATTEND, .inputs = {q, image}, .attend = {b.head_count, .scale = b.score_scale}});
    h = linear(b, "cross_attn_o_proj", attended);
    x = add(b, x, multiply(b, h, gate_with_image(b, "cross_attn_attn_gate")));
    h = gated_ffn(b, ACTIVATION_SILU, rms_norm(b, "ffn_norm", x));
    return add(b, x, multiply(b, h, gate_with_image(b, "cross_attn_mlp_gate")));
}

static Value mllama(Net *net) {
    Block top = net->top;
    int vocabulary = count_setting(top, "vocab_size", REQUIRED);
    const Weight *table = bind_matrix(top, "token_embd", (int64_t)vocabulary + EXTRA_TOKENS, net->width);
    net->embeddings = weight_rows(top, table, 0, vocabulary);
    Value x = emit(top, (Node){.op = OP_LOOKUP, .lookup = {.table = table}});
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        x = lists_layer(b, "attention.cross_attention_layers") ? cross_layer(b, x) : llama_layer(b, x);
    }
    return normed_logits(net, x);
}

static const TensorName tensors[] = {
    INTERLEAVED_QUERIES_AND_KEYS,
    {"blk.#.cross_attn_q_proj", "layers.#.cross_attn.q_proj", UNCHANGED},
    {"blk.#.cross_attn_k_proj", "layers.#.cross_attn.k_proj", UNCHANGED},
    {"blk.#.cross_attn_v_proj", "layers.#.cross_attn.v_proj", UNCHANGED},
    {"blk.#.cross_attn_o_proj", "layers.#.cross_attn.o_proj", UNCHANGED},
    {"blk.#.cross_attn_q_norm", "layers.#.cross_attn.q_norm", UNCHANGED},
    {"blk.#.cross_attn_k_norm", "layers.#.cross_attn.k_norm", UNCHANGED},
    {"blk.#.cross_attn_attn_gate", "layers.#.cross_attn_attn_gate", UNCHANGED},
    {"blk.#.cross_attn_mlp_gate", "layers.#.cross_attn_mlp_gate", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"attention.cross_attention_layers", "cross_attention_layers"},
    {0},
};

const Architecture mllama_architecture = {
    .name = "mllama",
    .model_types = STRINGS("mllama"),
    .record = mllama,
    .naming = {tensors, keys},
    .defaults = JSON({
        "max_position_embeddings" : 131072,
        "rms_norm_eps" : 1e-5,
        "rope_theta" : 500000,
        "tie_word_embeddings" : false
    }),
    .vision = &mllama_vision,
};
