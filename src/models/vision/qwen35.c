// Qwen 3.5's image encoder. An image keeps its shape: a grid of learnt positions is stretched over it, and RoPE turns
// by both axes. Patches are ordered block by block, and each block becomes a token.
#include <math.h>

#include "models/vision/tower.h"

// In tokens, where the files do not say: the published least, and the most that llama.cpp takes.
enum { LEAST_TOKENS = 64, MOST_TOKENS = 4096, MAX_BLOCK_SIDE = 8, MAX_FRAMES = 8 };

typedef struct {
    int block_side; // In patches.
    int frames;     // The patches' kernel spans frames of a video, and an image stands for all of them.
    int least_area, most_area;
    const Weight *positions;
    int positions_side;
} Details;

static Rope axial_rope(Block b) {
    int pairs = b.head_size / 2, half = pairs / 2;
    if (!b.head_size || b.head_size % 4)
        refuse(b, "a head of %d cannot be rotated along two axes", b.head_size);
    double base = positive_setting(b, "rope.freq_base", 10000);
    float *frequencies = net_allocate(b.net, pairs, sizeof *frequencies);
    uint8_t *axes = net_allocate(b.net, pairs, sizeof *axes);
    for (int i = 0; frequencies && axes && i < pairs; i++) {
        frequencies[i] = (float)pow(base, -(double)(i % half) / half);
        axes[i] = i < half ? AXIS_DOWN : AXIS_ACROSS;
    }
    return (Rope){
        .head_size = b.head_size, .pair_count = pairs, .frequencies = frequencies, .magnitude = 1, .axes = axes};
}

static void read_details(Block b, const ImageEncoder *encoder, Details *details) {
    details->block_side = count_setting(b, "spatial_merge_size", 2);
    details->frames = is_gguf(b) ? 1 : count_setting(b, "temporal_patch_size", 2);
    int64_t rows = stored_rows(b, "v.position_embd");
    details->positions_side = (int)sqrt((double)rows);
    details->positions = bind_matrix(b, "v.position_embd", rows, b.net->width);
    if (details->block_side > MAX_BLOCK_SIDE || details->frames > MAX_FRAMES) {
        refuse(b, "a token may span at most %d patches a side and %d frames", MAX_BLOCK_SIDE, MAX_FRAMES);
        return;
    }
    int64_t side = (int64_t)details->block_side * encoder->patch_side;
    details->least_area = count_setting(b, "image_min_pixels", (int)(LEAST_TOKENS * side * side));
    details->most_area = count_setting(b, "image_max_pixels", (int)smaller(MOST_TOKENS * side * side, INT32_MAX));
    state_size(b, "spatial_merge_size", details->block_side);
    state_size(b, "image_size", (int64_t)details->positions_side * encoder->patch_side);
}

static void state_frames(Block b, const ImageEncoder *encoder, const Weight *kernel) {
    int side = encoder->patch_side, area = side * side;
    if (transcribes(b) && kernel->columns != 2 * CHANNELS * area)
        refuse(b, "GGUF cannot hold a \"temporal_patch_size\" other than 2");
    for (int frame = 0; frame < 2 && transcribes(b); frame++) {
        const char *name = frame ? "v.patch_embd.weight.1" : "v.patch_embd.weight";
        note_weight(b, name, "", kernel);
        reshape_noted(b, name, kernel->rows, CHANNELS, side, side);
        int *order = net_allocate(b.net, (size_t)CHANNELS * area, sizeof *order);
        PlannedTensor *entry = noted(b, name);
        if (!entry)
            return;
        for (int i = 0; i < CHANNELS * area; i++)
            order[i] = (i / area * 2 + frame) * area + i % area;
        entry->columns = CHANNELS * area;
        entry->column_order = order;
    }
}

// GGUF files hold the kernel's two frames apart.
static Value embed_patches(Block b, const ImageEncoder *encoder, Value pixels) {
    int width = b.net->width, inputs = width_of(b, pixels);
    const Weight *kernel = bind_reshaped(b, "v.patch_embd", ".weight", width, inputs);
    Value x = matmul(b, kernel, bind_bias(b, "v.patch_embd", width), pixels);
    state_frames(b, encoder, kernel);
    if (!is_gguf(b))
        return x;
    return add(b, x, matmul(b, bind_reshaped(b, "v.patch_embd", ".weight.1", width, inputs), NULL, pixels));
}

// A row of the input is the position's embedding and then the patch.
static Value tower(Net *net, ImageEncoder *encoder) {
    Block top = biased(net->top);
    Details *details = net_allocate(net, 1, sizeof *details);
    if ((encoder->details = details))
        read_details(top, encoder, details);
    Rope rotation = axial_rope(block(net, 0));
    if (!details || net_failed(net))
        return NO_VALUE;
    int pixels = details->frames * patch_width(encoder);
    Value input = tower_input(net, encoder, net->width + pixels);
    Value x = embed_patches(top, encoder, slice(top, input, net->width, pixels));
    x = add(top, x, slice(top, input, 0, net->width));
    for (int i = 0; i < net->layer_count; i++) {
        Block b = biased(block(net, i));
        x = add(b, x, tower_attention(b, &rotation, x));
        x = add(b, x, tower_ffn(b, ACTIVATION_GELU_TANH, x));
    }
    return layer_norm(top, "v.post_ln", x);
}

static Value projector(Net *net, Net *text, ImageEncoder *encoder) {
    const Details *details = encoder->details;
    Block b = biased(net->top);
    int width = net->width * details->block_side * details->block_side;
    Value x = project(b, "mm.0", projector_input(net, encoder, width), width);
    return project(b, "mm.2", activate(b, ACTIVATION_GELU, x), text->width);
}

static bool plan(const ImageEncoder *encoder, Extent size, ImagePlan *plan, Error *error) {
    const Details *details = encoder->details;
    int unit = details->block_side * encoder->patch_side;
    if (!fit_area(size, unit, details->least_area, details->most_area, &plan->size, error))
        return false;
    plan->grid = (Extent){plan->size.width / unit, plan->size.height / unit};
    plan->token_count = plan->projected_rows = plan->grid.width * plan->grid.height;
    plan->tower_rows = plan->token_count * details->block_side * details->block_side;
    return true;
}

// Bilinear, with the corners of the learnt grid on the image's corner patches.
static void add_position(const Details *details, const TowerRow *row, int x, int y) {
    int last = details->positions_side - 1;
    double across = (double)x * last / fmax(row->plan->grid.width * details->block_side - 1, 1);
    double down = (double)y * last / fmax(row->plan->grid.height * details->block_side - 1, 1);
    for (int j = (int)down; j <= (int)ceil(down); j++)
        for (int i = (int)across; i <= (int)ceil(across); i++)
            add_table_row(row, details->positions, j * details->positions_side + i,
                          (float)((1 - fabs(across - i)) * (1 - fabs(down - j))), row->values);
}

static void write_row(const ImageEncoder *encoder, const TowerRow *row) {
    const Details *details = encoder->details;
    int side = details->block_side, token = row->index / (side * side), within = row->index % (side * side);
    int x = token % row->plan->grid.width * side + within % side,
        y = token / row->plan->grid.width * side + within / side;
    *row->coordinates = (Coordinates){{[AXIS_DOWN] = y, [AXIS_ACROSS] = x}};
    add_position(details, row, x, y);
    // From [channel][pixel] to [channel][frame][pixel], in place and so from the end.
    float *pixels = row->values + encoder->width;
    size_t area = patch_width(encoder) / CHANNELS;
    write_patch(encoder, row, x, y, pixels);
    for (int plane = CHANNELS * details->frames - 1; plane > 0; plane--)
        memmove(pixels + plane * area, pixels + plane / details->frames * area, area * sizeof *pixels);
}

static const TensorName tensors[] = {
    {"v.patch_embd", "patch_embed.proj", UNCHANGED},
    {"v.position_embd", "pos_embed", UNCHANGED},
    {"v.blk.#.ln1", "blocks.#.norm1", UNCHANGED},
    {"v.blk.#.attn_qkv", "blocks.#.attn.qkv", UNCHANGED},
    {"v.blk.#.attn_out", "blocks.#.attn.proj", UNCHANGED},
    {"v.blk.#.ln2", "blocks.#.norm2", UNCHANGED},
    {"v.blk.#.ffn_up", "blocks.#.mlp.linear_fc1", UNCHANGED},
    {"v.blk.#.ffn_down", "blocks.#.mlp.linear_fc2", UNCHANGED},
    {"v.post_ln", "merger.norm", UNCHANGED},
    {"mm.0", "merger.linear_fc1", UNCHANGED},
    {"mm.2", "merger.linear_fc2", UNCHANGED},
    {0},
};

static const KeyName keys[] = {
    {"block_count", "depth"},
    {"attention.head_count", "num_heads"},
    {"image_min_pixels", "min_pixels"},
    {"image_min_pixels", "size.shortest_edge"},
    {"image_max_pixels", "max_pixels"},
    {"image_max_pixels", "size.longest_edge"},
    {"image_token", "model.image_token_id"},
    {0},
};

const Vision qwen35_vision = {
    .entry = IMAGE_AS_GRID_TOKENS,
    .marker = "<|image_pad|>",
    .before = "",
    .after = "",
    .projector_type = "qwen3vl_merger",
    .tensors = STRINGS("model.visual.*", "visual.*"),
    .naming = &(Naming){tensors, keys, .roots = STRINGS("", "model.visual.", "visual.")},
    .defaults = JSON({
        "layer_norm_epsilon" : 1e-6,
        "patch_size" : 16,
        "image_token" : 248056,
        "resample" : 3,
        "image_mean" : 0.5,
        "image_std" : 0.5
    }),
    .tower = tower,
    .projector = projector,
    .plan = plan,
    .write_row = write_row,
};
