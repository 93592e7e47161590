// Gemma 3's image encoder: SigLIP on one square, whose patches are then averaged in blocks.
#include <math.h>

#include "models/vision/tower.h"

typedef struct {
    int patches, tokens; // Along a side.
} Grid;

static Value tower(Net *net, ImageEncoder *encoder) {
    Block top = biased(net->top);
    int patches = read_image_side(top, encoder);
    // GGUF files give the side of a block, and only where it is not 4.
    int tokens = has_setting(top, "tokens") ? (int)sqrt(count_setting(top, "tokens", REQUIRED))
                                            : patches / count_setting(top, "projector.scale_factor", 4);
    if (tokens < 1 || patches % tokens || tokens * tokens > MAX_STEP_TOKENS)
        refuse(top, "%d patches a side cannot be averaged into %d tokens a side", patches, tokens);
    Grid *grid = net_allocate(net, 1, sizeof *grid);
    if (!(encoder->details = grid))
        return NO_VALUE;
    *grid = (Grid){patches, tokens};
    state_size(top, "projector.scale_factor", patches / tokens);

    const char *name = stored_name(top, STRINGS("v.patch_embd", "v.patch_embedding"));
    const Weight *kernel = bind_reshaped(top, name, ".weight", net->width, patch_width(encoder));
    const Weight *bias = bind_bias(top, name, net->width);
    Value x = matmul(top, kernel, bias, tower_input(net, encoder, patch_width(encoder)));
    net->model->trained_context = patches * patches;
    x = add(top, x, embed_positions(net, stored_name(top, STRINGS("v.position_embd", "v.position_embedding"))));
    for (int i = 0; i < net->layer_count; i++) {
        Block b = biased(block(net, i));
        x = add(b, x, tower_attention(b, NULL, x));
        x = add(b, x, tower_ffn(b, ACTIVATION_GELU_TANH, x));
    }
    return layer_norm(top, stored_name(top, STRINGS("v.post_ln", "v.post_layernorm")), x);
}

static Value projector(Net *net, Net *text, ImageEncoder *encoder) {
    Block b = net->top;
    const char *norm = stored_name(b, STRINGS("mm.soft_emb_norm", "mm.mm_soft_emb_norm"));
    Value x = projector_input(net, encoder, net->width);
    Value gain = constant(b, bind_vector(b, norm, ".weight", net->width));
    Norm rms = {.span = net->width, .epsilon = (float)positive_setting(b, "attention.layer_norm_epsilon", REQUIRED)};
    x = emit(b, (Node){.op = OP_NORM, .inputs = {x, gain}, .norm = rms});
    // llama.cpp's converter leaves this matrix as transformers has it, [inputs][outputs], and so does Ollama's.
    NamedTensor found =
        find_member(b, stored_name(b, STRINGS("mm.input_projection", "mm.mm_input_projection")), 0, ".weight");
    Weight *weight = net_failed(net) ? NULL : bind_matrices(b, &found, 1, net->width, text->width);
    note_weight(b, "mm.input_projection", ".weight", weight);
    if (weight) {
        weight->rows = text->width;
        weight->columns = net->width;
        weight->transposed = true;
    }
    return matmul(b, weight, NULL, x);
}

static bool plan(const ImageEncoder *encoder, Extent size, ImagePlan *plan, Error *error) {
    (void)size, (void)error;
    const Grid *grid = encoder->details;
    *plan = (ImagePlan){.size = {encoder->image_side, encoder->image_side},
                        .tower_rows = grid->patches * grid->patches,
                        .projected_rows = grid->tokens * grid->tokens,
                        .token_count = grid->tokens * grid->tokens};
    return true;
}

static void write_row(const ImageEncoder *encoder, const TowerRow *row) {
    const Grid *grid = encoder->details;
    write_patch(encoder, row, row->index % grid->patches, row->index / grid->patches, row->values);
}

static void gather(const ImageEncoder *encoder, const float *tower_rows, int index, float *out) {
    const Grid *grid = encoder->details;
    int side = grid->patches / grid->tokens, left = index % grid->tokens * side, top = index / grid->tokens * side;
    memset(out, 0, encoder->width * sizeof *out);
    for (int y = top; y < top + side; y++)
        for (int x = left; x < left + side; x++)
            for (int i = 0; i < encoder->width; i++)
                out[i] += tower_rows[((size_t)y * grid->patches + x) * encoder->width + i] / (float)(side * side);
}

static const TensorName tensors[] = {
    {"v.patch_embd", "embeddings.patch_embedding", UNCHANGED},
    {"v.position_embd", "embeddings.position_embedding", UNCHANGED},
    {"v.blk.#.ln1", "encoder.layers.#.layer_norm1", UNCHANGED},
    {"v.blk.#.attn_q", "encoder.layers.#.self_attn.q_proj", UNCHANGED},
    {"v.blk.#.attn_k", "encoder.layers.#.self_attn.k_proj", UNCHANGED},
    {"v.blk.#.attn_v", "encoder.layers.#.self_attn.v_proj", UNCHANGED},
    {"v.blk.#.attn_out", "encoder.layers.#.self_attn.out_proj", UNCHANGED},
    {"v.blk.#.ln2", "encoder.layers.#.layer_norm2", UNCHANGED},
    {"v.blk.#.ffn_up", "encoder.layers.#.mlp.fc1", UNCHANGED},
    {"v.blk.#.ffn_down", "encoder.layers.#.mlp.fc2", UNCHANGED},
    {"v.post_ln", "post_layernorm", UNCHANGED},
    {"mm.soft_emb_norm", "multi_modal_projector.mm_soft_emb_norm", PLUS_ONE},
    {"mm.input_projection", "multi_modal_projector.mm_input_projection_weight", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"attention.layer_norm_epsilon", "layer_norm_eps"},
    {"tokens", "model.mm_tokens_per_image"},
    {"image_token", "model.image_token_index"},
    {"image_token", "model.image_token_id"},
    {0},
};

const Vision gemma3_vision = {
    .entry = IMAGE_AS_MUTUAL_TOKENS,
    .marker = "<start_of_image>",
    .before = "\n\n",
    .after = "<end_of_image>\n\n",
    .keeps_marker = true,
    .projector_type = "gemma3",
    .tensors = STRINGS("*vision_tower.*", "*multi_modal_projector.*", "v.*", "mm.*"),
    .naming = &(Naming){tensors, keys,
                        .roots = STRINGS("", "model.", "vision_tower.", "vision_tower.vision_model.",
                                         "model.vision_tower.", "model.vision_tower.vision_model.")},
    .defaults = JSON({
        "layer_norm_eps" : 1e-6,
        "image_size" : 224,
        "patch_size" : 16,
        "tokens" : 256,
        "image_token" : 262144,
        "resample" : 2,
        "image_mean" : 0.5,
        "image_std" : 0.5
    }),
    .tower = tower,
    .projector = projector,
    .plan = plan,
    .write_row = write_row,
    .gather = gather,
};
