// RoPE's frequencies. Every scaling comes down to a divisor for each pair's frequency, and one magnitude.
#include <math.h>

#include "base/sizes.h"
#include "models/net/blocks.h"

enum { MAX_PAIRS = 1024 };

typedef struct {
    int pair_count;
    double base, magnitude;
    float divisors[MAX_PAIRS];
} Scaling;

static double plain_frequency(const Scaling *scaling, int pair) {
    return pow(scaling->base, -(double)pair / scaling->pair_count);
}

// The divisor of a pair that is slowed by `factor` to the extent `share`, from 0 to 1, and otherwise left alone.
static float slowdown(double factor, double share) {
    share = fmin(fmax(share, 0), 1);
    return (float)(1 / (share / factor + 1 - share));
}

static int original_context(Block b) {
    return count_setting(b, "rope.scaling.original_context_length", count_setting(b, "context_length", REQUIRED));
}

// How many times longer the context has become.
static double extension(Block b) {
    return positive_setting(b, "rope.scaling.factor",
                            (double)count_setting(b, "context_length", REQUIRED) / original_context(b));
}

static void scale_linear(Block b, Scaling *scaling) {
    double usual = b.assumed.rope_factor ? b.assumed.rope_factor : 1;
    double older = has_setting(b, "rope.scaling.type") ? REQUIRED : positive_setting(b, "rope.scale_linear", usual);
    double factor = positive_setting(b, "rope.scaling.factor", older);
    for (int i = 0; i < scaling->pair_count; i++)
        scaling->divisors[i] = (float)factor;
}

// For the scalings that GGUF holds as a tensor, beside this `kind`.
static void state_divisors(Block b, const char *kind, const char *name, const float *divisors, int count) {
    float finite[MAX_PAIRS];
    for (int i = 0; transcribes(b) && i < count; i++)
        finite[i] = fminf(divisors[i], 1e30f);
    note_floats(b.net->top, name, finite, count);
    state_text(b.net->top, "rope.scaling.type", text_of(kind));
    forget_setting(b, "rope.scaling.factor");
}

// The frequencies are those of a whole head, but only a share of its pairs turn.
static void scale_proportional(Block b, Scaling *scaling) {
    double turning = floor(positive_setting(b, "rope.partial_rotary_factor", 1) * scaling->pair_count);
    for (int i = 0; i < scaling->pair_count; i++)
        scaling->divisors[i] = i < turning ? (float)positive_setting(b, "rope.scaling.factor", 1) : INFINITY;
    state_divisors(b, "none", "rope_freqs.weight", scaling->divisors, scaling->pair_count);
}

// Pairs that turn often within the original context keep their speed, and the slow ones are stretched.
static void scale_llama3(Block b, Scaling *scaling) {
    double factor = positive_setting(b, "rope.scaling.factor", REQUIRED);
    double low = positive_setting(b, "rope.scaling.low_freq_factor", REQUIRED);
    double high = positive_setting(b, "rope.scaling.high_freq_factor", REQUIRED);
    double context = original_context(b);
    for (int i = 0; i < scaling->pair_count; i++) {
        double turns = context * plain_frequency(scaling, i) / (2 * M_PI);
        scaling->divisors[i] = slowdown(factor, turns < low ? 1 : turns >= high ? 0 : (high - turns) / (high - low));
    }
    state_divisors(b, "none", "rope_freqs.weight", scaling->divisors, scaling->pair_count);
}

static double yarn_magnitude(double factor, double weight) {
    return factor > 1 ? 1 + 0.1 * weight * log(factor) : 1;
}

// The pair, as a real number, that turns this many times within the original context.
static double pair_with_turns(Block b, const Scaling *scaling, double turns) {
    return scaling->pair_count * log(original_context(b) / (turns * 2 * M_PI)) / log(scaling->base);
}

static void scale_yarn(Block b, Scaling *scaling) {
    double factor = extension(b);
    // Ollama's converter has the shorter keys.
    double fast = positive_setting(b, "rope.scaling.yarn_beta_fast", positive_setting(b, "rope.scaling.beta_fast", 32));
    double slow = positive_setting(b, "rope.scaling.yarn_beta_slow", positive_setting(b, "rope.scaling.beta_slow", 1));
    double first = pair_with_turns(b, scaling, fast), last = pair_with_turns(b, scaling, slow);
    bool truncate = flag_setting(b, "rope.scaling.yarn_truncate", true);
    first = fmax(truncate ? floor(first) : first, 0);
    last = fmin(truncate ? ceil(last) : last, 2 * scaling->pair_count - 1);
    for (int i = 0; i < scaling->pair_count; i++)
        scaling->divisors[i] = slowdown(factor, (i - first) / (last == first ? 0.001 : last - first));
    double magnitude = yarn_magnitude(factor, 1) / yarn_magnitude(factor, b.yarn_weight);
    if (has_setting(b, "rope.scaling.mscale") && has_setting(b, "rope.scaling.mscale_all_dim"))
        magnitude = yarn_magnitude(factor, positive_setting(b, "rope.scaling.mscale", 1)) /
                    yarn_magnitude(factor, positive_setting(b, "rope.scaling.mscale_all_dim", 1));
    scaling->magnitude *= positive_setting(b, "rope.scaling.yarn_attn_factor", magnitude);
    state_real(b, "rope.scaling.factor", factor);
    state_size(b, "rope.scaling.original_context_length", original_context(b));
    state_flag(b.net->top, "rope.scaling.yarn_truncate", truncate);
}

// GGUF holds as tensors the divisors that config.json lists or implies.
static void divide_by_tensor(Block b, const char *name, Scaling *scaling) {
    const Weight *stored = bind_vector(b.net->top, name, ".weight", scaling->pair_count);
    if (!stored)
        return;
    float divisors[MAX_PAIRS];
    weight_row_to_floats(stored, 0, divisors);
    for (int i = 0; i < scaling->pair_count; i++) {
        if (!(divisors[i] > 0))
            refuse(b, "%s must hold positive numbers", stored->name);
        scaling->divisors[i] *= divisors[i];
    }
}

static void state_longrope(Block b, const Scaling *scaling) {
    for (int is_long = 0; transcribes(b) && is_long < 2; is_long++) {
        float divisors[MAX_PAIRS];
        list_setting(b, is_long ? "rope.scaling.long_factor" : "rope.scaling.short_factor", scaling->pair_count,
                     divisors);
        state_divisors(b, "longrope", is_long ? "rope_factors_long.weight" : "rope_factors_short.weight", divisors,
                       scaling->pair_count);
    }
    state_size(b, "rope.scaling.original_context_length", original_context(b));
    state_real(b, "rope.scaling.attn_factor", scaling->magnitude);
}

// One table serves the whole configured context, so that a token's logits do not depend on what follows it.
static void scale_longrope(Block b, Scaling *scaling) {
    int original = original_context(b);
    bool is_long = b.net->model->context > original;
    if (is_gguf(b)) {
        bind_vector(b.net->top, is_long ? "rope_factors_short" : "rope_factors_long", ".weight", scaling->pair_count);
        divide_by_tensor(b, is_long ? "rope_factors_long" : "rope_factors_short", scaling);
        return;
    }
    list_setting(b, is_long ? "rope.scaling.long_factor" : "rope.scaling.short_factor", scaling->pair_count,
                 scaling->divisors);
    double factor = extension(b);
    scaling->magnitude *=
        positive_setting(b, "rope.scaling.attention_factor", factor > 1 ? sqrt(1 + log(factor) / log(original)) : 1);
    state_longrope(b, scaling);
}

// People add a scaling to config.json by hand, and one that names no kind must not pass for none.
static void refuse_nameless_scaling(Block b) {
    json_object *stated = settings_find(&b.net->settings, "rope_scaling").json;
    if ((stated && !json_object_is_type(stated, json_type_object)) ||
        (has_setting(b, "rope.scaling.factor") && !has_setting(b, "rope.scaling.type")))
        refuse(b, "a RoPE scaling must be an object that names its \"rope_type\"");
}

static void apply_scaling(Block b, Scaling *scaling) {
    if (!is_gguf(b))
        refuse_nameless_scaling(b);
    // Dynamic scaling begins only past the stated context, which no sequence reaches. Ollama writes "" for none.
    static const struct {
        const char *name;
        void (*apply)(Block b, Scaling *scaling);
    } kinds[] = {{"none", NULL},           {"default", NULL},
                 {"dynamic", NULL},        {"linear", scale_linear},
                 {"llama3", scale_llama3}, {"proportional", scale_proportional},
                 {"yarn", scale_yarn},     {"longrope", scale_longrope},
                 {"su", scale_longrope},   {"", NULL}};
    // Older GGUF files give a linear factor without naming the kind.
    Text kind = text_setting(b, "rope.scaling.type", is_gguf(b) ? "linear" : "none");
    // Phi 3's GGUF files name no kind either, and its first folders call theirs "yarn".
    if (has_weight(b.net->top, "rope_factors_long") ||
        (text_is(kind, "yarn") && has_setting(b, "rope.scaling.long_factor")))
        kind = text_of("longrope");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_is(kind, kinds[i].name)) {
            if (kinds[i].apply)
                kinds[i].apply(b, scaling);
            else
                forget_setting(b, "rope.scaling.type");
            return;
        }
    refuse(b, "unknown RoPE scaling \"%.*s\"", TEXT_ARGUMENTS(kind));
}

// Layers with equal frequencies get the same array, and so share their sines and cosines.
static const float *shared_frequencies(Net *net, const Scaling *scaling) {
    float frequencies[MAX_PAIRS];
    size_t bytes = scaling->pair_count * sizeof *frequencies;
    for (int i = 0; i < scaling->pair_count; i++)
        frequencies[i] = (float)(plain_frequency(scaling, i) / scaling->divisors[i]);
    const Rope *known = BUFFER_ITEMS(&net->ropes, Rope);
    for (size_t i = 0; i < BUFFER_COUNT(&net->ropes, Rope); i++)
        if (known[i].pair_count == scaling->pair_count && memcmp(known[i].frequencies, frequencies, bytes) == 0)
            return known[i].frequencies;
    float *kept = net_allocate(net, 1, bytes);
    if (!kept)
        return NULL;
    if (!buffer_append(&net->ropes, &(Rope){.pair_count = scaling->pair_count, .frequencies = kept}, sizeof(Rope)))
        fail_memory(net->error);
    return memcpy(kept, frequencies, bytes);
}

static int rotated_width(Block b) {
    bool sliding = b.rope == ROPE_SLIDING;
    double share = positive_setting(b, sliding ? "rope.partial_rotary_factor_swa" : "rope.partial_rotary_factor", 1);
    if (text_is(text_setting(b, "rope.scaling.type", ""), "proportional") && !sliding)
        share = 1;
    const char *key =
        sliding && has_setting(b, "rope.dimension_count_swa") ? "rope.dimension_count_swa" : "rope.dimension_count";
    int width = size_setting(b, key, (int)(b.head_size * fmin(share, 1)));
    if (width < 2 || width % 2 || width > smaller(b.head_size, 2 * MAX_PAIRS))
        refuse(b, "RoPE cannot rotate %d columns of a head of %d", width, b.head_size);
    state_size(b, sliding ? "rope.dimension_count_swa" : "rope.dimension_count", width);
    return width;
}

static void read_scaling(Block b, Scaling *scaling) {
    for (int i = 0; i < scaling->pair_count; i++)
        scaling->divisors[i] = 1;
    const char *key = b.rope == ROPE_SLIDING ? "rope.freq_base_swa" : "rope.freq_base";
    scaling->base = positive_setting(b, key, b.assumed.rope_base ? b.assumed.rope_base : 10000);
    state_real(b, key, scaling->base);
    if (b.rope == ROPE_SLIDING) {
        Text kind = text_setting(b, "rope.scaling.type_swa", "default");
        if (!text_is(kind, "default"))
            refuse(b, "the RoPE scaling \"%.*s\" is not supported in sliding layers", TEXT_ARGUMENTS(kind));
        return;
    }
    apply_scaling(b, scaling);
    if (is_gguf(b))
        scaling->magnitude *= positive_setting(b, "rope.scaling.attn_factor", 1);
    if (has_weight(b.net->top, "rope_freqs"))
        divide_by_tensor(b, "rope_freqs", scaling);
}

Value rope(Block b, Value x) {
    if (b.rope == ROPE_NONE)
        return x;
    if (b.rope == ROPE_SHARED && has_setting(b, "rope.scaling.full_attention"))
        refuse(b, "RoPE settings for each layer type are not supported for this architecture");
    Scaling scaling = {.pair_count = rotated_width(b) / 2, .magnitude = 1};
    if (net_failed(b.net))
        return NO_VALUE;
    read_scaling(b, &scaling);
    Rope rotation = {.head_size = b.head_size,
                     .pair_count = scaling.pair_count,
                     .neighbours = b.rope_neighbours,
                     .frequencies = shared_frequencies(b.net, &scaling),
                     .magnitude = (float)scaling.magnitude,
                     .axes = b.rope_axes};
    return emit(b, (Node){.op = OP_ROPE, .inputs = {x}, .rope = rotation});
}

const uint8_t *interleaved_rope_axes(Block b) {
    static const int usual_shares[AXIS_COUNT] = {11, 11, 10};
    Setting shares =
        settings_find(&b.net->settings, is_gguf(b) ? "rope.dimension_sections" : "rope.scaling.mrope_section");
    if (shares.found && shares.count < AXIS_COUNT)
        refuse(b, "\"%s\" must hold a number for each of %d axes", shares.name, AXIS_COUNT);
    float counts[AXIS_COUNT + 1] = {0}; // GGUF has room for a fourth axis.
    for (int axis = 0; axis < AXIS_COUNT && !net_failed(b.net); axis++)
        counts[axis] = (float)(shares.found ? setting_element(&shares, axis).number : usual_shares[axis]);
    state_list(b, "rope.dimension_sections", FIELD_I32, counts, COUNT_OF(counts));
    uint8_t *axes = net_allocate(b.net, MAX_PAIRS, sizeof *axes);
    for (int pair = 0; axes && pair < MAX_PAIRS; pair++) {
        int axis = pair % AXIS_COUNT, turn = pair / AXIS_COUNT;
        axes[pair] = (float)turn < counts[axis] ? axis : AXIS_TIME;
    }
    return axes;
}

// People turn YaRN on by adding its settings, and leave the stated length as it was.
int rope_context(Block b, int stated) {
    if (!text_is(text_setting(b, "rope.scaling.type", ""), "yarn"))
        return stated;
    return (int)fmax(stated, fmin(round(extension(b) * original_context(b)), 1 << 30));
}
