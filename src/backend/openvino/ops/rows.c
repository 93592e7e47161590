// The ops of models that take each row alone, and pooling.
#include <math.h>

#include "backend/openvino/translate.h"

Wire translate_constant(Translation *t, const Node *node) {
    return ir_floats(&t->ir, node->weight, SHAPE(1, node->width));
}

Wire translate_lookup(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Weight *table = node->lookup.table;
    Matrix matrix = ir_matrix(ir, &(Projection){table, NULL}, 1, SHAPE(table->rows));
    Wire indices = port_for_tokens(t, PORT_LOOKUP, value_of(t, node)), rows = ir_gather(ir, matrix.weights, indices, 0);
    if (!matrix.shifts)
        return rows;
    int runs = node->width / matrix.run_length;
    Wire shifts = ir_reshape(ir, ir_gather(ir, matrix.shifts, indices, 0), SHAPE(ANY_SIZE, runs, 1));
    rows = ir_add(ir, ir_reshape(ir, rows, SHAPE(ANY_SIZE, runs, matrix.run_length)), shifts);
    return ir_reshape(ir, rows, SHAPE(ANY_SIZE, node->width));
}

// Projections of one format make one larger product, for which the device's threads meet once.
Wire translate_matmul(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Matmul *matmul = &node->matmul;
    const Projection *projections = matmul->projections;
    Wire result = 0;
    for (int first = 0, end = 1; first < matmul->count; first = end++) {
        while (!matmul->gated && end < matmul->count &&
               projections[end].weight->format == projections[first].weight->format)
            end++;
        Wire product = ir_project(ir, operand(t, node, 0), &projections[first], end - first);
        result = matmul->gated && first ? ir_multiply(ir, result, product)
                                        : ir_concat(ir, result, ir_activate(ir, product, matmul->activation), 1);
    }
    return ir_add(ir, result, operand(t, node, 1));
}

static Wire in_spans(Translation *t, const Node *node, int index) {
    if (!node->inputs[index] || node->norm.span == node->width)
        return operand(t, node, index);
    int span = node->norm.span, count = graph_input(t->graph, node, index)->width / span;
    return ir_reshape(&t->ir, operand(t, node, index), SHAPE(ANY_SIZE, count, span));
}

Wire translate_norm(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    Wire x = ir_normalise(ir, in_spans(t, node, 0), node->norm.epsilon, node->norm.centred);
    x = ir_multiply(ir, x, in_spans(t, node, 1));
    x = ir_add(ir, x, in_spans(t, node, 2));
    return node->norm.span == node->width ? x : ir_reshape(ir, x, SHAPE(ANY_SIZE, node->width));
}

static bool turns_alike(const Rope *a, const Rope *b) {
    return a->head_size == b->head_size && a->pair_count == b->pair_count && a->neighbours == b->neighbours &&
           a->frequencies == b->frequencies && a->magnitude == b->magnitude && a->axes == b->axes;
}

static Wire turns(Translation *t, const Node *node, PortKind kind) {
    const Node *first = graph_node(t->graph, 1);
    while (first->op != OP_ROPE || !turns_alike(&first->rope, &node->rope))
        first++;
    Shape shape = SHAPE(t->sizes.rows[ROWS_TOKENS], 1, node->rope.head_size);
    Wire all = port_in(t, kind, value_of(t, first), ELEMENT_F32, shape);
    return node->rows == ROWS_WANTED ? wanted_rows(t, all) : all;
}

// Each column meets its partner, for any pairing. One that does not turn has a cosine of 1 and a sine of 0.
Wire translate_rope(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Rope *rope = &node->rope;
    int32_t *partners = ir_allocate(ir, rope->head_size, sizeof *partners);
    for (int column = 0; partners && column < rope->head_size; column++)
        partners[column] = rope_column(rope, column).partner;
    Wire x = ir_reshape(ir, operand(t, node, 0), SHAPE(ANY_SIZE, node->width / rope->head_size, rope->head_size));
    Wire swapped = ir_gather(ir, x, ir_constant(ir, ELEMENT_I32, SHAPE(rope->head_size), partners), 2);
    Wire straight = ir_multiply(ir, x, turns(t, node, PORT_COSINES));
    Wire turned = ir_add(ir, straight, ir_multiply(ir, swapped, turns(t, node, PORT_SINES)));
    return ir_reshape(ir, turned, SHAPE(ANY_SIZE, node->width));
}

RopeColumn rope_column(const Rope *rope, int column) {
    if (column >= 2 * rope->pair_count)
        return (RopeColumn){-1, column, 0};
    int distance = rope->neighbours ? 1 : rope->pair_count;
    bool is_second = column / distance % 2;
    return (RopeColumn){rope->neighbours ? column / 2 : column % distance, column + (is_second ? -distance : distance),
                        is_second ? rope->magnitude : -rope->magnitude};
}

Wire translate_elementwise(Translation *t, const Node *node) {
    Wire x = operand(t, node, 0);
    return ir_elementwise(&t->ir, node->op, x, operand(t, node, 1), node->factor, node->activation);
}

Wire translate_blend(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    Wire a = operand(t, node, 0), difference = LAYER(ir, "Subtract", operand(t, node, 1), a);
    return ir_add(ir, a, ir_multiply(ir, difference, operand(t, node, 2)));
}

// The projection of a merged matmul that a slice takes, or NULL.
static const Projection *sliced_projection(const Translation *t, const Node *slice) {
    const Node *node = graph_input(t->graph, slice, 0);
    if (node->op != OP_MATMUL || t->wires[slice->inputs[0]] || part_imports(t->plan, t->part, slice->inputs[0]) ||
        node->matmul.gated || node->matmul.activation != ACTIVATION_NONE || node->inputs[1])
        return NULL;
    const Projection *projections = node->matmul.projections;
    for (int i = 0, first = 0; i < node->matmul.count; first += projections[i++].weight->rows)
        if (first == slice->slice.first && projections[i].weight->rows == slice->slice.count)
            return &projections[i];
    return NULL;
}

// With many rows, copying each projection out of a merged product costs more than the merging saves.
Wire translate_slice(Translation *t, const Node *node) {
    const Projection *projection = t->sizes.joins_past ? sliced_projection(t, node) : NULL;
    if (projection)
        return ir_project(&t->ir, operand(t, graph_input(t->graph, node, 0), 0), projection, 1);
    return ir_slice(&t->ir, operand(t, node, 0), 1, node->slice.first, node->slice.first + node->slice.count);
}

Wire translate_wanted(Translation *t, const Node *node) {
    return wanted_rows(t, operand(t, node, 0));
}

Wire translate_input(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    Shape shape = SHAPE(t->sizes.rows[ROWS_TOKENS], node->width);
    Wire given = port_in(t, PORT_INPUTS, value_of(t, node), ELEMENT_F32, shape);
    if (!node->inputs[0])
        return given;
    Wire flags = ir_reshape(ir, port_for_tokens(t, PORT_HAS_INPUTS, NO_VALUE), SHAPE(ANY_SIZE, 1));
    return LAYER(ir, "Select", LAYER(ir, "Greater", flags, ir_integer(ir, 0)), given, operand(t, node, 0));
}

static Wire pooled(Translation *t, Wire x, Pooling pooling) {
    Ir *ir = &t->ir;
    if (pooling == POOL_FIRST)
        return ir_slice(ir, x, 0, 0, 1);
    x = LAYER(ir, "Select", is_real_token(t), x, ir_float(ir, pooling == POOL_MAX ? -INFINITY : 0));
    if (pooling == POOL_MAX)
        return ir_reduce(ir, "ReduceMax", x, 0);
    Wire count = ir_convert(ir, port_in(t, PORT_COUNT, NO_VALUE, ELEMENT_I32, SHAPE(1)), ELEMENT_F32);
    return LAYER(ir, "Divide", ir_reduce(ir, "ReduceSum", x, 0), count);
}

Wire translate_pool(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    Wire wanted = port_in(t, PORT_WANTED, NO_VALUE, ELEMENT_I32, SHAPE(t->sizes.rows[ROWS_WANTED]));
    Wire shape = ir_concat(ir, ir_size_of(ir, wanted, 0), ir_sizes(ir, SHAPE(1)), 0);
    return ir_expand(ir, pooled(t, operand(t, node, 0), node->pooling), shape);
}
