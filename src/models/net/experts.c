#include "models/net/experts.h"

#include "base/sizes.h"

Experts experts(Block b) {
    Experts e = {.count = count_setting(b, "expert_count", REQUIRED),
                 .width = count_setting(b, "expert_feed_forward_length", b.ffn_width ? b.ffn_width : REQUIRED),
                 .route = {.chosen = count_setting(b, "expert_used_count", REQUIRED),
                           .normalised = flag_setting(b, "expert_weights_norm", true),
                           .factor = 1},
                 .gated = true,
                 .activation = configured_activation(b, ACTIVATION_SILU)};
    int64_t shared = (int64_t)size_setting(b, "expert_shared_count", 0) * e.width;
    e.shared_width = size_setting(b, "expert_shared_feed_forward_length", (int)smaller(shared, MAX_WIDTH + 1));
    return e;
}

Experts grouped_experts(Block b, bool sigmoid) {
    Experts e = experts(b);
    e.selection_bias = e.route.sigmoid = sigmoid;
    e.route.normalised = flag_setting(b, "expert_weights_norm", false);
    e.route.factor = (float)positive_setting(b, "expert_weights_scale", 1);
    int groups = size_setting(b, "expert_group_count", 0);
    if (groups > 1) {
        e.route.group_count = groups;
        e.route.open_groups = count_setting(b, "expert_group_used_count", REQUIRED);
        e.route.leaders = sigmoid ? 2 : 1;
    }
    return e;
}

Value route(Block b, Experts e, Value x) {
    Value scores = project(b, "ffn_gate_inp", x, e.count);
    const char *suffix = is_gguf(b) ? ".bias" : "";
    Value bias = e.selection_bias ? constant(b, bind_vector(b, "exp_probs_b", suffix, e.count)) : NO_VALUE;
    rename_noted(b, "exp_probs_b", "exp_probs_b.bias");
    Value gains = constant(b, e.gains);
    return emit(b, (Node){.op = OP_ROUTE, .inputs = {scores, bias, gains}, .route = e.route});
}

// "ffn_gate_up_exps" holds each expert's gate rows and then its up rows.
static void bind_joined(Block b, Experts e, int columns, Routed *widening) {
    b.bias = BIAS_NEVER;
    const Projection *both = bind_stack(b, "ffn_gate_up_exps", e.count, 2 * (int64_t)e.width, columns);
    for (int half = 0; both && half < 2; half++) {
        Projection *stack = net_allocate(b.net, e.count, sizeof *stack);
        for (int i = 0; stack && i < e.count; i++)
            stack[i].weight = weight_runs(b, both[i].weight, half * e.width, e.width, 2 * e.width);
        widening->stacks[half] = stack;
        note_stack(b, half ? "ffn_up_exps" : "ffn_gate_exps", stack, e.count);
    }
    forget_weight(b, "ffn_gate_up_exps.weight");
}

Value routed_ffn(Block b, Experts e, Value x, Value routes) {
    int width = width_of(b, x);
    state_size(b, "expert_feed_forward_length", e.width);
    Routed widening = {
        .count = e.count, .activation = e.clamp.limit != 0 ? ACTIVATION_NONE : e.activation, .clamp = e.clamp};
    if (e.gated && !has_weight(b, "ffn_gate_exps") && has_weight(b, "ffn_gate_up_exps")) {
        bind_joined(b, e, width, &widening);
    } else {
        if (e.gated)
            widening.stacks[0] = bind_stack(b, "ffn_gate_exps", e.count, e.width, width);
        widening.stacks[e.gated] = bind_stack(b, "ffn_up_exps", e.count, e.width, width);
    }
    Value hidden = emit(b, (Node){.op = OP_ROUTED, .inputs = {x, routes}, .routed = widening});
    Routed narrowing = {.stacks = {bind_stack(b, "ffn_down_exps", e.count, width, e.width)}, .count = e.count};
    Value results = emit(b, (Node){.op = OP_ROUTED, .inputs = {hidden, routes}, .routed = narrowing});
    return emit(b, (Node){.op = OP_MIX, .inputs = {results, routes}});
}

Value shared_ffn(Block b, Experts e, Value x) {
    state_size(b, "expert_shared_feed_forward_length", e.shared_width);
    Value hidden =
        activate(b, e.activation, project(b, e.gated ? "ffn_gate_shexp" : "ffn_up_shexp", x, e.shared_width));
    if (e.gated)
        hidden = multiply(b, hidden, project(b, "ffn_up_shexp", x, e.shared_width));
    Value result = project(b, "ffn_down_shexp", hidden, width_of(b, x));
    if (!has_weight(b, "ffn_gate_inp_shexp"))
        return result;
    // A route with one expert to choose from weighs it by its score.
    Value score = project(b, "ffn_gate_inp_shexp", x, 1);
    Value weight =
        emit(b, (Node){.op = OP_ROUTE, .inputs = {score}, .route = {.chosen = 1, .sigmoid = true, .factor = 1}});
    return emit(b, (Node){.op = OP_MIX, .inputs = {result, weight}});
}

Value expert_ffn(Block b, Experts e, Value x) {
    Value routed = routed_ffn(b, e, x, route(b, e, x));
    return e.shared_width ? add(b, routed, shared_ffn(b, e, x)) : routed;
}
