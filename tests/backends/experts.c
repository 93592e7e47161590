// Routing, the routed matmul, and the ops on its slots.
#include "backends/check.h"

static Value route(Sketch *sketch, int count, int chosen) {
    return put(sketch,
               (Node){OP_ROUTE, {random_input(sketch, count)}, .route = {chosen, .normalised = true, .factor = 1}});
}

// A softmax rounds once for each expert in its sum, and the rest add a few. A wrong expert is wrong by 1 at least.
static void check_route(int count, Route route, bool biased) {
    Sketch *sketch = begin("%d of %d, sigmoid %d, normalised %d, %d groups, biased %d", route.chosen, count,
                           route.sigmoid, route.normalised, route.group_count, biased);
    Node node = {OP_ROUTE, {random_input(sketch, count)}, .route = route};
    for (int i = 1; biased && i <= 2; i++)
        node.inputs[i] = random_constant(sketch, count);
    check(sketch, put(sketch, node), (Trial){30, .bound = (count + 32) * ROUNDING * route.factor});
}

CHECKS(routes) {
    check_route(1, (Route){1, true, false, .factor = 1}, false);
    check_route(7, (Route){7, false, false, .factor = 1}, false);
    check_route(37, (Route){5, false, true, .factor = 1}, true);
    check_route(60, (Route){6, true, true, 2.5f, 5, 2, 2}, true);
    check_route(21, (Route){3, false, false, 16, 7, 1, 1}, false);
    // Exact inputs hold many ties.
    Sketch *sketch = begin("ties");
    check(sketch, put(sketch, (Node){OP_ROUTE, {exact_input(sketch, 32)}, .route = {9, true, false, 1, 4, 2, 1}}),
          (Trial){3, .bound = 8 * ROUNDING});
}

static const Projection *random_stack(Sketch *sketch, FormatId format, int count, int rows, int columns, bool biased) {
    Projection *stack = allocate(&sketch->arena, count, sizeof *stack);
    for (int i = 0; i < count; i++)
        stack[i] = random_projection(sketch, "w", format, rows, columns, biased);
    return stack;
}

typedef struct {
    FormatId format;
    int count, chosen; // With none chosen, each slot has its own matrix.
    int rows, columns, tokens;
    bool shared, gated;
    Clamp clamp;
} Shape;

// The bounds are those of the dense matmul.
static void check_routed(Shape s) {
    Sketch *sketch = begin("%s, %d of %d, %d x %d, %d tokens", format_find(s.format)->name, s.chosen, s.count, s.rows,
                           s.columns, s.tokens);
    Value x = exact_input(sketch, s.columns * (s.shared ? 1 : s.chosen ? s.chosen : s.count));
    Routed routed = {.count = s.count,
                     .activation = s.gated && s.clamp.limit == 0 ? ACTIVATION_SILU : ACTIVATION_NONE,
                     .clamp = s.clamp};
    for (int i = 0; i <= s.gated; i++)
        routed.stacks[i] = random_stack(sketch, s.format, s.count, s.rows, s.columns, s.tokens % 2);
    // The route comes from the input, so that a NaN changes only rows that are NaN.
    Value routes = NO_VALUE;
    if (s.chosen)
        routes = put(sketch, (Node){OP_ROUTE,
                                    {put(sketch, (Node){OP_SLICE, {x}, .slice = {0, s.count}})},
                                    .route = {s.chosen, true, false, .factor = 1}});
    double reach = LARGEST_WEIGHT * s.columns + 2, bound = (s.columns + 8) * ROUNDING * reach;
    if (s.gated)
        bound = (1.2 * bound + 8 * ROUNDING * reach) * 2 * (s.clamp.limit != 0 ? s.clamp.limit + 1 : reach);
    check(sketch, put(sketch, (Node){OP_ROUTED, {x, routes}, .routed = routed}), (Trial){s.tokens, .bound = bound});
}

CHECKS(routed_matmuls) {
    check_routed((Shape){FORMAT_Q4_0, 9, 3, 32, 32, 40, .shared = true, .gated = true});
    check_routed((Shape){FORMAT_Q4_K, 3, 2, 101, 512, 11, .shared = false});
    check_routed((Shape){FORMAT_Q8_0, 3, 2, 5, 32, 600, .shared = true});
    check_routed((Shape){FORMAT_Q5_1, 4, 2, 48, 32, 13, true, true, {1.5f, 1.7f}});
    check_routed((Shape){FORMAT_F32, 5, 2, 70, 19, 21, .gated = true});
    check_routed((Shape){FORMAT_BF16, 3, 0, 7, 13, 9, .shared = false});
    check_routed((Shape){FORMAT_Q8_0, 3, 0, 32, 64, 14, .shared = false});
}

CHECKS(mixes) {
    Sketch *sketch = begin("5 of 37 columns");
    check(sketch, put(sketch, (Node){OP_MIX, .inputs = {random_input(sketch, 5 * 37), route(sketch, 11, 5)}}),
          (Trial){9, .bound = 48 * ROUNDING});
}

CHECKS(joins) {
    Sketch *sketch = begin("3 slots");
    check(sketch, put(sketch, (Node){OP_JOIN, {random_input(sketch, 57), random_input(sketch, 15)}, .slots = 3}),
          (Trial){9, .bound = 0});
}
