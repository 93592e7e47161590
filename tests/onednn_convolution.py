"""oneDNN's convolution. Like onednn_layouts.py it is a program: it takes and gives pickled lists."""

import ctypes
import pickle
import sys

import onednn_layouts as onednn
from onednn_layouts import call, make, numbers

WEIGHTS, BIAS, FORWARD_INFERENCE, DIRECT = 33, 41, 96, 1
NAMES = {"x": onednn.SOURCE, "weights": WEIGHTS, "result": onednn.DESTINATION, "bias": BIAS}
NAMES["scales"] = onednn.SCALES | WEIGHTS


def convolve(operands, strides, dilations, before, after):
    """Each operand is (type, sizes, row-major bytes)."""
    engine, stream = onednn.engine_and_stream()
    attributes, layouts, buffers = make("primitive_attr_create"), {}, {}
    if "scales" in operands:
        grouped = len(operands["weights"][1]) > len(operands["x"][1])
        call("primitive_attr_set_scales_mask", attributes, WEIGHTS, 3 if grouped else 1)
    for name, (type, sizes, data) in operands.items():
        layouts[NAMES[name]] = make(
            "memory_desc_create_with_strides", len(sizes), numbers(sizes), onednn.TYPES[type], None
        )
        buffers[NAMES[name]] = ctypes.create_string_buffer(data, len(data))
    tensors = [layouts.get(number) for number in (onednn.SOURCE, WEIGHTS, BIAS, onednn.DESTINATION)]
    window = map(numbers, (strides, [dilation - 1 for dilation in dilations], before, after))
    settings = engine, FORWARD_INFERENCE, DIRECT, *tensors, *window, attributes
    primitive = make("primitive_create", make("convolution_forward_primitive_desc_create", *settings))
    arguments = [
        onednn.Argument(number, make("memory_create", layouts[number], engine, buffer))
        for number, buffer in buffers.items()
    ]
    call("primitive_execute", primitive, stream, len(arguments), (onednn.Argument * len(arguments))(*arguments))
    call("stream_wait", stream)
    call("primitive_destroy", primitive)
    return buffers[onednn.DESTINATION].raw


if __name__ == "__main__":
    pickle.dump([convolve(*job) for job in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
