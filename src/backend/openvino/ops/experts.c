// The ops on slots.
#include <math.h>

#include "backend/openvino/translate.h"

// The largest along the last axis; and as its next output, their indices. Ties go to the lower one.
static Wire best(Ir *ir, Wire x, int count) {
    static const Layer top = {
        "TopK", "axis=\"-1\" mode=\"max\" sort=\"value\" index_element_type=\"i32\" stable=\"true\"", .outputs = 2};
    return ir_layer(ir, top, WIRES(x, ir_integer(ir, count)));
}

// Adds an axis of `count`, which is true at each index.
static Wire marks(Ir *ir, Wire indices, int count) {
    return LAYER(ir, "Equal", LAYER(ir, "Unsqueeze", indices, ir_sizes(ir, SHAPE(-1))), ir_count_up(ir, count));
}

static Wire close_groups(Ir *ir, const Route *route, Wire keys, int count) {
    int groups = route->group_count;
    keys = ir_reshape(ir, keys, SHAPE(ANY_SIZE, groups, count / groups));
    Wire worths =
        ir_reshape(ir, ir_reduce(ir, "ReduceSum", best(ir, keys, route->leaders), 2), SHAPE(ANY_SIZE, groups));
    Wire open = ir_reduce(ir, "ReduceLogicalOr", marks(ir, best(ir, worths, route->open_groups) + 1, groups), 1);
    keys = LAYER(ir, "Select", ir_reshape(ir, open, SHAPE(ANY_SIZE, groups, 1)), keys, ir_float(ir, -INFINITY));
    return ir_reshape(ir, keys, SHAPE(ANY_SIZE, count));
}

Wire translate_route(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Route *route = &node->route;
    Wire logits = operand(t, node, 0),
         scores = route->sigmoid ? LAYER(ir, "Sigmoid", logits) : ir_softmax(ir, logits, 1);
    // A softmax can round different logits to the same 0.
    Wire keys = node->inputs[1] || route->group_count ? ir_add(ir, scores, operand(t, node, 1)) : logits;
    if (route->group_count)
        keys = close_groups(ir, route, keys, graph_input(t->graph, node, 0)->width);
    Wire experts = best(ir, keys, route->chosen) + 1;
    Wire weights = LAYER_WITH(ir, "GatherElements", "axis=\"1\"", scores, experts);
    if (route->normalised)
        weights =
            LAYER(ir, "Divide", weights, ir_add(ir, ir_reduce(ir, "ReduceSum", weights, 1), ir_float(ir, LEAST_TOTAL)));
    if (node->inputs[2])
        weights =
            ir_multiply(ir, weights, ir_gather(ir, ir_reshape(ir, operand(t, node, 2), SHAPE(ANY_SIZE)), experts, 0));
    return ir_concat(ir, ir_convert(ir, experts, ELEMENT_F32), ir_scale(ir, weights, route->factor), 1);
}

// A stack becomes one constant, and the NPU has no product whose groups change size.
bool takes_routed(const Device *device, const Graph *graph, const Node *node) {
    (void)graph;
    const Routed *routed = &node->routed;
    bool takes = !device->is_npu;
    for (int i = 0; i < routed_stack_count(routed); i++)
        for (int expert = 0; expert < routed->count; expert++)
            takes &= routed->stacks[i][expert].weight->format == routed->stacks[i]->weight->format &&
                     !routed->stacks[i][expert].weight->scales.data;
    return takes;
}

// With a route, the slots of all rows, in order of their experts. Without, only x is set, as [slots, rows, columns].
typedef struct {
    Wire experts; // Of each slot, before sorting.
    Wire places;  // Of each slot, after.
    Wire ends;    // Of each expert's slots.
    Wire x;
} Sorted;

static Wire running_sum(Ir *ir, Wire x, int axis, bool exclusive) {
    return LAYER_WITH(ir, "CumSum", exclusive ? "exclusive=\"true\"" : NULL, x, ir_integer(ir, axis));
}

// By counting: a slot's place is its expert's start, plus that expert's slots before it.
static Sorted sort_slots(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Routed *routed = &node->routed;
    int columns = routed->stacks[0]->weight->columns, own_slots = graph_input(t->graph, node, 0)->width / columns;
    Wire x = ir_reshape(ir, operand(t, node, 0), SHAPE(ANY_SIZE, own_slots, columns));
    x = ir_expand(ir, x, ir_sizes(ir, SHAPE(routed->slots, 1)));
    if (!node->inputs[1])
        return (Sorted){.x = ir_transpose(ir, x, SHAPE(1, 0, 2))};
    x = ir_reshape(ir, x, SHAPE(ANY_SIZE, columns));
    Wire experts = ir_convert(ir, ir_slice(ir, operand(t, node, 1), 1, 0, routed->slots), ELEMENT_I32);
    experts = ir_reshape(ir, experts, SHAPE(ANY_SIZE));
    Wire chosen = ir_convert(ir, marks(ir, experts, routed->count), ELEMENT_I32);
    Wire counts = ir_reduce(ir, "ReduceSum", chosen, 0);
    Wire places = ir_add(ir, running_sum(ir, chosen, 0, true), running_sum(ir, counts, 1, true));
    places = ir_reshape(ir, ir_reduce(ir, "ReduceSum", ir_multiply(ir, places, chosen), 1), SHAPE(ANY_SIZE));
    return (Sorted){experts, places, ir_reshape(ir, running_sum(ir, counts, 1, false), SHAPE(routed->count)),
                    LAYER(ir, "ScatterUpdate", x, places, x, ir_integer(ir, 0))};
}

static Wire multiply_slots(Ir *ir, const Sorted *sorted, Wire x, Wire matrices) {
    static const Layer grouped = {"GroupedMatMul", .opset = "opset17", .outputs = 1};
    return sorted->ends ? ir_layer(ir, grouped, WIRES(x, matrices, sorted->ends)) : ir_matmul(ir, x, matrices, true);
}

static Wire project_slots(Ir *ir, const Sorted *sorted, const Projection *stack, int count) {
    Shape leading = SHAPE(count, stack->weight->rows);
    Matrix matrix = ir_matrix(ir, stack, count, leading);
    Wire product = multiply_slots(ir, sorted, sorted->x, matrix.weights), biases = ir_biases(ir, stack, count, leading);
    if (matrix.shifts) {
        Wire sums = ir_run_sums(ir, sorted->x, stack->weight->columns, matrix);
        sums = sorted->ends ? sums
                            : ir_reshape(ir, sums, SHAPE(count, ANY_SIZE, stack->weight->columns / matrix.run_length));
        product = ir_add(ir, product, multiply_slots(ir, sorted, sums, matrix.shifts));
    }
    if (!sorted->ends)
        return ir_add(ir, ir_transpose(ir, product, SHAPE(1, 0, 2)), biases);
    return ir_add(ir, ir_gather(ir, product, sorted->places, 0),
                  biases ? ir_gather(ir, biases, sorted->experts, 0) : 0);
}

static Wire gate(Ir *ir, Clamp clamp, Wire g, Wire u) {
    if (clamp.limit == 0)
        return ir_multiply(ir, g, u);
    Wire limit = ir_float(ir, clamp.limit);
    g = LAYER(ir, "Minimum", g, limit);
    u = LAYER(ir, "Maximum", LAYER(ir, "Minimum", u, limit), ir_float(ir, -clamp.limit));
    return ir_multiply(ir, LAYER(ir, "Swish", g, ir_float(ir, clamp.slope)), ir_add(ir, u, ir_float(ir, 1)));
}

Wire translate_routed(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Routed *routed = &node->routed;
    Sorted sorted = sort_slots(t, node);
    Wire result = ir_activate(ir, project_slots(ir, &sorted, routed->stacks[0], routed->count), routed->activation);
    if (routed->stacks[1])
        result = gate(ir, routed->clamp, result, project_slots(ir, &sorted, routed->stacks[1], routed->count));
    return ir_reshape(ir, result, SHAPE(ANY_SIZE, node->width));
}

Wire translate_mix(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    int chosen = graph_input(t->graph, node, 1)->width / 2;
    Wire weights = ir_slice(ir, operand(t, node, 1), 1, chosen, 2 * (int64_t)chosen);
    Wire slots = ir_reshape(ir, operand(t, node, 0), SHAPE(ANY_SIZE, chosen, node->width));
    slots = ir_multiply(ir, slots, ir_reshape(ir, weights, SHAPE(ANY_SIZE, chosen, 1)));
    return ir_reshape(ir, ir_reduce(ir, "ReduceSum", slots, 1), SHAPE(ANY_SIZE, node->width));
}

Wire translate_join(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    Wire joined = 0;
    for (int i = 0; i < 2; i++) {
        const Node *input = graph_input(t->graph, node, i);
        Wire slots = ir_reshape(ir, operand(t, node, i), SHAPE(ANY_SIZE, node->slots, input->width / node->slots));
        if (input->rows != node->rows)
            slots = ir_expand(ir, slots,
                              ir_concat(ir, ir_size_of(ir, operand(t, node, !i), 0), ir_sizes(ir, SHAPE(1, 1)), 0));
        joined = ir_concat(ir, joined, slots, 2);
    }
    return ir_reshape(ir, joined, SHAPE(ANY_SIZE, node->width));
}
