"""`inlay.tensor` against NumPy and PyTorch, and the package's declarations against the C headers."""

import ctypes
import re
import subprocess
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from conftest import ROOT
from inlay import Error, _types
from inlay._library import SIGNATURES
from inlay.tensor import Graph, compress_weights, describe, describe_array
from torch.nn import functional


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("f4")


def compute(build, *arrays):
    graph = Graph()
    graph.output(build(graph, *map(graph.input, arrays)))
    return graph.compile(threads=2)(*arrays)[0]


WINDOW = {"strides": (2, 1), "dilations": (1, 2), "before": (1, 2), "after": (1, 2)}
SLIDING = {"stride": (2, 1), "dilation": (1, 2), "padding": (1, 2)}
X, W, GRADIENT = (2, 3, 7, 6), (4, 3, 3, 3), (2, 4, 4, 6)

# The shapes of the inputs, the op, and PyTorch's.
OPS = {
    "reshape": ([(2, 6)], lambda g, x: g.reshape(x, (4, 3)), lambda x: x.reshape(4, 3)),
    "reorder": (
        [(2, 6), (1, 6)],
        lambda g, x, scales: g.reorder(x, describe("s8", (2, 6)), scales, "down"),
        lambda x, scales: (x * scales).floor(),
    ),
    "pad": ([(2, 3)], lambda g, x: g.pad(x, (0, 1), (2, 0), 7), lambda x: functional.pad(x, (1, 0, 0, 2), value=7)),
    "pad_circular": (
        [(2, 3)],
        lambda g, x: g.pad_circular(x, (0, 1), (0, 2)),
        lambda x: functional.pad(x, (1, 2), "circular"),
    ),
    "elementwise": (
        [(2, 3), (1, 3)],
        lambda g, a, b: g.softmax(g.activate(g.scale(g.multiply(g.add(a, b), b), 0.5), "softplus")),
        lambda a, b: functional.softplus((a + b) * b / 2).softmax(1),
    ),
    "norms": (
        [(2, 5), (5,), (5,)],
        lambda g, x, gain, bias: g.rms_norm(g.layer_norm(x, 1, gain, bias, 0.1), gain=gain, epsilon=0.2),
        lambda x, gain, bias: functional.rms_norm(functional.layer_norm(x, (5,), gain, bias, 0.1), (5,), gain, 0.2),
    ),
    "matmul": (
        [(2, 5), (3, 5), (3,)],
        lambda g, a, b, bias: g.matmul(a, b, transpose_b=True, bias=bias, activation="gelu"),
        lambda a, b, bias: functional.gelu(a @ b.T + bias),
    ),
    "inner_product": (
        [(2, 5), (3, 5), (3,)],
        lambda g, x, w, bias: g.inner_product(x, w, bias=bias, activation="tanh"),
        lambda x, w, bias: (x @ w.T + bias).tanh(),
    ),
    "inner_product_data": ([(2, 3), (3, 5)], Graph.inner_product_data_gradient, torch.matmul),
    "inner_product_weights": ([(2, 3), (2, 5)], Graph.inner_product_weights_gradient, lambda d, x: d.T @ x),
    "rnn": (
        [(1, 2, 3), (1, 1, 3, 1, 4), (1, 1, 4, 1, 4), (1, 1, 1, 2, 4)],
        lambda g, x, w, u, h: g.rnn("vanilla", x, w, u, states=h, activation="relu")[1],
        lambda x, w, u, h: (x @ w.squeeze() + h @ u.squeeze()).relu(),
    ),
    "convolution": (
        [X, W, (4,), GRADIENT],
        lambda g, x, w, bias, sum: g.convolution(x, w, WINDOW, bias=bias, sum=sum, activation="relu", ceiling=6),
        lambda x, w, bias, sum: functional.relu6(functional.conv2d(x, w, bias, **SLIDING) + sum),
    ),
    "convolution_data": (
        [GRADIENT, W],
        lambda g, d, w: g.convolution_data_gradient(d, w, describe("f32", X), WINDOW),
        lambda d, w: torch.nn.grad.conv2d_input(X, w, d, **SLIDING),
    ),
    "convolution_weights": (
        [X, GRADIENT],
        lambda g, x, d: g.convolution_weights_gradient(x, d, describe("f32", W), WINDOW),
        lambda x, d: torch.nn.grad.conv2d_weight(x, W, d, **SLIDING),
    ),
    "pooling": (
        [X],
        lambda g, x: g.pooling(x, "average", (2, 3), {"strides": (2, 3)}),
        lambda x: functional.avg_pool2d(x, (2, 3)),
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_op(name):
    shapes, build, reference = OPS[name]
    arrays = [normal(*shape) for shape in shapes]
    np.testing.assert_allclose(compute(build, *arrays), reference(*map(torch.from_numpy, arrays)), atol=2e-5)


def test_arrays_are_used_where_they_lie():
    x, weights, whole = normal(512, 300).T[::2], normal(512, 400), torch.zeros(150, 500)
    graph, out = Graph(), whole.numpy()[:, 50:450]
    graph.output(graph.matmul(graph.input(x), graph.constant(weights.copy())), out)
    program = graph.compile()
    tracemalloc.start()
    program.run(x, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 4
    np.testing.assert_allclose(whole, np.pad(x @ weights, ((0, 0), (50, 50))), atol=2e-4)
    with ThreadPoolExecutor(4) as pool:
        assert all((result == out).all() for (result,) in pool.map(program, [x] * 8))


def test_a_bound_program_keeps_its_arrays_and_sees_their_changes():
    x, graph = normal(64), Graph()
    graph.output(graph.add(graph.input(x), graph.input(x)))
    ones, out = np.ones_like(x), np.empty_like(x)
    run, kept = graph.compile().bind(x, ones, out), weakref.ref(ones)
    del ones
    x *= 2
    run()
    assert kept() is not None and (out == x + 1).all()


def test_blocked_layouts_are_bytes_and_bf16_is_its_bits():
    x, blocked = normal(1, 20, 3, 3), describe("bf16", (1, 20, 3, 3), "nChw16c")
    there, back = Graph(), Graph()
    there.output(there.reorder(there.input(x), blocked), blocked)
    back.output(back.input(blocked), "nhwc")
    (stored,) = there.compile()(x)
    (bits,) = back.compile()(stored)
    assert (stored.dtype, stored.shape) == ("u1", (32 * 9 * 2,))
    np.testing.assert_array_equal(bits, torch.from_numpy(x).bfloat16().view(torch.uint16))
    assert describe_array(bits, "bf16") == describe("bf16", x.shape, "nhwc")
    assert stored.view("u2")[blocked.offset_of((0, 17, 2, 1))] == bits[0, 17, 2, 1]


def test_compressed_weights():
    a, b = normal(3, 64), normal(64, 32)
    found = compute(lambda g, x: g.matmul(x, g.constant(compress_weights(b)), compressed=True), a)
    np.testing.assert_allclose(found, a @ b, atol=2e-5)


def test_nothing_is_converted_or_misread():
    x, graph = normal(4, 4), Graph()
    value = graph.input(x)
    graph.output(graph.scale(value, 2))
    program = graph.compile()
    program(x)
    for cause, attempt in [
        ("argument 0: the array is f32 4x4 ba", lambda: program(x.T)),
        ("float64", lambda: program(x.astype("f8"))),
        (">f4", lambda: program(x.astype(">f4"))),
        ("stride", lambda: program(x[::-1])),
        ("argument 1: the array is read-only", lambda: program.run(x, np.frombuffer(bytes(64), "u1"))),
        ("overlap", lambda: program.run(x, x)),
        ("64", lambda: program(np.zeros(8, "u1"))),
        ("1 inputs", lambda: program()),
        ("uint16", lambda: graph.constant(np.zeros(4, "u2"))),
        ("of this graph", lambda: Graph().scale(value, 2)),
        ("of this graph", lambda: graph.add(value, x)),
        ("2 numbers", lambda: graph.pad(value, [1], [1, 1])),
        ("'gleu' is none of", lambda: graph.activate(value, "gleu")),
        ("no 'stride'", lambda: graph.convolution(value, value, {"stride": [1]})),
    ]:
        with pytest.raises(Error, match=cause):
            attempt()


def test_each_run_sees_the_arrays_as_they_are_then():
    x, out, graph = normal(4, 4), np.empty((4, 4), "f4"), Graph()
    graph.output(graph.scale(graph.input(x), 2))
    program = graph.compile()
    fixed = x + 1
    fixed.flags.writeable = False
    for source in x, x, x + 2, fixed, fixed, x, x:
        program.run(source, out)
        assert (out == source * 2).all()
    out.flags.writeable = False
    with pytest.raises(Error, match="argument 1: the array is read-only"):
        program.run(x, out)
    with pytest.raises(TypeError, match="argument 0 must be a NumPy array, not a list"):
        program.run([1], out)
    with pytest.raises(Error, match="overlap"):
        program.bind(x, x)()


def test_the_declarations_match_the_headers():
    structs = [kind for kind in vars(_types).values() if hasattr(kind, "_fields_")]
    lines = ["#include <inlay/tensor.h>", "#include <stddef.h>"]
    for struct in structs:
        name = "inlay" + re.sub("([A-Z])", r"_\1", struct.__name__).lower()
        lines.append(f'_Static_assert(sizeof({name}) == {ctypes.sizeof(struct)}, "");')
        for field, _ in struct._fields_:
            offset = getattr(struct, field).offset
            lines.append(f'_Static_assert(offsetof({name}, {field.removesuffix("_id")}) == {offset}, "");')
    command = ["gcc", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)

    def declared(text):
        if "*" in text:
            return "P"
        kinds = {"uint64_t": "L", "int64_t": "l", "float": "f", "double": "d", "void": None}
        return kinds.get(text.split()[0], "i")

    def bound(kind):
        return kind and (kind._type_.replace("z", "P") if isinstance(kind._type_, str) else "P")

    headers = "".join(path.read_text() for path in (ROOT / "include/inlay").iterdir())
    for name, ((result, _), arguments) in SIGNATURES.items():
        gives, takes = re.search(rf"^(\w[\w *]*)\binlay_{name}\(([^)]*)\);", headers, re.MULTILINE).groups()
        expected = [gives, *(takes.split(",") if takes != "void" else [])]
        assert list(map(bound, [result, *arguments])) == list(map(declared, expected)), name
