#include "models/net/mamba.h"

#include <math.h>

#include "base/sizes.h"

static int inner_width(Block b) {
    if (is_gguf(b) || has_setting(b, "ssm.inner_size"))
        return (int)smaller(count_setting(b, "ssm.inner_size", REQUIRED), MAX_WIDTH + 1);
    double width = has_setting(b, "ssm.head_size") ? (double)count_setting(b, "ssm.head_size", REQUIRED) *
                                                         count_setting(b, "ssm.time_step_rank", REQUIRED)
                                                   : positive_setting(b, "expand", 2) * b.net->width;
    return (int)fmin(width, MAX_WIDTH + 1);
}

static Value mix_neighbours(Block b, Value x) {
    Text activation = text_setting(b, "ssm.activation", "silu");
    if (!text_is(activation, "silu") && !text_is(activation, "swish"))
        refuse(b, "the activation \"%.*s\" is not supported in a Mamba layer", TEXT_ARGUMENTS(activation));
    int length = count_setting(b, "ssm.conv_kernel", REQUIRED);
    return convolve(biased_if(b, "use_conv_bias"), "ssm_conv1d", x, length, ACTIVATION_SILU);
}

static Value stored(Block b, const char *name, const char *suffix, int64_t length) {
    return constant(b, bind_flattened(b, name, suffix, length));
}

static Value grouped_norm(Block b, Value x, int span, Value gain, const char *epsilon_key) {
    Norm norm = {.span = span, .epsilon = (float)positive_setting(b, epsilon_key, REQUIRED)};
    return emit(b, (Node){OP_NORM, {x, gain}, .norm = norm});
}

static Value select_part(Block b, Selection selection, const char *norm, Value x, int first, int count) {
    Value part = slice(b, x, first, count);
    if (selection != SELECTION_PLAIN && has_setting(b, "mixer_rms_eps"))
        return grouped_norm(b, part, count, NO_VALUE, "mixer_rms_eps");
    return selection == SELECTION_PLAIN ? part : rms_norm(b, selection == SELECTION_NORMED ? NULL : norm, part);
}

static int step_rank(Block b) {
    Setting rank = settings_find(&b.net->settings, "ssm.time_step_rank");
    bool automatic = rank.count == 1 && text_is(setting_element(&rank, 0).text, "auto");
    int usual = (int)divide_up(b.net->width, 16);
    return automatic ? usual : count_setting(b, "ssm.time_step_rank", usual);
}

// GGUF tells these layers by their lack of KV heads.
static void state_sizes(Block b, int width, int rank) {
    state_size(b, "attention.head_count_kv", 0);
    state_size(b, "ssm.inner_size", width);
    state_size(b, "ssm.time_step_rank", rank);
}

Value mamba_mixer(Block b, Selection selection, Value x) {
    int width = inner_width(b), length = count_setting(b, "ssm.state_size", REQUIRED), rank = step_rank(b);
    Block outer = biased_if(b, "use_bias");
    Value both = project(outer, "ssm_in", x, 2 * (int64_t)width);
    x = mix_neighbours(b, slice(b, both, 0, width));
    Value selected = project(b, "ssm_x", x, rank + 2 * (int64_t)length);
    if (net_failed(b.net))
        return NO_VALUE;
    Value steps = project(biased(b), "ssm_dt", select_part(b, selection, "ssm_dt_norm", selected, 0, rank), width);
    Node scan = {OP_SCAN, {x}, .scan = {.group_count = 1, .by_column = true}};
    scan.inputs[SCAN_STEPS] = activate(b, ACTIVATION_SOFTPLUS, steps);
    scan.inputs[SCAN_B] = select_part(b, selection, "ssm_b_norm", selected, rank, length);
    scan.inputs[SCAN_C] = select_part(b, selection, "ssm_c_norm", selected, rank + length, length);
    scan.inputs[SCAN_GATE] = slice(b, both, width, width);
    scan.inputs[SCAN_RATES] = stored(b, "ssm_a", "", (int64_t)width * length);
    scan.inputs[SCAN_SKIPS] = stored(b, "ssm_d", "", width);
    state_sizes(b, width, rank);
    reshape_noted(b, "ssm_a", width, length);
    return linear(outer, "ssm_out", emit(b, scan));
}

// Infinity is written bare, or as an object.
static void refuse_step_limits(Block b) {
    Setting limits = settings_find(&b.net->settings, "time_step_limit");
    if (!limits.json)
        return;
    json_object *most = limits.count == 2 ? json_object_array_get_idx(limits.json, 1) : NULL;
    bool endless =
        json_object_get_double(most) == INFINITY || text_is(json_text(json_member(most, "__float__")), "Infinity");
    if (!endless || setting_element(&limits, 0).number != 0)
        refuse(b, "a \"%s\" other than 0 to infinity is not supported", limits.name);
}

Value mamba2_mixer(Block b, Value x) {
    int width = inner_width(b), heads = count_setting(b, "ssm.time_step_rank", REQUIRED);
    int groups = count_setting(b, "ssm.group_count", REQUIRED);
    int64_t all_elements = (int64_t)groups * count_setting(b, "ssm.state_size", REQUIRED);
    refuse_step_limits(b);
    Block outer = biased_if(b, "use_bias");
    Value all = project(outer, "ssm_in", x, 2 * (width + all_elements) + heads);
    if (net_failed(b.net))
        return NO_VALUE;
    int elements = (int)all_elements, mixed_width = width + 2 * elements;
    Value mixed = mix_neighbours(b, slice(b, all, width, mixed_width));
    Value steps = add(b, slice(b, all, width + mixed_width, heads), stored(b, "ssm_dt.bias", "", heads));
    Node scan = {OP_SCAN, {slice(b, mixed, 0, width)}, .scan = {.group_count = groups}};
    scan.inputs[SCAN_STEPS] = activate(b, ACTIVATION_SOFTPLUS, steps);
    scan.inputs[SCAN_B] = slice(b, mixed, width, elements);
    scan.inputs[SCAN_C] = slice(b, mixed, width + elements, elements);
    scan.inputs[SCAN_GATE] = slice(b, all, 0, width);
    scan.inputs[SCAN_RATES] = stored(b, "ssm_a", "", heads);
    scan.inputs[SCAN_SKIPS] = stored(b, "ssm_d", "", heads);
    Value gain = stored(b, "ssm_norm", ".weight", width);
    state_sizes(b, width, heads);
    reshape_noted(b, "ssm_a", heads, 1);
    reshape_noted(b, "ssm_d", heads, 1);
    reshape_noted(b, "ssm_norm.weight", groups, width / groups);
    return linear(outer, "ssm_out",
                  grouped_norm(b, emit(b, scan), width / groups, gain, "attention.layer_norm_rms_epsilon"));
}
