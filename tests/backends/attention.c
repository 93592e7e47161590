#include <math.h>

#include "backends/check.h"
#include "graph/store.h"

typedef struct {
    int heads, stored_heads, key_size, value_size, window;
    float scale;
    int tokens, wanted;
} Shape;

typedef struct {
    float cap;
    bool sinks, latent;
    CacheType type;
} Extras;

// Inputs lie within ±1, and both backends round keys and values to the same f16 or codes. An error in a score is a
// relative one in its weight; weights and their total are each rounded once a key.
static double attention_bound(Shape shape, Extras extras) {
    double score_error = (shape.key_size + 4) * ROUNDING * shape.key_size * shape.scale + 8 * ROUNDING;
    score_error += extras.cap * (2e-7 + 4 * ROUNDING); // The cap multiplies tanh's error.
    double sum_error = 2 * ((shape.window ? fmin(shape.window, shape.tokens) : shape.tokens) + 16) * ROUNDING;
    if (extras.type == CACHE_F16)
        return 2 * score_error + sum_error;
    // Mixing rounds eight times on each side, and may add up the errors of a panel's sums. Codes pass ±1 by up to 4%.
    score_error += 16 * ROUNDING * shape.key_size * shape.scale;
    return 1.1 * (2 * score_error + sqrt(PANEL_COLUMNS) * (sum_error + 16 * ROUNDING));
}

static void check_attention(Shape shape, Extras extras) {
    Sketch *sketch =
        begin("%d heads on %d, sizes %d and %d, window %d, %d tokens, cap %g, sinks %d, latent %d, type %d",
              shape.heads, shape.stored_heads, shape.key_size, shape.value_size, shape.window, shape.tokens, extras.cap,
              extras.sinks, extras.latent, extras.type);
    Value keys = random_input(sketch, shape.stored_heads * (shape.key_size - (extras.latent ? shape.value_size : 0)));
    Value values = random_input(sketch, shape.stored_heads * shape.value_size);
    if (extras.latent)
        keys = put(sketch, (Node){OP_JOIN, {values, keys}, .slots = shape.stored_heads});
    Store stored = {shape.stored_heads, shape.window, .type = extras.type, .latent = extras.latent};
    Value store = put(sketch, (Node){OP_STORE, {keys, values}, .store = stored});
    // Taking the wanted rows first spares the reference most of a deep case.
    Value queries = put(sketch, (Node){OP_WANTED, .inputs = {random_input(sketch, shape.heads * shape.key_size)}});
    Value sinks = extras.sinks ? random_constant(sketch, shape.heads) : NO_VALUE;
    check(sketch,
          put(sketch, (Node){OP_ATTEND, {queries, store, sinks}, .attend = {shape.heads, shape.scale, extras.cap}}),
          (Trial){shape.tokens, shape.wanted, .bound = attention_bound(shape, extras)});
}

CHECKS(attention) {
    static const Shape shapes[] = {
        // heads, stored, key, value, window, scale, tokens, wanted
        {1, 1, 1, 1, 0, 1, 1, 0},       {2, 2, 64, 64, 0, 0.125f, 70, 20}, {6, 2, 13, 7, 0, 0.5f, 70, 0},
        {3, 1, 24, 32, 0, 0.2f, 40, 0}, {2, 1, 8, 80, 0, 0.3f, 66, 9},     {7, 1, 5, 130, 0, 1, 20, 0},
        {50, 1, 4, 3, 0, 1, 12, 0},     {4, 4, 3, 16, 1, 1, 30, 0},        {2, 1, 9, 17, 3, 1, 140, 0},
        {1, 1, 3, 2, 0, 8, 600, 0},     {4, 2, 16, 16, 0, 0.25f, 520, 14}, {3, 1, 7, 32, 0, 4, 1030, 10},
        {1, 1, 4, 5, 64, 1, 600, 0},    {1, 1, 4, 5, 2, 1, 600, 0},        {2, 1, 6, 4, 257, 2, 780, 24},
        {5, 1, 6, 9, 300, 30, 820, 16}, {9, 1, 136, 48, 0, 0.1f, 70, 8},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_attention(shapes[i], (Extras){0});
}

CHECKS(capped_attention_and_sinks) {
    static const Shape shapes[] = {
        {1, 1, 1, 1, 0, 1, 1, 0},   {6, 2, 13, 7, 0, 2, 70, 0},   {4, 4, 3, 32, 1, 1, 30, 0},
        {50, 1, 4, 3, 5, 8, 12, 0}, {3, 1, 7, 32, 0, 4, 530, 10}, {2, 1, 6, 4, 257, 30, 600, 16},
    };
    static const Extras extras[] = {{.cap = 1.5f}, {.sinks = true}, {.cap = 50, .sinks = true}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (size_t j = 0; j < COUNT_OF(extras); j++)
            check_attention(shapes[i], extras[j]);
}

CHECKS(eight_bit_cache) {
    static const Shape shapes[] = {
        {1, 1, 1, 1, 0, 1, 1, 0},       {2, 2, 64, 64, 0, 0.125f, 70, 10}, {6, 2, 13, 7, 0, 0.5f, 70, 0},
        {7, 1, 80, 96, 0, 0.1f, 40, 6}, {2, 1, 130, 24, 3, 0.1f, 70, 20},  {3, 1, 8, 4, 0, 4, 530, 10},
        {2, 1, 6, 32, 257, 2, 600, 8},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_attention(shapes[i], (Extras){.type = CACHE_Q8});
    check_attention((Shape){4, 2, 16, 16, 20, 2, 70, 0}, (Extras){1.5f, .sinks = true, .type = CACHE_Q8});
}

CHECKS(latent_attention) {
    static const Shape shapes[] = {
        {1, 1, 2, 1, 0, 1, 3, 0},
        {8, 1, 144, 128, 0, 0.1f, 70, 4},
        {4, 2, 24, 16, 0, 0.3f, 70, 0},
        {2, 1, 8, 5, 100, 1, 300, 20},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        for (CacheType type = CACHE_F16; type <= CACHE_Q8; type++)
            check_attention(shapes[i], (Extras){.latent = true, .type = type});
}
