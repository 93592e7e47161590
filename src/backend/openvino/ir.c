#include "backend/openvino/ir.h"

#include <inttypes.h>
#include <stdio.h>

// Ports of one layer share their ids' range, and no layer has this many inputs.
enum { FIRST_OUTPUT_PORT = 100, WEIGHT_ALIGNMENT = 64 };

Shape shape_from(const int64_t *sizes, int rank) {
    Shape shape = {rank, {0}};
    memcpy(shape.sizes, sizes, rank * sizeof *sizes);
    return shape;
}

Shape shape_join(Shape a, Shape b) {
    memcpy(a.sizes + a.rank, b.sizes, b.rank * sizeof *b.sizes);
    a.rank += b.rank;
    return a;
}

Shape shape_with(Shape shape, int64_t size) {
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = shape.sizes[axis] == ANY_SIZE ? size : shape.sizes[axis];
    return shape;
}

int64_t shape_count(Shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.sizes[axis];
    return count;
}

void ir_free(Ir *ir) {
    buffer_free(&ir->layers);
    buffer_free(&ir->edges);
    buffer_free(&ir->pieces);
    arena_free(&ir->arena);
}

static void append_network(const Ir *ir, Buffer *xml) {
    buffer_print(xml, "<layers>\n%s</layers>\n<edges>\n%s</edges>\n", buffer_text(&ir->layers).data,
                 buffer_text(&ir->edges).data);
    xml->failed |= ir->failed || ir->layers.failed || ir->edges.failed || ir->pieces.failed;
}

bool ir_finish(const Ir *ir, Buffer *xml, Error *error) {
    buffer_print(xml, "<?xml version=\"1.0\"?>\n<net name=\"inlay\" version=\"11\">\n");
    append_network(ir, xml);
    buffer_print(xml, "</net>\n");
    return !xml->failed || fail_memory(error);
}

void *ir_allocate(Ir *ir, size_t count, size_t size) {
    void *memory = arena_allocate(&ir->arena, count + 1, size);
    ir->failed |= !memory;
    return memory;
}

const char *ir_text(Ir *ir, const char *format, ...) {
    char text[512]; // Attributes are a few lists of numbers.
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *copy = arena_copy(&ir->arena, text_of(text));
    ir->failed |= !copy;
    return copy ? copy : "";
}

const char *ir_list(Ir *ir, Shape list) {
    const char *text = "";
    for (int i = 0; i < list.rank; i++)
        text = ir_text(ir, "%s%s%" PRId64, text, i ? "," : "", list.sizes[i]);
    return text;
}

const char *element_name(Element type) {
    static const char *const names[] = {[ELEMENT_BF16] = "bf16", [ELEMENT_F16] = "f16", [ELEMENT_F32] = "f32",
                                        [ELEMENT_I8] = "i8",     [ELEMENT_I16] = "i16", [ELEMENT_I32] = "i32",
                                        [ELEMENT_I64] = "i64",   [ELEMENT_U4] = "u4",   [ELEMENT_U8] = "u8"};
    return names[type];
}

static int layer_of(Wire wire) {
    return wire / MAX_LAYER_OUTPUTS;
}

// The reader works out every port's type and shape again, so none is written.
Wire ir_layer(Ir *ir, Layer layer, const Wire *inputs, int input_count) {
    int id = ++ir->layer_count;
    Buffer *out = &ir->layers;
    buffer_print(out, "<layer id=\"%d\" name=\"%s\" type=\"%s\" version=\"%s\"><data %s/><input>", id,
                 layer.name ? layer.name : ir_text(ir, "%s.%d", layer.type, id), layer.type,
                 layer.opset ? layer.opset : "opset16", layer.attributes ? layer.attributes : "");
    for (int i = 0; i < input_count; i++) {
        buffer_print(out, "<port id=\"%d\"/>", i);
        buffer_print(&ir->edges, "<edge from-layer=\"%d\" from-port=\"%d\" to-layer=\"%d\" to-port=\"%d\"/>\n",
                     layer_of(inputs[i]), FIRST_OUTPUT_PORT + inputs[i] % MAX_LAYER_OUTPUTS, id, i);
    }
    buffer_print(out, "</input><output>");
    for (int i = 0; i < layer.outputs; i++)
        buffer_print(out, "<port id=\"%d\" precision=\"UNSPECIFIED\"%s/>", FIRST_OUTPUT_PORT + i,
                     layer.name ? ir_text(ir, " names=\"%s\"", layer.name) : "");
    buffer_print(out, "</output>%s</layer>\n", layer.body ? layer.body : "");
    return id * MAX_LAYER_OUTPUTS;
}

static const char *typed(Ir *ir, Element type, Shape shape) {
    return ir_text(ir, "element_type=\"%s\" shape=\"%s\"", element_name(type), ir_list(ir, shape));
}

Wire ir_parameter(Ir *ir, Element type, Shape shape, const char *name) {
    return ir_layer(ir, (Layer){"Parameter", typed(ir, type, shape), .name = name, .outputs = 1}, NULL, 0);
}

int ir_result(Ir *ir, Wire x) {
    return layer_of(ir_layer(ir, (Layer){.type = "Result"}, &x, 1));
}

size_t ir_reserve(Ir *ir, size_t size) {
    size_t offset = ir->weights_size;
    ir->weights_size += round_up((int64_t)size, WEIGHT_ALIGNMENT);
    return offset;
}

void ir_add_piece(Ir *ir, Piece piece) {
    buffer_append(&ir->pieces, &piece, sizeof piece);
}

static size_t stored_bytes(Element type, Shape shape) {
    static const int bits[] = {
        [ELEMENT_BF16] = 16, [ELEMENT_F16] = 16, [ELEMENT_F32] = 32, [ELEMENT_I8] = 8, [ELEMENT_I16] = 16,
        [ELEMENT_I32] = 32,  [ELEMENT_I64] = 64, [ELEMENT_U4] = 4,   [ELEMENT_U8] = 8};
    return divide_up(shape_count(shape) * bits[type], 8);
}

Wire ir_stored(Ir *ir, Element type, Shape shape, size_t offset) {
    const char *place =
        ir_text(ir, "%s offset=\"%zu\" size=\"%zu\"", typed(ir, type, shape), offset, stored_bytes(type, shape));
    return ir_layer(ir, (Layer){"Const", place, "opset1", .outputs = 1}, NULL, 0);
}

Wire ir_constant(Ir *ir, Element type, Shape shape, const void *bytes) {
    Piece piece = {.size = stored_bytes(type, shape), .bytes = bytes};
    piece.offset = ir_reserve(ir, piece.size);
    ir_add_piece(ir, piece);
    return ir_stored(ir, type, shape, piece.offset);
}

Wire ir_zeros(Ir *ir, Element type, Shape shape) {
    return ir_stored(ir, type, shape, ir_reserve(ir, stored_bytes(type, shape) + 1));
}

static Wire copied(Ir *ir, Element type, Shape shape, const void *bytes) {
    void *copy = ir_allocate(ir, stored_bytes(type, shape), 1);
    return ir_constant(ir, type, shape, copy ? memcpy(copy, bytes, stored_bytes(type, shape)) : NULL);
}

Wire ir_float(Ir *ir, float value) {
    return copied(ir, ELEMENT_F32, SCALAR, &value);
}

Wire ir_integer(Ir *ir, int32_t value) {
    return copied(ir, ELEMENT_I32, SCALAR, &value);
}

Wire ir_sizes(Ir *ir, Shape list) {
    return copied(ir, ELEMENT_I64, SHAPE(list.rank), list.sizes);
}

Wire ir_count_up(Ir *ir, int count) {
    int32_t *numbers = ir_allocate(ir, count, sizeof *numbers);
    for (int i = 0; numbers && i < count; i++)
        numbers[i] = i;
    return ir_constant(ir, ELEMENT_I32, SHAPE(count), numbers);
}

static const char *sliced(const Loop *loop) {
    return loop->backwards ? "axis=\"0\" start=\"-1\" end=\"0\" stride=\"-1\" part_size=\"1\""
                           : "axis=\"0\" start=\"0\" end=\"-1\" stride=\"1\" part_size=\"1\"";
}

static Wire loop_input(Loop *loop, Wire outer, Shape shape, const char *attributes) {
    Wire inner = ir_parameter(loop->ir, ELEMENT_F32, shape, NULL);
    buffer_print(&loop->port_map, "<input external_port_id=\"%d\" internal_layer_id=\"%d\" %s/>", loop->input_count,
                 layer_of(inner), attributes);
    loop->inputs[loop->input_count++] = outer;
    return inner;
}

Loop loop_begin(Ir *ir, Wire first_state, Shape shape, bool backwards) {
    Loop loop = {ir, ir->layers, ir->edges, .backwards = backwards};
    ir->layers = ir->edges = (Buffer){0};
    buffer_print(&loop.port_map, "<port_map>");
    loop.state = loop_input(&loop, first_state, shape, "");
    return loop;
}

Wire loop_row(Loop *loop, Wire rows, Shape shape) {
    return loop_input(loop, rows, shape, sliced(loop));
}

Wire loop_whole(Loop *loop, Wire x, Shape shape) {
    return loop_input(loop, x, shape, "");
}

Wire loop_end(Loop *loop, Wire row, Wire next_state) {
    Ir *ir = loop->ir;
    Buffer *body = &loop->port_map;
    int row_layer = ir_result(ir, row), state_layer = ir_result(ir, next_state);
    buffer_print(body,
                 "<output external_port_id=\"%d\" internal_layer_id=\"%d\" %s/>"
                 "<output external_port_id=\"%d\" internal_layer_id=\"%d\"/></port_map>"
                 "<back_edges><edge from-layer=\"%d\" to-layer=\"%d\"/></back_edges><body>",
                 FIRST_OUTPUT_PORT, row_layer, sliced(loop), FIRST_OUTPUT_PORT + 1, state_layer, state_layer,
                 layer_of(loop->state));
    append_network(ir, body);
    buffer_print(body, "</body>");
    buffer_free(&ir->layers);
    buffer_free(&ir->edges);
    ir->layers = loop->outer_layers;
    ir->edges = loop->outer_edges;
    ir->failed |= body->failed;
    Wire rows =
        ir_layer(ir, (Layer){"TensorIterator", .body = body->data, .outputs = 2}, loop->inputs, loop->input_count);
    buffer_free(body);
    return rows;
}
