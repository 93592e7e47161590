#include "models/net/recurrent.h"

Value convolve(Block b, const char *name, Value x, int length, Activation activation) {
    int width = width_of(b, x);
    NamedTensor found = find_member(b, name, 0, ".weight");
    bool stacked = found.tensor && found.tensor->rank == 3; // PyTorch keeps [width][1][length].
    Weight *taps = bind_matrices(b, &found, stacked ? width : 1, stacked ? 1 : width, length);
    if (taps)
        taps->rows = width;
    note_weight(b, name, ".weight", taps);
    return emit(b, (Node){OP_CONVOLVE, {x}, .convolve = {taps, bind_bias(b, name, width), activation}});
}

bool layer_recurs(Block b) {
    if (is_gguf(b))
        return b.kv_head_count == 0;
    Text type = text_setting(b, "layer_types", "mamba");
    if (text_is(type, "mamba") || text_is(type, "linear_attention") || text_is(type, "conv"))
        return true;
    if (!text_is(type, "attention") && !text_is(type, "full_attention"))
        refuse(b, "unknown layer type \"%.*s\"", TEXT_ARGUMENTS(type));
    return false;
}
