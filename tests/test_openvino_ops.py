"""Every op on OpenVINO's CPU device, against the reference backend."""

import itertools
from ctypes import c_double, c_int32

import gguf
import numpy as np
import pytest
import test_convolution as windows
import test_matmul as products
import test_rnn as networks
from tensors import ACTIVATIONS, Graph, describe, guarded, rounded

pytestmark = pytest.mark.usefixtures("openvino")

# Groups of tests/backends, with their own bounds.
GROUPS = [
    "lookup",
    "arithmetic",
    "slices",
    "activations",
    "norms",
    "rope",
    "blend",
    "rounded_inputs",
    "stored_orders",
    "routes",
    "routed_matmuls",
    "mixes",
    "joins",
    "attention",
    "capped_attention_and_sinks",
    "bidirectional_attention",
    "span_attention",
    "pooling",
    "convolve",
    "scan",
    "linear_attention",
]
STATIC_GROUPS = ["rope", "routed_matmuls", "bidirectional_attention", "pooling", "convolve", "scan", "linear_attention"]


@pytest.mark.parametrize(
    ("group", "backend"), [*((g, "openvino") for g in GROUPS), *((g, "openvino,static") for g in STATIC_GROUPS)]
)
def test_ops_of_models(driver, group, backend):
    result = driver("check_backends").run(group, backend)
    assert result.returncode == 0, result.stdout + result.stderr


def places(graph, backend="openvino"):
    return [line[3:-1] for line in graph.dump(backend=backend).splitlines() if line.startswith("on ")]


def assert_alike(graph, *inputs, error=0, split=("openvino:CPU",)):
    """`error` is a share of each result's largest magnitude."""
    assert places(graph) == list(split)
    found, expected = (graph.compile(backend, 1).compute(*inputs) for backend in ("openvino", "reference"))
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        bound = error * np.abs(theirs.astype("f8")).max()
        np.testing.assert_allclose(ours.astype("f8"), theirs.astype("f8"), 0, bound, err_msg=f"result {index}")


def values(type, *shape):
    if type[0] in "su":
        return products.integers(type, *shape)
    return products.floats(type, *shape)


def constant(graph, type, *shape):
    return graph.constant(describe(type, shape), values(type, *shape))


@pytest.mark.parametrize("type", ["f32", "f16", "bf16", "s32", "s16", "s8", "u8"])
def test_pad_in_both_modes(type):
    graph, shape = Graph(), (2, 3, 1, 5)
    x = graph.input(describe(type, shape))
    for left, right in [([1, 0, 2, 11], [0, 7, 3, 1]), ([0] * 4, [0] * 4)]:
        graph.output(graph.op("pad", x, left, right, c_double(101)))
        graph.output(graph.op("pad_circular", x, left, right))
    assert_alike(graph, values(type, *shape))


def test_reorders_and_reshapes():
    graph, shape = Graph(), (2, 19, 3, 4)
    x = graph.input(describe("f32", [3, 21, 3, 4], "nhwc").view(shape, [1, 2, 0, 0]))
    scales = graph.constant(describe("f32", [1, 19, 1, 1]), np.arange(19) * 16.5)
    tags = itertools.cycle(["nChw16c", None, "nhwc", "OIhw4i16o4i"])
    for type, rounding in [*itertools.product(["s32", "s16", "s8", "u8"], range(3)), ("f16", 0), ("bf16", 0)]:
        layout = describe(type, shape, next(tags))
        graph.output(graph.op("reorder", x, layout, scales, rounding), layout)
    graph.output(graph.op("reshape", x, 2, [6, 76]))
    assert_alike(graph, np.round(values("f32", *shape) * 8) / 4)


@pytest.mark.parametrize("type", products.EPSILON)
def test_elementwise_ops_softmax_and_norms(type):
    graph, shape = Graph(), (3, 5, 19)
    x, gain = graph.input(describe(type, shape)), constant(graph, type, 5, 19)
    results = [graph.op("activate", x, activation) for activation in range(1, len(ACTIVATIONS))]
    results += [graph.op(name, x, constant(graph, type, 3, 1, 19)) for name in ("add", "multiply")]
    results += [graph.op("scale", x, 0.3), graph.op("softmax", x, 1), graph.op("softmax", x, 2)]
    results += [graph.op("layer_norm", x, 1, gain, gain, 0.01), graph.op("rms_norm", x, 2, 0, 0.01)]
    for result in results:
        graph.output(result)
    assert_alike(graph, values(type, *shape), error=max(2 * products.EPSILON[type], 100 * 2**-24))


def test_float_matmuls():
    graph = Graph()
    a, bias = graph.input(describe("f32", [4, 3, 37])), constant(graph, "f32", 9)
    for shape, options in [
        ((37, 9), {"bias": bias, "activation": ACTIVATIONS.index("gelu")}),
        ((4, 9, 37), {"transpose_b": 1}),
        ((1, 3, 9), {"transpose_a": 1}),
        ((3, 37, 9), {"einsum": 1}),
    ]:
        graph.output(graph.op("matmul", a, constant(graph, "f16", *shape), products.Options(**options)))
    assert_alike(graph, values("f32", 4, 3, 37), error=100 * 2**-24)


@pytest.mark.parametrize(("type", "scaled"), [("s8", False), ("u8", False), ("u8", True)])
def test_integer_matmuls(type, scaled):
    """Sums are exact. The two scales may be multiplied first."""
    graph, depth = Graph(), 1301
    a, b = graph.input(describe(type, [5, depth])), values("s8", depth, 7)
    b[:, 0] = 127  # With u8, a sum that f32 cannot hold.
    b = graph.constant(describe("s8", b.shape), b)
    scales = {"scales": constant(graph, "f32", 7), "token_scales": constant(graph, "f32", 5)}
    options = products.Options(bias=constant(graph, "s32", 7), **(scales if scaled else {}))
    graph.output(graph.op("matmul", a, b, options))
    assert_alike(graph, values(type, 5, depth), error=4 * 2**-24 * scaled)


def test_matmul_by_blocks():
    graph, blocks = Graph(), gguf.quantize(values("f32", 9, 64), gguf.GGMLQuantizationType.Q4_1)
    a, b = graph.input(describe("f32", [2, 3, 64])), graph.constant(describe("u8", blocks.shape), blocks)
    graph.output(graph.op("matmul", a, b, products.Options(block_format=b"Q4_1")))
    assert_alike(graph, np.sign(values("f32", 2, 3, 64)), error=100 * 2**-24)  # Int8 holds these inputs.


def test_what_the_device_cannot_do_stays_on_the_cpu_backend():
    graph, x, b = Graph(), values("f32", 3, 8), values("f32", 8, 5)
    doubled = graph.op("scale", graph.input(describe("f32", x.shape)), 2.0)
    adding = products.Options(accumulate=graph.input(describe("f32", [3, 5])))
    total = graph.op("matmul", doubled, graph.constant(describe("f32", b.shape), b), adding)
    window = describe("f32", [4, 9]).view([3, 5], [1, 2])
    graph.output(graph.op("scale", total, 3.0), window)
    assert places(graph) == ["openvino:CPU", "cpu", "openvino:CPU", "cpu"]
    program = graph.compile("openvino", 1)
    buffers = [program.arguments[0].pack(x), program.arguments[1].pack(np.ones((3, 5))), guarded(window.size)]
    program.run(*buffers)
    np.testing.assert_allclose(program.arguments[1].unpack(buffers[1]), 2 * x @ b + 1, atol=1e-5)
    np.testing.assert_allclose(window.unpack(buffers[2]), 3 * (2 * x @ b + 1), atol=1e-4)
    assert (buffers[2][:4] == 0xA5).all()


@pytest.mark.parametrize("seed", range(1, 7))
def test_convolutions_gradients_and_pooling(seed):
    graph, case = Graph(), windows.random_case(seed)
    tensors = describe("f32", case.x), describe("f32", case.weights)
    x, weights = graph.input(tensors[0]), constant(graph, "f32", *case.weights)
    y = graph.op("convolution", x, weights, windows.Options(case.window))
    by_channel = constant(graph, "f32", case.groups * case.outputs)
    finish = windows.Options(case.window, by_channel, by_channel, y, ACTIVATIONS.index("relu"), 6.0)
    graph.output(graph.op("convolution", x, weights, finish))
    graph.output(graph.op("convolution_data_gradient", y, weights, tensors[0], case.window))
    graph.output(graph.op("convolution_weights_gradient", x, y, tensors[1], case.window))
    inside = case._replace(before=(case.taps[0] // 2, 0, 0), after=(0, 0, 0), dilations=(1, *case.dilations[1:]))
    for kind in range(len(windows.POOLINGS)):
        graph.output(graph.op("pooling", x, kind, (c_int32 * 3)(*case.taps), inside.window))
    assert_alike(graph, values("f32", *case.x), error=1000 * 2**-24)


def test_integer_convolution_and_pooling_are_exact():
    graph, case = Graph(), windows.SQUARES[1]
    x = graph.input(describe("u8", case.x))
    graph.output(graph.op("convolution", x, constant(graph, "s8", *case.weights), windows.Options(case.window)))
    for kind in range(len(windows.POOLINGS)):
        graph.output(graph.op("pooling", x, kind, (c_int32 * 3)(2, 3), None))
    assert_alike(graph, values("u8", *case.x))


@pytest.mark.parametrize(
    ("cell", "sizes", "options"),
    [
        *((cell, (4, 3, 9, 9, 2, 2), {}) for cell in networks.CELLS),
        ("relu", (3, 1, 5, 7, 1, 1), {"reverse": 1}),
        ("lstm", (3, 2, 8, 8, 2, 1), {"data_scale": 100.0, "data_shift": 120.0}),
    ],
)
def test_rnns(cell, sizes, options):
    tensors = networks.network(cell, *sizes)
    if "data_scale" in options:
        tensors["x"] = np.round(tensors["x"] * 100 + 120).astype("u1")
        tensors |= {name: np.round(tensors[name] * 300).astype("i1") for name in ("input_weights", "state_weights")}
        tensors["weight_scales"] = rounded("f32", np.linspace(200, 400, 32).reshape(4, 8))
    found, expected = (networks.run(cell, tensors, backend, **options) for backend in ("openvino", "reference"))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
