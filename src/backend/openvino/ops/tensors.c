// The ops that move a tensor's elements, or take each alone.
#include "backend/openvino/ops/tensors.h"

Element tensor_element(Type type) {
    static const Element elements[] = {
        [INLAY_F32] = ELEMENT_F32, [INLAY_F16] = ELEMENT_F16, [INLAY_BF16] = ELEMENT_BF16, [INLAY_S32] = ELEMENT_I32,
        [INLAY_S16] = ELEMENT_I16, [INLAY_S8] = ELEMENT_I8,   [INLAY_U8] = ELEMENT_U8};
    return elements[type];
}

static bool is_row_major(const Descriptor *tensor) {
    Descriptor plain = descriptor_plain(tensor);
    return descriptor_equal(tensor, &plain);
}

static int64_t stored_count(const Descriptor *tensor) {
    return (int64_t)descriptor_bytes(tensor) / type_bytes(tensor->type);
}

Shape tensor_wire_shape(const Descriptor *tensor) {
    return is_row_major(tensor) ? tensor_shape(tensor) : SHAPE(stored_count(tensor));
}

// An NPU computes in f16, so it gets only tensors that lose nothing by that.
static bool can_read(const Device *device, const Descriptor *tensor) {
    return tensor->layout == INLAY_LAYOUT_BLOCKED && descriptor_count(tensor) > 0 && stored_count(tensor) < INT32_MAX &&
           (!device->is_npu || tensor->type == INLAY_F16);
}

// A device writes whole buffers, so what lies between a view's elements would be lost.
bool takes_tensors(const Device *device, const Graph *graph, const Node *node) {
    const Descriptor *result = &node->tensor;
    bool takes = can_read(device, result) && descriptor_is_dense(result) && !result->offset &&
                 !result->compensated_axes && !node->updates;
    for (int i = 0; i < MAX_INPUTS; i++)
        takes &= !node->inputs[i] || can_read(device, input_tensor(graph, node, i));
    return takes;
}

// For each element, its place in memory; or if `inverse`, for each place its element, with padding one past the last.
static Wire places_of(Ir *ir, const Descriptor *tensor, bool inverse) {
    Shape shape = inverse ? SHAPE(stored_count(tensor)) : tensor_shape(tensor);
    int32_t *places = ir_allocate(ir, shape_count(shape), sizeof *places), count = (int32_t)descriptor_count(tensor);
    for (int64_t i = 0; places && inverse && i < shape_count(shape); i++)
        places[i] = count;
    int64_t index[MAX_RANK] = {0};
    for (int32_t i = 0; places && i < count; i++, index_next(index, tensor->sizes, tensor->rank)) {
        int32_t place = (int32_t)descriptor_offset(tensor, index);
        places[inverse ? place : i] = inverse ? i : place;
    }
    return ir_constant(ir, ELEMENT_I32, shape, places);
}

static Wire in_order(Translation *t, const Node *node, int index) {
    const Descriptor *tensor = input_tensor(t->graph, node, index);
    Wire x = operand(t, node, index);
    return is_row_major(tensor) ? x : ir_gather(&t->ir, x, places_of(&t->ir, tensor, false), 0);
}

Wire float_operand(Translation *t, const Node *node, int index) {
    if (!node->inputs[index])
        return 0;
    Wire x = in_order(t, node, index);
    return input_tensor(t->graph, node, index)->type == INLAY_F32 ? x : ir_convert(&t->ir, x, ELEMENT_F32);
}

Wire tensor_result(Translation *t, const Node *node, Wire x) {
    Ir *ir = &t->ir;
    Type type = node->tensor.type;
    if (!type_is_float(type)) {
        Wire lowest = ir_float(ir, (float)type_lowest(type));
        x = LAYER(ir, "Select", LAYER(ir, "Greater", x, lowest), x, lowest); // A NaN is not greater.
        x = LAYER_WITH(ir, "Round", "mode=\"half_to_even\"",
                       LAYER(ir, "Minimum", x, ir_float(ir, type_highest_float(type))));
    }
    if (type == INLAY_BF16) // The CPU plugin may convert by cutting bits off.
        x = LAYER(ir, "Select", LAYER(ir, "Less", LAYER(ir, "Abs", x), ir_float(ir, 0x1p100f)), ir_round_bits(ir, x, 8),
                  x);
    return type == INLAY_F32 ? x : ir_convert(ir, x, tensor_element(type));
}

Wire translate_data(Translation *t, const Node *node) {
    return ir_constant(&t->ir, tensor_element(node->tensor.type), tensor_wire_shape(&node->tensor), node->data);
}

Wire translate_view(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    Wire memory = ir_slice(ir, ir_reshape(ir, operand(t, node, 0), SHAPE(ANY_SIZE)), 0, 0, stored_count(&node->tensor));
    return ir_reshape(ir, memory, tensor_wire_shape(&node->tensor));
}

static Wire converted(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    Type from = input_tensor(t->graph, node, 0)->type, to = node->tensor.type;
    if (from == to && !node->inputs[1])
        return in_order(t, node, 0);
    Wire x = float_operand(t, node, 0);
    x = ir_multiply(ir, x, float_operand(t, node, 1));
    if (!type_is_float(to) && node->rounding == INLAY_ROUND_DOWN)
        x = LAYER(ir, "Floor", x);
    else if (!type_is_float(to) && node->rounding == INLAY_ROUND_TO_ZERO)
        x = LAYER(ir, "Select", LAYER(ir, "Less", x, ir_float(ir, 0)), LAYER(ir, "Ceiling", x), LAYER(ir, "Floor", x));
    return tensor_result(t, node, x);
}

Wire translate_reorder(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    Wire x = converted(t, node);
    if (is_row_major(&node->tensor))
        return x;
    Wire zero = ir_zeros(ir, tensor_element(node->tensor.type), SHAPE(1));
    return ir_gather(ir, ir_concat(ir, ir_reshape(ir, x, SHAPE(ANY_SIZE)), zero, 0), places_of(ir, &node->tensor, true),
                     0);
}

// OpenVINO's Pad cannot wrap, so a circular one is a gather along each padded axis.
Wire translate_pad(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Pad *pad = &node->pad;
    const Descriptor *source = input_tensor(t->graph, node, 0), *result = &node->tensor;
    Wire x = in_order(t, node, 0);
    if (!pad->circular) {
        void *fill = ir_allocate(ir, 1, sizeof(float));
        if (fill)
            element_write(result->type, fill, 0, pad->fill);
        return ir_pad(ir, x, shape_from(pad->left, source->rank), shape_from(pad->right, source->rank),
                      ir_constant(ir, tensor_element(result->type), SCALAR, fill));
    }
    for (int axis = 0; axis < source->rank; axis++) {
        int32_t *sources =
            pad->left[axis] || pad->right[axis] ? ir_allocate(ir, result->sizes[axis], sizeof *sources) : NULL;
        for (int64_t i = 0; sources && i < result->sizes[axis]; i++)
            sources[i] = (int32_t)pad_source(pad, axis, i, source->sizes[axis]);
        x = sources ? ir_gather(ir, x, ir_constant(ir, ELEMENT_I32, SHAPE(result->sizes[axis]), sources), axis) : x;
    }
    return x;
}

static Wire mapped(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Map *map = &node->map;
    Wire x = float_operand(t, node, 0), second = float_operand(t, node, 1);
    if (map->softmax)
        return ir_softmax(ir, x, map->axis);
    if (map->op != OP_NORM)
        return ir_elementwise(ir, map->op, x, second, map->factor, map->activation);
    x = ir_normalise(ir, ir_reshape(ir, x, SHAPE(ANY_SIZE, map->span)), map->epsilon, map->centred);
    x = ir_multiply(ir, ir_reshape(ir, x, tensor_shape(&node->tensor)), second);
    return ir_add(ir, x, float_operand(t, node, 2));
}

Wire translate_map(Translation *t, const Node *node) {
    return tensor_result(t, node, mapped(t, node));
}
