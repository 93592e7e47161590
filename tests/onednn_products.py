"""oneDNN's matmul and RNNs. As onednn_layouts explains, they run in a process of their own: this file, as a program.

An operand is a type's name and an array.
"""

import pickle
import subprocess
import sys
from ctypes import c_float, c_int64, c_void_p

from onednn_layouts import DESTINATION, SCALES, SOURCE, TYPES, Argument, call, describe, library, make, numbers

WEIGHTS, BIAS, ANY_TAG, INFERENCE, CONCATENATED, WEIGHTS_QUERY = 33, 41, 1, 96, 3, 131


def ask(function, requests):
    """The function's result for each tuple of arguments."""
    sent = pickle.dumps((function.__name__, requests))
    return pickle.loads(
        subprocess.run([sys.executable, __file__], input=sent, stdout=subprocess.PIPE, check=True).stdout
    )


def layout(operand):
    return describe(operand[0], operand[1].shape)


def memory(engine, operand):
    return make("memory_create", layout(operand), engine, c_void_p(operand[1].ctypes.data))


def execute(engine, description, memories):
    stream, arguments = make("stream_create", engine, 1), (Argument * len(memories))(*memories.items())
    call("primitive_execute", make("primitive_create", description), stream, len(memories), arguments)
    call("stream_wait", stream)


def matmul(engine, a, b, result, scales):
    operands, attributes = {SOURCE: a, WEIGHTS: b, DESTINATION: result}, make("primitive_attr_create")
    if scales is not None:
        operands[SCALES | WEIGHTS] = ("f32", scales)
        call("primitive_attr_set_scales_mask", attributes, WEIGHTS, 2)
    description = make("matmul_primitive_desc_create", engine, layout(a), layout(b), None, layout(result), attributes)
    execute(engine, description, {number: memory(engine, operand) for number, operand in operands.items()})
    return result[1]


def rnn(engine, name, x, weights, bias, result, quantising):
    """From zero states, in two directions. `quantising` is None, or (scale, shift, the weights' scales)."""
    attributes, is_lstm = make("primitive_attr_create"), name == "lstm"
    if quantising:
        scale, shift, scales = quantising
        call("primitive_attr_set_rnn_data_qparams", attributes, c_float(scale), c_float(shift))
        call(
            "primitive_attr_set_rnn_weights_qparams",
            attributes,
            c_int64(scales.size),
            0x18,
            c_void_p(scales.ctypes.data),
        )
    type = TYPES["s8" if quantising else "f32"]
    chosen = make("memory_desc_create_with_tag", 5, numbers(weights[0][1].shape), type, ANY_TAG)
    states, extras = [None] * (1 + is_lstm), [None] * (2 * is_lstm)
    layouts = [layout(x), *states, chosen, chosen, *extras, layout(bias), layout(result), *states]
    description = make(
        name + "_forward_primitive_desc_create", engine, INFERENCE, CONCATENATED, *layouts, 0, attributes
    )
    memories = {SOURCE: memory(engine, x), BIAS: memory(engine, bias), DESTINATION: memory(engine, result)}
    library().dnnl_primitive_desc_query_md.restype = c_void_p
    for index, plain in enumerate(weights):
        packed = c_void_p(library().dnnl_primitive_desc_query_md(description, WEIGHTS_QUERY, index))
        memories[WEIGHTS + index] = make("memory_create", packed, engine, c_void_p(-1))
        reorder = make("reorder_primitive_desc_create", layout(plain), engine, packed, engine, attributes)
        execute(engine, reorder, {SOURCE: memory(engine, plain), DESTINATION: memories[WEIGHTS + index]})
    execute(engine, description, memories)
    return result[1]


if __name__ == "__main__":
    cpu = make("engine_create", 1, c_int64(0))  # Before unpickling loads NumPy.
    wanted, argument_lists = pickle.load(sys.stdin.buffer)
    pickle.dump([globals()[wanted](cpu, *arguments) for arguments in argument_lists], sys.stdout.buffer)
