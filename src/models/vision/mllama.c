// Llama 3.2 Vision's image encoder. It always computes the most tiles, each a class row and its patches, padded to a
// multiple of 8 rows. Here the rows of the used tiles come first, then those of the unused ones, and then all padding,
// since only the first kind sees the other two.
#include <math.h>

#include "models/vision/mllama.h"
#include "models/vision/tower.h"

enum { MAX_TILES = 16 };

// A row of the input is these, each as wide as the tower, and then the patch.
enum { PART_EMBEDDING, PART_KEPT, PART_LATE_EMBEDDING, INPUT_PARTS };

typedef struct {
    const Weight *rows;
    float gate;
} Table;

typedef struct {
    int patches; // Along a side.
    int most_tiles, tile_rows, padding_rows;
    const Weight *class_row;
    Table before_tiles, after_tiles; // [arrangement][tile]
    Table positions, tile_positions; // [row], and [arrangement][tile][row]
} Details;

// Ollama's converter applies the tanh.
static float gate(Block b, const char *name) {
    float stored = stored_scalar(b, name, "");
    float value = is_gguf(b) ? stored : tanhf(stored);
    note_floats(b, name, &value, 1);
    return value;
}

static Table bind_table(Block b, const char *name, int64_t rows, float factor) {
    return (Table){bind_reshaped(b, name, ".weight", rows, b.net->width), factor};
}

static void read_details(Block b, ImageEncoder *encoder, Details *details) {
    details->patches = read_image_side(b, encoder);
    details->tile_rows = 1 + details->patches * details->patches;
    details->padding_rows = (int)round_up(details->tile_rows, 8) - details->tile_rows;
    int tiles = details->most_tiles = count_setting(b, "max_num_tiles", 4), arrangements = 1;
    if (tiles > MAX_TILES || count_setting(b, "max_image_tiles", tiles) != tiles)
        refuse(b, "\"max_num_tiles\" must be at most %d, and equal the processor's \"max_image_tiles\"", MAX_TILES);
    if (net_failed(b.net))
        return;
    for (int down = 1; down <= tiles; down++)
        arrangements += tiles / down;
    int64_t slots = (int64_t)arrangements * tiles;
    float share = gate(b, "v.tile_position_embd.gate");
    float rest = is_gguf(b) ? gate(b, "v.position_embd.gate") : 1 - share;
    note_floats(b, "v.position_embd.gate", &rest, 1);
    details->class_row = bind_vector(b, "v.class_embd", "", b.net->width);
    details->before_tiles = bind_table(b, "v.pre_tile_position_embd", slots, gate(b, "v.pre_tile_position_embd.gate"));
    details->after_tiles = bind_table(b, "v.post_tile_position_embd", slots, gate(b, "v.post_tile_position_embd.gate"));
    details->positions = bind_table(b, "v.position_embd", details->tile_rows, rest);
    details->tile_positions = bind_table(b, "v.tile_position_embd", slots * details->tile_rows, share);
}

static Value layer(Block b, Value x, float attention_gate, float ffn_gate) {
    x = add(b, x, scale(b, tower_attention(b, NULL, x), attention_gate));
    return add(b, x, scale(b, tower_ffn(b, ACTIVATION_GELU, x), ffn_gate));
}

// These two norms keep PyTorch's default, whatever "norm_eps" says.
static Value outer_norm(Block b, const char *name, Value x) {
    Value gain = constant(b, bind_vector(b, name, ".weight", b.net->width));
    Value bias = constant(b, bind_vector(b, name, ".bias", b.net->width));
    return emit(b, (Node){.op = OP_NORM, .inputs = {x, gain, bias}, .norm = {b.net->width, 1e-5f, .centred = true}});
}

static Value joined(Block b, Value first, Value second, int slots) {
    return first ? emit(b, (Node){.op = OP_JOIN, .inputs = {first, second}, .slots = slots}) : second;
}

// The layers are taken in their own order.
static void check_ascending(Block b, const char *key) {
    Setting list = settings_find(&b.net->settings, key);
    for (size_t i = 1; i < list.count; i++)
        if (setting_element(&list, i).number <= setting_element(&list, i - 1).number)
            refuse(b, "\"%s\" must be in ascending order", list.name);
}

static Value tower(Net *net, ImageEncoder *encoder) {
    Block top = net->top;
    Details *details = net_allocate(net, 1, sizeof *details);
    if ((encoder->details = details))
        read_details(top, encoder, details);
    int width = net->width, pixels = patch_width(encoder);
    Value input = tower_input(net, encoder, INPUT_PARTS * width + pixels), taken = NO_VALUE;
    const Weight *kernel = bind_reshaped(top, "v.patch_embd", ".weight", width, pixels);
    Value x = matmul(top, kernel, NULL, slice(top, input, INPUT_PARTS * width, pixels));
    x = outer_norm(top, "v.pre_ln", add(top, x, slice(top, input, PART_EMBEDDING * width, width)));
    x = multiply(top, x, slice(top, input, PART_KEPT * width, width));
    check_ascending(top, "intermediate_layers_indices");
    for (int i = 0; i < net->layer_count; i++) {
        Block b = block(net, i);
        if (lists_layer(b, "intermediate_layers_indices"))
            taken = joined(b, taken, x, width); // Column by column.
        x = layer(b, x, 1, 1);
    }
    x = outer_norm(top, "v.post_ln", x);
    x = add(top, x, slice(top, input, PART_LATE_EMBEDDING * width, width));
    for (int i = 0, count = size_setting(top, "global.block_count", REQUIRED); i < count && !net_failed(net); i++) {
        Block b = block(net, 0);
        b.layer = i;
        b.layer_scope = "v.global.blk.#.";
        float attention_gate = gate(b, "attn_gate");
        x = layer(b, x, attention_gate, gate(b, "ffn_gate"));
    }
    return taken ? joined(top, x, taken, 1) : x;
}

// The keys and values of every cross-attention layer, so that they are computed once.
static Value projector(Net *net, Net *text, ImageEncoder *encoder) {
    encoder->placeholder = encoder->decoder->vocabulary_size;
    Value input = projector_input(net, encoder, encoder->tower_output_width), all = NO_VALUE;
    Value x = project(biased(net->top), "mm.0", input, text->width);
    for (int i = 0; i < text->layer_count; i++) {
        Block b = block(text, i);
        if (!lists_layer(b, "attention.cross_attention_layers"))
            continue;
        Value keys = mllama_cross_heads(b, "cross_attn_k_proj", "cross_attn_k_norm", x, b.kv_head_count);
        all = joined(b, all, joined(b, keys, heads(b, "cross_attn_v_proj", x, b.kv_head_count), 1), 1);
    }
    return all;
}

static bool plan(const ImageEncoder *encoder, Extent size, ImagePlan *plan, Error *error) {
    (void)error;
    const Details *details = encoder->details;
    Tiling tiling = fit_tiles(size, encoder->image_side, details->most_tiles);
    int used = tiling.tiles.width * tiling.tiles.height * details->tile_rows;
    int all = details->most_tiles * (details->tile_rows + details->padding_rows);
    *plan = (ImagePlan){tiling.size,           tiling.tiles,           tiling.arrangement, .tower_rows = all,
                        .padding = all - used, .projected_rows = used, .token_count = 1};
    return true;
}

static void add_gated(const TowerRow *row, Table table, int index, float *out) {
    add_table_row(row, table.rows, index, table.gate, out);
}

static void write_row(const ImageEncoder *encoder, const TowerRow *row) {
    const Details *details = encoder->details;
    const ImagePlan *plan = row->plan;
    size_t width = encoder->width;
    int past = row->index - details->most_tiles * details->tile_rows, within = row->index % details->tile_rows;
    int tile = past < 0 ? row->index / details->tile_rows : past / details->padding_rows;
    int slot = plan->arrangement * details->most_tiles + tile;
    add_gated(row, details->after_tiles, slot, row->values + PART_LATE_EMBEDDING * width);
    if (past >= 0)
        return;
    for (size_t i = 0; i < width; i++)
        row->values[PART_KEPT * width + i] = 1;
    float *embedding = row->values + PART_EMBEDDING * width;
    if (within == 0)
        add_table_row(row, details->class_row, 0, 1, embedding);
    else
        add_gated(row, details->before_tiles, slot, embedding);
    add_gated(row, details->positions, within, embedding);
    add_gated(row, details->tile_positions, slot * details->tile_rows + within, embedding);
    if (within == 0 || row->index >= plan->projected_rows)
        return;
    int side = encoder->patch_side, patch = within - 1;
    int left = tile % plan->grid.width * encoder->image_side + patch % details->patches * side;
    int top = tile / plan->grid.width * encoder->image_side + patch / details->patches * side;
    image_patch(row->image, &encoder->normalisation, left, top, side, row->values + INPUT_PARTS * width);
}

// clang-format off
#define LAYER_NAMES(gguf, hugging_face) \
    {gguf "attn_norm", hugging_face "input_layernorm", UNCHANGED}, \
    {gguf "attn_q", hugging_face "self_attn.q_proj", UNCHANGED}, \
    {gguf "attn_k", hugging_face "self_attn.k_proj", UNCHANGED}, \
    {gguf "attn_v", hugging_face "self_attn.v_proj", UNCHANGED}, \
    {gguf "attn_output", hugging_face "self_attn.o_proj", UNCHANGED}, \
    {gguf "ffn_norm", hugging_face "post_attention_layernorm", UNCHANGED}, \
    {gguf "ffn_up", hugging_face "mlp.fc1", UNCHANGED}, \
    {gguf "ffn_down", hugging_face "mlp.fc2", UNCHANGED}
// clang-format on

static const TensorName tensors[] = {
    {"v.patch_embd", "patch_embedding", UNCHANGED},
    {"v.class_embd", "class_embedding", UNCHANGED},
    {"v.pre_tile_position_embd", "pre_tile_positional_embedding.embedding", UNCHANGED},
    {"v.pre_tile_position_embd.gate", "pre_tile_positional_embedding.gate", UNCHANGED},
    {"v.post_tile_position_embd", "post_tile_positional_embedding.embedding", UNCHANGED},
    {"v.post_tile_position_embd.gate", "post_tile_positional_embedding.gate", UNCHANGED},
    {"v.position_embd", "gated_positional_embedding.embedding", UNCHANGED},
    {"v.tile_position_embd", "gated_positional_embedding.tile_embedding", UNCHANGED},
    {"v.tile_position_embd.gate", "gated_positional_embedding.gate", UNCHANGED},
    {"v.pre_ln", "layernorm_pre", UNCHANGED},
    {"v.post_ln", "layernorm_post", UNCHANGED},
    LAYER_NAMES("v.blk.#.", "transformer.layers.#."),
    LAYER_NAMES("v.global.blk.#.", "global_transformer.layers.#."),
    {"v.global.blk.#.attn_gate", "global_transformer.layers.#.gate_attn", UNCHANGED},
    {"v.global.blk.#.ffn_gate", "global_transformer.layers.#.gate_ffn", UNCHANGED},
    {"mm.0", "multi_modal_projector", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"global.block_count", "num_global_layers"},
    {"attention.head_count", "attention_heads"},
    {"attention.layer_norm_epsilon", "norm_eps"},
    {0},
};

const Vision mllama_vision = {
    .entry = IMAGE_AS_KEYS,
    .marker = "<|image|>",
    .before = "",
    .after = "",
    .tensors = STRINGS("*vision_model.*", "*multi_modal_projector.*", "v.*", "mm.*", "*.cross_attn[._][kv]_*"),
    .naming = &(Naming){tensors, keys, .roots = STRINGS("", "model.", "vision_model.", "model.vision_model.")},
    .defaults = JSON({
        "norm_eps" : 1e-5,
        "resample" : 2,
        "image_mean" : [ 0.48145466, 0.4578275, 0.40821073 ],
        "image_std" : [ 0.26862954, 0.26130258, 0.27577711 ]
    }),
    .tower = tower,
    .projector = projector,
    .plan = plan,
    .write_row = write_row,
};
