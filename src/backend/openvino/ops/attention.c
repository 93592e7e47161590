// Attention, in standard layers over a mirror of the cache. OpenVINO's paged attention cannot be written in IR: it
// needs notes on its node, and the reader renames any that a file gives.
#include <float.h>

#include "backend/openvino/translate.h"

// The first store that is like this one names the ports that they share.
static Value first_like(const Translation *t, const Store *store) {
    const Node *first = graph_node(t->graph, 1);
    while (first->op != OP_STORE || store_retention(&first->store) != store_retention(store) ||
           first->store.window != store->window)
        first++;
    return value_of(t, first);
}

// The CPU plugin drops a conversion to f16 and back. Other devices compute in f16 anyway.
static Wire as_stored(Translation *t, Wire x) {
    return t->plan->device.is_cpu ? ir_round_bits(&t->ir, x, 11) : x;
}

// From [tokens, heads × group × size] to [heads, group, tokens, size].
static Wire heads_first(Ir *ir, Wire x, int heads, int group, int size) {
    return ir_transpose(ir, ir_reshape(ir, x, SHAPE(ANY_SIZE, heads, group, size)), SHAPE(1, 2, 0, 3));
}

static Wire tokens_first(Ir *ir, Wire x, int width) {
    return ir_reshape(ir, ir_transpose(ir, x, SHAPE(2, 0, 1, 3)), SHAPE(ANY_SIZE, width));
}

typedef struct {
    Wire past, own; // There is no own for an image's store, nor once it has joined the past.
} Stored;

static Stored stored_half(Translation *t, Value value, PortKind kind) {
    const Node *node = graph_node(t->graph, value);
    const Store *store = &node->store;
    int size = kind == PORT_KEYS ? store->key_size : store->value_size, axis = slot_axis(kind);
    Shape shape = SHAPE(store->head_count, 1, size, size);
    shape.sizes[axis] = t->sizes.slots[store_retention(store)];
    Stored stored = {port_in(t, kind, value, ELEMENT_F32, shape), 0};
    if (!store->image_size) {
        Wire rows = as_stored(t, operand(t, node, kind == PORT_VALUES));
        stored.own = ir_transpose(&t->ir, ir_reshape(&t->ir, rows, SHAPE(ANY_SIZE, store->head_count, 1, size)),
                                  kind == PORT_KEYS ? SHAPE(1, 2, 3, 0) : SHAPE(1, 2, 0, 3));
        shape.sizes[axis] = t->sizes.rows[ROWS_TOKENS];
        port_out(t, kind, value, shape, stored.own);
    }
    return t->sizes.joins_past ? (Stored){ir_concat(&t->ir, stored.past, stored.own, axis), 0} : stored;
}

static Wire as_column(Ir *ir, Wire list) {
    return ir_reshape(ir, list, SHAPE(ANY_SIZE, 1));
}

// What is added to the scores. A mirror holds only finite numbers, so this is enough to hide one.
static Wire as_mask(Ir *ir, Wire visible) {
    return LAYER(ir, "Select", visible, ir_float(ir, 0), ir_float(ir, -FLT_MAX));
}

// [tokens, slots + tokens], or for an image, [slots].
static Wire visible_keys(Translation *t, const Store *store) {
    Ir *ir = &t->ir;
    Value first = first_like(t, store);
    Wire mask = port_find(t, PORT_MASK, first, false);
    if (mask)
        return mask;
    Wire held = port_in(t, PORT_HELD, first, ELEMENT_I32, SHAPE(t->sizes.slots[store_retention(store)]));
    if (store->image_size)
        return as_mask(ir, LAYER(ir, "Less", held, ir_integer(ir, NO_POSITION)));
    Wire positions = port_for_tokens(t, PORT_POSITIONS, NO_VALUE), keys = ir_concat(ir, held, positions, 0);
    mask = LAYER(ir, "Less", keys, as_column(ir, port_for_tokens(t, PORT_ENDS, NO_VALUE)));
    if (store->window) {
        Wire before = as_column(ir, LAYER(ir, "Subtract", positions, ir_integer(ir, store->window)));
        mask = LAYER(ir, "LogicalAnd", mask, LAYER(ir, "Greater", keys, before));
    }
    mask = as_mask(ir, mask);
    ir->failed |= !buffer_append(&t->ports, &(Port){PORT_MASK, first, .wire = mask}, sizeof(Port));
    return mask;
}

// A sink is one more score, after the keys'.
static Wire weigh(Translation *t, const Node *node, Wire scores, Wire mask) {
    Ir *ir = &t->ir;
    const Attend *attend = &node->attend;
    if (attend->cap != 0)
        scores = ir_scale(ir, LAYER(ir, "Tanh", ir_scale(ir, scores, 1 / attend->cap)), attend->cap);
    scores = ir_add(ir, scores, mask);
    if (node->inputs[2]) {
        int heads = graph_input(t->graph, node, 1)->store.head_count;
        Wire sinks = ir_reshape(ir, operand(t, node, 2), SHAPE(heads, attend->head_count / heads, 1, 1));
        Wire column = ir_concat(ir, ir_size_of(ir, scores, 2), ir_sizes(ir, SHAPE(1)), 0);
        scores = ir_concat(ir, scores, ir_expand(ir, sinks, column), 3);
    }
    return ir_softmax(ir, scores, 3);
}

// [heads, group, rows, k] times [heads, 1, ...]. With few rows, a group's take one product, and so one reading of b.
static Wire by_heads(Translation *t, const Node *node, Wire a, Wire b) {
    Ir *ir = &t->ir;
    int heads = graph_input(t->graph, node, 1)->store.head_count, group = node->attend.head_count / heads;
    if (t->sizes.joins_past || group == 1)
        return ir_matmul(ir, a, b, false);
    const char *keeps_last = "special_zero=\"true\"";
    a = LAYER_WITH(ir, "Reshape", keeps_last, a, ir_sizes(ir, SHAPE(heads, 1, ANY_SIZE, 0)));
    return LAYER_WITH(ir, "Reshape", keeps_last, ir_matmul(ir, a, b, false),
                      ir_sizes(ir, SHAPE(heads, group, ANY_SIZE, 0)));
}

// The bounds are constants, counted from the end, since the CPU plugin halts at each shape that depends on a value.
static Wire weighted_sum(Translation *t, const Node *node, Wire weights, Stored values) {
    Ir *ir = &t->ir;
    int sinks = node->inputs[2] != NO_VALUE, after_past = sinks + (values.own ? t->sizes.rows[ROWS_TOKENS] : 0);
    Wire sum = by_heads(t, node, after_past ? ir_slice(ir, weights, 3, 0, -after_past) : weights, values.past);
    if (!values.own)
        return sum;
    Wire own = ir_slice(ir, weights, 3, -after_past, sinks ? -sinks : INT32_MAX);
    return ir_add(ir, sum, by_heads(t, node, own, values.own));
}

Wire translate_attend(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Store *store = &graph_input(t->graph, node, 1)->store;
    Stored keys = stored_half(t, node->inputs[1], PORT_KEYS), values = stored_half(t, node->inputs[1], PORT_VALUES);
    Wire queries = heads_first(ir, ir_scale(ir, operand(t, node, 0), node->attend.scale), store->head_count,
                               node->attend.head_count / store->head_count, store->key_size);
    Wire scores = by_heads(t, node, queries, keys.past), mask = visible_keys(t, store);
    if (node->rows == ROWS_WANTED && !store->image_size)
        mask = wanted_rows(t, mask);
    if (keys.own)
        scores = ir_concat(ir, scores, by_heads(t, node, queries, keys.own), 3);
    Wire sum = weighted_sum(t, node, weigh(t, node, scores, mask), values);
    if (store->image_size) // Without an image, even the first slot is hidden, and the result is 0.
        sum = ir_multiply(ir, sum, LAYER(ir, "Exp", ir_slice(ir, mask, 0, 0, 1)));
    return tokens_first(ir, sum, node->width);
}

// As [1, heads, tokens, size], with each of its `own` heads repeated to make them up.
static Wire span_heads(Translation *t, const Node *node, int index, int own) {
    Ir *ir = &t->ir;
    int heads = node->attend_span.head_count, size = node->width / heads;
    Wire x =
        ir_transpose(ir, ir_reshape(ir, operand(t, node, index), SHAPE(1, ANY_SIZE, own, size)), SHAPE(0, 2, 1, 3));
    int32_t *sources = own < heads ? ir_allocate(ir, heads, sizeof *sources) : NULL;
    for (int head = 0; sources && head < heads; head++)
        sources[head] = head / (heads / own);
    return sources ? ir_gather(ir, x, ir_constant(ir, ELEMENT_I32, SHAPE(heads), sources), 1) : x;
}

Wire translate_attend_span(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const AttendSpan *attend = &node->attend_span;
    Wire mask = port_find(t, PORT_MASK, NO_VALUE, false);
    if (!mask) {
        Wire ends = ir_reshape(ir, port_for_tokens(t, PORT_SPAN_ENDS, NO_VALUE), SHAPE(1, 1, ANY_SIZE, 1));
        Wire visible = LAYER(ir, "Less", port_for_tokens(t, PORT_INDICES, NO_VALUE), ends);
        mask = as_mask(ir, visible);
        ir->failed |= !buffer_append(&t->ports, &(Port){PORT_MASK, .wire = mask}, sizeof(Port));
    }
    Wire result = LAYER_WITH(ir, "ScaledDotProductAttention", "causal=\"false\"",
                             span_heads(t, node, 0, attend->head_count), span_heads(t, node, 1, attend->kv_head_count),
                             span_heads(t, node, 2, attend->kv_head_count), mask, ir_float(ir, attend->scale));
    return tokens_first(ir, result, node->width);
}
