// A model that stands alone: its one input is token ids, and its cache is OpenVINO's variables.
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "backend/openvino/folders.h"
#include "backend/openvino/openvino.h"
#include "backend/openvino/translate.h"
#include "base/memory.h"

typedef struct {
    Translation translation;
    Wire tokens, count, indices; // As i32.
    Wire positions;              // 0 until they are needed.
} Export;

static const char *variable_name(Ir *ir, Port port) {
    static const char *const names[] = {[PORT_POSITIONS] = "length",
                                        [PORT_STATE] = "state",
                                        [PORT_KEYS] = "keys",
                                        [PORT_VALUES] = "values",
                                        [PORT_HELD] = "positions"};
    return ir_text(ir, "variable_id=\"%s.%d\"", names[port.kind], port.value);
}

// An encoder reads each text whole, so it keeps nothing for the next.
static Wire read_variable(Export *export, Port port, Wire first) {
    Ir *ir = &export->translation.ir;
    if (export->translation.plan->reads_spans)
        return first;
    return LAYER_WITH(ir, "ReadValue",
                      ir_text(ir, "%s variable_type=\"%s\" variable_shape=\"%s\"", variable_name(ir, port),
                              element_name(port.type), ir_list(ir, port.shape)),
                      first);
}

static Wire assign(Export *export, Port port, Wire x) {
    Ir *ir = &export->translation.ir;
    return export->translation.plan->reads_spans ? x : LAYER_WITH(ir, "Assign", variable_name(ir, port), x);
}

static Wire positions_of(Export *export) {
    Ir *ir = &export->translation.ir;
    if (!export->positions) {
        Port port = {PORT_POSITIONS, .type = ELEMENT_I32, .shape = SHAPE(1)};
        Wire length = read_variable(export, port, ir_zeros(ir, ELEMENT_I32, SHAPE(1)));
        assign(export, port, ir_add(ir, length, export->count));
        export->positions = ir_add(ir, export->indices, length);
    }
    return export->positions;
}

static Wire zeros_for_tokens(Export *export) {
    return ir_expand(&export->translation.ir, ir_integer(&export->translation.ir, 0), export->count);
}

static Wire turns(Export *export, const Rope *rope, PortKind kind) {
    Ir *ir = &export->translation.ir;
    float *frequencies = ir_allocate(ir, rope->head_size, sizeof(float)),
          *factors = ir_allocate(ir, rope->head_size, sizeof(float));
    for (int i = 0; frequencies && factors && i < rope->head_size; i++) {
        RopeColumn column = rope_column(rope, i);
        frequencies[i] = column.pair < 0 ? 0 : rope->frequencies[column.pair];
        factors[i] = column.pair < 0 ? 1 : kind == PORT_COSINES ? rope->magnitude : column.factor;
    }
    Wire positions = ir_reshape(ir, ir_convert(ir, positions_of(export), ELEMENT_F32), SHAPE(ANY_SIZE, 1, 1));
    Wire angles = ir_multiply(ir, positions, ir_constant(ir, ELEMENT_F32, SHAPE(rope->head_size), frequencies));
    Wire turned = LAYER(ir, kind == PORT_COSINES ? "Cos" : "Sin", angles);
    return ir_multiply(ir, turned, ir_constant(ir, ELEMENT_F32, SHAPE(rope->head_size), factors));
}

// The past starts with one slot that nothing sees, and an image's stays so.
static Wire past(Export *export, Port port, const Store *store) {
    Ir *ir = &export->translation.ir;
    Wire first = port.kind == PORT_HELD ? ir_reshape(ir, ir_integer(ir, NO_POSITION), SHAPE(1))
                                        : ir_zeros(ir, port.type, shape_with(port.shape, 1));
    if (store->image_size)
        return first;
    Wire read = read_variable(export, port, first);
    if (port.kind == PORT_HELD)
        assign(export, port, ir_concat(ir, read, positions_of(export), 0));
    return read;
}

static Wire input(Export *export, Port port, const Node *node) {
    Ir *ir = &export->translation.ir;
    switch (port.kind) {
    case PORT_LOOKUP:
        if (node->lookup.by_image || node->lookup.by_type)
            return zeros_for_tokens(export);
        return node->lookup.by_position ? positions_of(export) : export->tokens;
    case PORT_INPUTS:
        return ir_zeros(ir, port.type, shape_with(port.shape, 1));
    case PORT_COSINES:
    case PORT_SINES:
        return turns(export, &node->rope, port.kind);
    case PORT_WANTED:
    case PORT_INDICES:
        return export->indices;
    case PORT_COUNT:
    case PORT_SPAN_ENDS:
        return export->count;
    case PORT_POSITIONS:
        return positions_of(export);
    case PORT_ENDS:
        return ir_add(ir, positions_of(export), ir_integer(ir, 1));
    case PORT_STATE:
        return read_variable(export, port, ir_zeros(ir, port.type, port.shape));
    case PORT_KEYS:
    case PORT_VALUES:
    case PORT_HELD:
        return past(export, port, &node->store);
    default:
        return zeros_for_tokens(export);
    }
}

// An encoder's rows are all the same, so it gives one.
static Wire output(Export *export, Wire x, int width) {
    Ir *ir = &export->translation.ir;
    bool pools = export->translation.plan->reads_spans;
    Wire inputs[] = {pools ? ir_slice(ir, x, 0, 0, 1) : x,
                     ir_sizes(ir, pools ? SHAPE(1, width) : SHAPE(1, ANY_SIZE, width))};
    Layer named = {"Reshape", "special_zero=\"false\"", .name = pools ? "embedding" : "logits", .outputs = 1};
    ir_result(ir, ir_layer(ir, named, inputs, COUNT_OF(inputs)));
    return x;
}

static Wire connect(Translation *t, Port port) {
    Export *export = (Export *)t;
    const Node *node = graph_node(t->graph, port.value ? port.value : 1);
    if (!port.is_output)
        return input(export, port, node);
    if (port.kind == PORT_VALUE)
        return output(export, port.wire, node->width);
    if (port.kind == PORT_STATE)
        return assign(export, port, port.wire);
    return assign(export, port,
                  ir_concat(&t->ir, port_find(t, port.kind, port.value, false), port.wire, slot_axis(port.kind)));
}

static void add_tokens(Export *export) {
    Ir *ir = &export->translation.ir;
    Wire ids = ir_parameter(ir, ELEMENT_I64, SHAPE(1, ANY_SIZE), "input_ids");
    export->tokens = ir_convert(ir, ir_reshape(ir, ids, SHAPE(ANY_SIZE)), ELEMENT_I32);
    export->count = ir_convert(ir, ir_size_of(ir, ids, 1), ELEMENT_I32);
    export->indices = LAYER_WITH(ir, "Range", "output_type=\"i32\"", ir_integer(ir, 0),
                                 ir_reshape(ir, export->count, SCALAR), ir_integer(ir, 1));
}

// Other exporters use the same names, and an old graph would run new weights without complaint.
static bool choose_path(char path[PATH_MAX], const char *folder, const char *extension, Error *error) {
    if (snprintf(path, PATH_MAX, "%s/openvino_model.%s", folder, extension) >= PATH_MAX)
        return fail(error, "the folder's name is too long");
    return access(path, F_OK) != 0 || fail(error, "%s exists: remove it, or choose another folder", path);
}

// Under another name until it is whole.
static bool write_file(const char *path, const void *bytes, size_t size, Error *error) {
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.part", path);
    FILE *file = fopen(draft, "wbe");
    bool written = file && fwrite(bytes, 1, size, file) == size;
    if (file && fclose(file) == 0 && written && rename(draft, path) == 0)
        return true;
    error_set(error, "cannot write %s: %s", path, strerror(errno));
    unlink(draft);
    return false;
}

static bool write_model(const Ir *ir, Text xml, const char *folder, int threads, Error *error) {
    char xml_path[PATH_MAX], weights_path[PATH_MAX];
    if (!choose_path(xml_path, folder, "xml", error) || !choose_path(weights_path, folder, "bin", error))
        return false;
    uint8_t *weights = memory_reserve(ir->weights_size);
    bool done = (weights || fail_memory(error)) && make_folders(folder, error) &&
                ir_fill_weights(ir, weights, threads, error) &&
                write_file(weights_path, weights, ir->weights_size, error);
    memory_release(weights, ir->weights_size);
    if (done && !write_file(xml_path, xml.data, xml.length, error))
        unlink(weights_path);
    return !failed(error);
}

bool openvino_export(const Graph *graph, const char *folder, int threads, Error *error) {
    Plan plan = {0};
    Export export = {.translation = {&plan, .sizes = any_sizes(), .connect = connect}};
    Buffer xml = {0};
    bool done = plan_make(&plan, graph, error) &&
                (plan.part_count == 1 || fail(error, "OpenVINO cannot hold F8 weights, NVFP4 with a scale for each "
                                                     "matrix, or one layer's experts in several formats"));
    if (done) {
        export.translation.part = plan.parts;
        add_tokens(&export);
        done = translate_part(&export.translation, &xml, error) &&
               write_model(&export.translation.ir, buffer_text(&xml), folder, threads, error);
    }
    buffer_free(&xml);
    translation_free(&export.translation);
    plan_free(&plan);
    return done;
}
