// A tensor's wire has the tensor's own type. If it is row-major it also has its shape; otherwise it is the memory as it
// lies, in one long axis, and a gather puts the elements in order.
#pragma once

#include "backend/openvino/translate.h"

Element tensor_element(Type type);
Shape tensor_wire_shape(const Descriptor *tensor);

static inline Shape tensor_shape(const Descriptor *tensor) {
    return shape_from(tensor->sizes, tensor->rank);
}

// An input in its shape, as f32; or 0 if it is left out.
Wire float_operand(Translation *t, const Node *node, int index);

// Rounds and saturates f32 values to the node's type, as element_write does.
Wire tensor_result(Translation *t, const Node *node, Wire x);
