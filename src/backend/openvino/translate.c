#include "backend/openvino/translate.h"

#include "backend/openvino/ops/tensors.h"
#include "graph/ops.h"

// The NPU's compiler unrolls loops, which would repeat a layer for every token.
static bool takes_loops(const Device *device, const Graph *graph, const Node *node) {
    return !device->is_npu && (!node_is_tensor(node) || takes_tensors(device, graph, node));
}

// The plugins would widen F8 to four times its size.
static bool takes_weights(const Device *device, const Graph *graph, const Node *node) {
    (void)device, (void)graph;
    bool takes = node->op != OP_LOOKUP || !node->lookup.table->scales.data;
    for (int i = 0; node->op == OP_MATMUL && i < node->matmul.count; i++)
        takes &= !node->matmul.projections[i].weight->scales.data;
    return takes;
}

static Wire translate_first_input(Translation *t, const Node *node) {
    return operand(t, node, 0);
}

// A store and angles have no layers of their own: their users read their parameters. Nor have arguments and results.
static const struct {
    Translator *translate;
    Condition *takes; // NULL if every device does.
} translators[OP_COUNT] = {
    [OP_CONSTANT] = {translate_constant, NULL},
    [OP_LOOKUP] = {translate_lookup, takes_weights},
    [OP_MATMUL] = {translate_matmul, takes_weights},
    [OP_NORM] = {translate_norm, NULL},
    [OP_ROPE] = {translate_rope, NULL},
    [OP_ATTEND] = {translate_attend, NULL},
    [OP_CONVOLVE] = {translate_convolve, NULL},
    [OP_LINEAR_ATTEND] = {translate_linear_attend, takes_loops},
    [OP_ROUTE] = {translate_route, NULL},
    [OP_ROUTED] = {translate_routed, takes_routed},
    [OP_MIX] = {translate_mix, NULL},
    [OP_JOIN] = {translate_join, NULL},
    [OP_SCAN] = {translate_scan, takes_loops},
    [OP_ADD] = {translate_elementwise, NULL},
    [OP_MULTIPLY] = {translate_elementwise, NULL},
    [OP_BLEND] = {translate_blend, NULL},
    [OP_SCALE] = {translate_elementwise, NULL},
    [OP_ACTIVATE] = {translate_elementwise, NULL},
    [OP_SLICE] = {translate_slice, NULL},
    [OP_WANTED] = {translate_wanted, NULL},
    [OP_QUANTISE] = {translate_first_input, NULL},
    [OP_INPUT] = {translate_input, NULL},
    [OP_ATTEND_SPAN] = {translate_attend_span, NULL},
    [OP_POOL] = {translate_pool, NULL},
    [OP_DATA] = {translate_data, NULL},
    [OP_VIEW] = {translate_view, NULL},
    [OP_REORDER] = {translate_reorder, takes_tensors},
    [OP_GEMM] = {translate_gemm, takes_gemm},
    [OP_RNN] = {translate_rnn, takes_loops},
    [OP_PAD] = {translate_pad, takes_tensors},
    [OP_MAP] = {translate_map, takes_tensors},
    [OP_CONVOLUTION] = {translate_convolution, takes_convolution},
    [OP_WINDOW_POOL] = {translate_window_pool, takes_tensors},
};

bool translator_takes(const Device *device, const Graph *graph, const Node *node) {
    if (!translators[node->op].translate)
        return node->op == OP_STORE || node->op == OP_ANGLES;
    return !translators[node->op].takes || translators[node->op].takes(device, graph, node);
}

Sizes any_sizes(void) {
    return (Sizes){{1, ANY_SIZE, ANY_SIZE}, {ANY_SIZE, ANY_SIZE, ANY_SIZE}, .joins_past = true};
}

Wire port_find(const Translation *t, PortKind kind, Value value, bool is_output) {
    const Port *ports = BUFFER_ITEMS(&t->ports, Port);
    for (size_t i = 0; i < BUFFER_COUNT(&t->ports, Port); i++)
        if (ports[i].kind == kind && ports[i].value == value && ports[i].is_output == is_output)
            return ports[i].wire;
    return 0;
}

static Wire add_port(Translation *t, Port port) {
    if (t->connect)
        port.wire = t->connect(t, port);
    else if (port.is_output)
        ir_result(&t->ir, port.wire);
    else
        port.wire = ir_parameter(&t->ir, port.type, port.shape, NULL);
    t->ir.failed |= !buffer_append(&t->ports, &port, sizeof port);
    return port.wire;
}

Wire port_in(Translation *t, PortKind kind, Value value, Element type, Shape shape) {
    Wire known = port_find(t, kind, value, false);
    return known ? known : add_port(t, (Port){kind, value, type, shape, .is_output = false});
}

Wire port_for_tokens(Translation *t, PortKind kind, Value value) {
    return port_in(t, kind, value, ELEMENT_I32, SHAPE(t->sizes.rows[ROWS_TOKENS]));
}

void port_out(Translation *t, PortKind kind, Value value, Shape shape, Wire x) {
    if (!port_find(t, kind, value, true))
        add_port(t, (Port){kind, value, ELEMENT_F32, shape, true, x});
}

static Port value_port(const Translation *t, Value value) {
    const Node *node = graph_node(t->graph, value);
    if (node_is_tensor(node))
        return (Port){PORT_VALUE, value, tensor_element(node->tensor.type), .shape = tensor_wire_shape(&node->tensor)};
    return (Port){PORT_VALUE, value, ELEMENT_F32, .shape = SHAPE(t->sizes.rows[node->rows], node->width)};
}

Wire wire_of(Translation *t, Value value) {
    if (!value || t->wires[value])
        return t->wires[value];
    const Node *node = graph_node(t->graph, value);
    return t->wires[value] = part_imports(t->plan, t->part, value) ? add_port(t, value_port(t, value))
                                                                   : translators[node->op].translate(t, node);
}

Wire wanted_rows(Translation *t, Wire x) {
    return ir_gather(&t->ir, x, port_in(t, PORT_WANTED, NO_VALUE, ELEMENT_I32, SHAPE(t->sizes.rows[ROWS_WANTED])), 0);
}

Wire is_real_token(Translation *t) {
    Wire indices = ir_reshape(&t->ir, port_for_tokens(t, PORT_INDICES, NO_VALUE), SHAPE(ANY_SIZE, 1));
    return LAYER(&t->ir, "Less", indices, port_in(t, PORT_COUNT, NO_VALUE, ELEMENT_I32, SHAPE(1)));
}

bool translate_part(Translation *t, Buffer *xml, Error *error) {
    t->graph = &t->plan->graph;
    if (!(t->wires = ir_allocate(&t->ir, graph_size(t->graph), sizeof *t->wires)))
        return fail_memory(error);
    for (Value value = t->part->first; value < t->part->end; value++) {
        // A matmul waits for its readers, which may want only some of its projections.
        bool waits = graph_node(t->graph, value)->op == OP_MATMUL && !part_exports(t->plan, t->part, value);
        if (waits || plan_is_borrowed(t->plan, value))
            continue;
        Port port = value_port(t, value);
        port.wire = wire_of(t, value);
        port.is_output = true;
        if (part_exports(t->plan, t->part, value))
            add_port(t, port);
    }
    return ir_finish(&t->ir, xml, error);
}

void translation_free(Translation *t) {
    ir_free(&t->ir);
    buffer_free(&t->ports);
}
