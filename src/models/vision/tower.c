#include "models/vision/tower.h"

enum { MAX_PATCHES_A_SIDE = 256 };

static Value float_rows(Net *net, int64_t width, int *kept) {
    *kept = (int)smaller(width, MAX_WIDTH + 1);
    return emit(net->top, (Node){.op = OP_INPUT, .input_width = *kept});
}

Value tower_input(Net *net, ImageEncoder *encoder, int64_t width) {
    return float_rows(net, width, &encoder->tower_input_width);
}

Value projector_input(Net *net, ImageEncoder *encoder, int64_t width) {
    return float_rows(net, width, &encoder->projector_input_width);
}

const char *stored_name(Block b, const char *const *names) {
    for (const char *const *name = names; *name; name++)
        if (has_weight(b, *name))
            return *name;
    return names[0];
}

const Weight *bind_reshaped(Block b, const char *name, const char *suffix, int64_t rows, int64_t columns) {
    NamedTensor found = find_member(b, name, 0, suffix);
    const Tensor *tensor = found.tensor;
    if (net_failed(b.net) || !tensor || !tensor->rank || tensor->count != (size_t)(rows * columns))
        return net_failed(b.net) ? NULL : bind_matrices(b, &found, 1, rows, columns);
    int64_t last = tensor->shape[tensor->rank - 1], before = tensor->rank > 1 ? tensor->shape[tensor->rank - 2] : 1;
    Weight *weight = bind_matrices(b, &found, (int)(rows * columns / last / before), before, last);
    if (weight && columns % weight->format->block_length)
        refuse(b, "the rows of %s are not whole %s blocks", weight->name, weight->format->name);
    if (!weight || net_failed(b.net))
        return NULL;
    weight->rows = (int)rows;
    weight->columns = (int)columns;
    char whole[MAX_NAME];
    names_spell(whole, "", name, NO_LAYER, suffix);
    note_weight(b, whole, "", weight);
    reshape_noted_as(b, whole, tensor->shape, tensor->rank);
    return weight;
}

int read_image_side(Block b, ImageEncoder *encoder) {
    int side = encoder->image_side = count_setting(b, "image_size", REQUIRED), count = side / encoder->patch_side;
    if (count < 1 || count > MAX_PATCHES_A_SIDE)
        refuse(b, "a side of %d pixels must hold 1 to %d patches of %d", side, MAX_PATCHES_A_SIDE, encoder->patch_side);
    if (count_setting(b, "size.width", side) != side || count_setting(b, "size.height", side) != side)
        refuse(b, "the processor's \"size\" is not the encoder's \"image_size\" of %d", side);
    return net_failed(b.net) ? 1 : count;
}

static Value rotated(Block b, const Rope *rotation, Value x) {
    return rotation ? emit(b, (Node){.op = OP_ROPE, .inputs = {x}, .rope = *rotation}) : x;
}

Value tower_attention(Block b, const Rope *rotation, Value x) {
    static const char *const names[] = {"attn_q", "attn_k", "attn_v"};
    int width = b.net->width;
    Value h = layer_norm(biased(b), stored_name(b, STRINGS("ln1", "attn_norm", "layer_norm1")), x), parts[3];
    Value fused = has_weight(b, "attn_qkv") ? project(b, "attn_qkv", h, 3 * (int64_t)width) : NO_VALUE;
    for (int i = 0; i < 3; i++)
        parts[i] = fused ? slice(b, fused, i * width, width) : linear(b, names[i], h);
    Value q = rotated(b, rotation, parts[0]);
    Value k = rotated(b, rotation, parts[1]);
    AttendSpan attention = {.head_count = b.head_count, .kv_head_count = b.head_count, .scale = b.score_scale};
    Value attended = emit(b, (Node){.op = OP_ATTEND_SPAN, .inputs = {q, k, parts[2]}, .attend_span = attention});
    return linear(b, stored_name(b, STRINGS("attn_out", "attn_output")), attended);
}

Value tower_ffn(Block b, Activation usual, Value x) {
    b = biased(b);
    const char *up = stored_name(b, STRINGS("ffn_up", "mlp.fc1"));
    const char *down = stored_name(b, STRINGS("ffn_down", "mlp.fc2"));
    // Older converters have the two names the wrong way round.
    bool swapped = stored_rows(b, up) != b.ffn_width && stored_rows(b, down) == b.ffn_width;
    Value h = layer_norm(b, stored_name(b, STRINGS("ln2", "ffn_norm", "layer_norm2")), x);
    h = project(b, swapped ? down : up, h, b.ffn_width);
    return linear(b, swapped ? up : down, activate(b, configured_activation(b, usual), h));
}

void write_patch(const ImageEncoder *encoder, const TowerRow *row, int x, int y, float *out) {
    int side = encoder->patch_side;
    image_patch(row->image, &encoder->normalisation, x * side, y * side, side, out);
}

void add_table_row(const TowerRow *row, const Weight *table, int index, float factor, float *out) {
    weight_row_to_floats(table, index, row->scratch);
    for (int i = 0; i < table->columns; i++)
        out[i] += factor * row->scratch[i];
}
