#include "models/net/rwkv.h"

#include <stdio.h>

Value rwkv_norm(Block b, const char *name, Value x) {
    return layer_norm(flag_setting(b, "norm_bias", true) ? biased(b) : b, name, x);
}

Value rwkv_embed(Net *net) {
    return rwkv_norm(net->top, "token_embd_norm", embed(net, "token_embd"));
}

Value rwkv_logits(Net *net, Value x) {
    return logits(net, rwkv_norm(net->top, "output_norm", wanted(net, x)));
}

Value previous_token(Block b, Value x) {
    int width = width_of(b, x);
    float *values = net_allocate(b.net, 2 * (size_t)width, sizeof *values);
    if (!values)
        return NO_VALUE;
    for (int i = 0; i < width; i++)
        values[2 * i] = 1;
    const Weight *taps = float_matrix(b, "token_shift", values, width, 2);
    return emit(b, (Node){.op = OP_CONVOLVE, .inputs = {x}, .convolve = {.taps = taps}});
}

const Weight *channel_vector(Block b, const char *name, const char *suffix) {
    return bind_flattened(b, name, suffix, b.net->width);
}

Value time_mix_share(Block b, const char *letters, char letter) {
    int width = b.net->width, count = (int)strlen(letters), index = (int)(strchr(letters, letter) - letters);
    if (has_weight(b, "time_mix_lerp_fused")) {
        const Weight *all = bind_flattened(b, "time_mix_lerp_fused", ".weight", (int64_t)count * width);
        reshape_noted(b, "time_mix_lerp_fused.weight", count, 1, 1, width);
        return slice(b, constant(b, all), index * width, width);
    }
    char name[MAX_NAME];
    snprintf(name, sizeof name, "time_mix_lerp_%c", letter);
    const Weight *share = channel_vector(b, name, ".weight");
    note_member(b, "time_mix_lerp_fused", ".weight", index, count, share);
    reshape_noted(b, "time_mix_lerp_fused.weight", count, 1, 1, width);
    snprintf(name, sizeof name, "time_mix_lerp_%c.weight", letter);
    forget_weight(b, name);
    return constant(b, share);
}

Value low_rank(Block b, const char *first, Activation activation, const char *second, const char *bias, Value x) {
    Value narrow = activate(b, activation, project(b, first, x, stored_rows(b, first)));
    const Weight *widening = bind_matrix(b, second, b.net->width, width_of(b, narrow));
    return matmul(b, widening, bias ? channel_vector(b, bias, ".weight") : NULL, narrow);
}

// Flash Linear Attention's configs derive it from the head size, and the original ones from a divisor.
static double group_norm_epsilon(Block b, int head_size) {
    if (has_setting(b, "norm_eps"))
        return head_size * positive_setting(b, "norm_eps", REQUIRED);
    double divisor = positive_setting(b, "head_size_divisor", 8);
    return 1e-5 * divisor * divisor;
}

LinearAttend rwkv_heads(Block b) {
    int size = count_setting(b, "wkv.head_size", REQUIRED), count = b.net->width / size;
    if (b.net->width % size)
        refuse(b, "heads of %d do not divide the width of %d", size, b.net->width);
    state_size(b, "attention.head_count", 0);
    LinearAttend attend = {
        .head_count = count, .key_head_count = count, .epsilon = (float)group_norm_epsilon(b, size), .centred = true};
    attend.vectors[LINEAR_GAIN] = channel_vector(b, "time_mix_ln", ".weight");
    attend.vectors[LINEAR_BIAS] = channel_vector(b, "time_mix_ln", ".bias");
    return attend;
}

Value channel_mix(Block b, Value x, Value previous) {
    Value mixed = blend(b, x, previous, constant(b, channel_vector(b, "channel_mix_lerp_k", ".weight")));
    Value hidden = project(b, "channel_mix_key", mixed, b.ffn_width ? b.ffn_width : stored_rows(b, "channel_mix_key"));
    state_size(b, "feed_forward_length", width_of(b, hidden));
    return linear(b, "channel_mix_value", activate(b, configured_activation(b, ACTIVATION_RELU_SQUARED), hidden));
}
