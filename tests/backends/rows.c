// The ops that make each row from one row.
#include <math.h>

#include "backends/check.h"
#include "graph/scalar.h"

static const int widths[] = {1, 37, 64};

CHECKS(lookup) {
    for (size_t i = 0; i < COUNT_OF(all_formats); i++) {
        const Format *format = format_find(all_formats[i]);
        Sketch *sketch = begin("%s", format->name);
        Weight *table = random_weight(sketch, "table", format->id, NAN_TOKEN + 1, round_up(33, format->block_length));
        table->transposed = format->id == FORMAT_F16;
        check(sketch, put(sketch, (Node){OP_LOOKUP, .lookup = {table, .by_position = i % 2}}),
              (Trial){9, .lacks_nan = true});
    }
}

CHECKS(arithmetic) {
    const Op ops[] = {OP_ADD, OP_MULTIPLY};
    for (size_t i = 0; i < COUNT_OF(widths) * COUNT_OF(ops); i++) {
        int width = widths[i / 2];
        Sketch *sketch = begin("op %d, %d wide", ops[i % 2], width);
        Value a = random_input(sketch, width), b = random_input(sketch, width);
        Value constant = put(sketch, (Node){OP_SCALE, {random_constant(sketch, width)}, .factor = 3});
        a = put(sketch, (Node){OP_SCALE, {a}, .factor = 0.3f});
        a = put(sketch, (Node){ops[i % 2], .inputs = {constant, a}});
        check(sketch, put(sketch, (Node){ops[i % 2], .inputs = {a, b}}), (Trial){i == 2 ? 600 : 9, .bound = 0});
    }
}

CHECKS(slices) {
    Sketch *sketch = begin("of a slice");
    Value x = put(sketch, (Node){OP_SLICE, {random_input(sketch, 75)}, .slice = {3, 70}});
    check(sketch, put(sketch, (Node){OP_SLICE, {x}, .slice = {2, 64}}), (Trial){9, .bound = 0});
}

// Each activation is good to a few roundings of its largest result.
CHECKS(activations) {
    for (Activation activation = ACTIVATION_SILU; activation <= ACTIVATION_EXP; activation++) {
        for (int range = 1; range <= (activation == ACTIVATION_EXP ? 64 : 512); range *= 8) {
            double largest = fmax(1, scalar_activate(activation, (float)range));
            Sketch *sketch = begin("%d within %d", activation, range);
            Value x = put(sketch, (Node){OP_SCALE, {random_input(sketch, range == 1 ? 32 : 101)}, .factor = range});
            check(sketch, put(sketch, (Node){OP_ACTIVATE, {x}, .activation = activation}),
                  (Trial){12, .bound = 8 * ROUNDING * largest});
        }
    }
}

// A result is below √span, and its sums are rounded once a column. The mean's error is divided by the deviation, which
// epsilon keeps above 0.1.
static void check_norm(int width, int span, bool centred, int gain_width, int bias_width) {
    Sketch *sketch = begin("%d by %d, centred %d, gain %d, bias %d", width, span, centred, gain_width, bias_width);
    Node node = {OP_NORM, {random_input(sketch, width)}, .norm = {span, 0.01f, centred}};
    node.inputs[1] = gain_width ? random_constant(sketch, gain_width) : NO_VALUE;
    node.inputs[2] = bias_width ? random_constant(sketch, bias_width) : NO_VALUE;
    check(sketch, put(sketch, node), (Trial){9, .bound = (span + 8) * ROUNDING * (sqrt(span) + 10 * centred)});
}

CHECKS(norms) {
    for (int centred = 0; centred <= 1; centred++) {
        check_norm(1, 1, centred, 0, 0);
        check_norm(64, 64, centred, 64, 64);
        check_norm(96, 24, centred, 24, 0);
        check_norm(39, 13, centred, 39, 13);
        check_norm(577, 577, centred, 0, 577);
    }
}

// Both backends round the angle alike; then come sine, cosine, the magnitude and two products.
static void check_rope(int heads, int head_size, int pair_count, bool neighbours, int tokens) {
    Sketch *sketch = begin("%d heads of %d, %d pairs, neighbours %d", heads, head_size, pair_count, neighbours);
    Rope rope = usual_rope(sketch, head_size, pair_count, neighbours);
    rope.magnitude = 1.25f;
    check(sketch, put(sketch, (Node){OP_ROPE, {random_input(sketch, heads * head_size)}, .rope = rope}),
          (Trial){tokens, .bound = 10 * ROUNDING * rope.magnitude});
}

CHECKS(rope) {
    for (int neighbours = 0; neighbours <= 1; neighbours++) {
        check_rope(1, 2, 1, neighbours, 600);
        check_rope(1, 64, 32, neighbours, 20);
        check_rope(3, 13, 5, neighbours, 20);
        check_rope(2, 80, 19, neighbours, 20);
    }
}
