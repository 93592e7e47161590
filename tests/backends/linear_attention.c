#include <math.h>

#include "backends/check.h"

typedef struct {
    int heads, key_heads, key_size, value_size, tokens;
} Sizes;

static Value random_share(Sketch *sketch, int width) {
    return put(sketch, (Node){OP_ACTIVATE, {random_input(sketch, width)}, .activation = ACTIVATION_SIGMOID});
}

static const Weight *random_vector(Sketch *sketch, bool wanted, int width) {
    return wanted ? random_weight(sketch, "vector", FORMAT_F32, 1, width) : NULL;
}

// Decays are below 0.6, so the state stays below 8 and forgets its errors as fast. A reading then sums a term of at
// most 8 for each key column; errors of rounding add up as the root of their number. Epsilon keeps the norm from
// enlarging them.
static void check_rule(LinearRule rule, Sizes sizes, bool keys_cycle) {
    Sketch *sketch = begin("rule %d, %d heads on %d of %d by %d, cycling %d", rule, sizes.heads, sizes.key_heads,
                           sizes.key_size, sizes.value_size, keys_cycle);
    bool delta = rule == RULE_DELTA, erases = rule == RULE_ERASE;
    int keys = sizes.key_heads * sizes.key_size, values = sizes.heads * sizes.value_size;
    Node node = {OP_LINEAR_ATTEND,
                 .linear_attend = {.rule = rule, sizes.heads, sizes.key_heads, -2, 1, !delta, keys_cycle}};
    const int widths[] = {keys, keys, values, delta ? sizes.heads : keys, values, delta ? sizes.heads : keys};
    for (int i = 0; i < LINEAR_RATES + (rule != RULE_ADD); i++)
        node.inputs[i] = (i == LINEAR_DECAYS || i == LINEAR_RATES ? random_share : random_input)(sketch, widths[i]);
    const Weight **vectors = node.linear_attend.vectors;
    vectors[LINEAR_GAIN] = random_vector(sketch, true, delta ? sizes.value_size : values);
    vectors[LINEAR_BIAS] = random_vector(sketch, !delta, values);
    vectors[LINEAR_BONUS] = random_vector(sketch, !delta, keys);
    vectors[LINEAR_ERASURE] = random_vector(sketch, erases, keys);
    vectors[LINEAR_RATE_SHARE] = random_vector(sketch, erases, keys);
    check(sketch, put(sketch, node),
          (Trial){sizes.tokens, .bound = (sizes.key_size + 32) * ROUNDING * 8 * LARGEST_WEIGHT});
}

CHECKS(linear_attention) {
    static const Sizes sizes[] = {{1, 1, 1, 2, 520}, {3, 3, 13, 7, 40}, {2, 2, 64, 32, 70}, {1, 1, 20, 130, 12}};
    for (LinearRule rule = RULE_ADD; rule <= RULE_ERASE; rule++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            check_rule(rule, sizes[i], false);
    for (int cycle = 0; cycle <= 1; cycle++)
        check_rule(RULE_DELTA, (Sizes){6, 2, 17, 16, 9}, cycle);
}

// The difference is below 2, and it and the sum are each rounded.
CHECKS(blend) {
    for (int width = 37; width <= 64; width += 27) {
        Sketch *sketch = begin("%d wide", width);
        Value a = random_input(sketch, width), b = random_input(sketch, width);
        Value share = (width == 64 ? random_constant : random_input)(sketch, width);
        check(sketch, put(sketch, (Node){OP_BLEND, .inputs = {a, b, share}}), (Trial){9, .bound = 8 * ROUNDING});
    }
}
