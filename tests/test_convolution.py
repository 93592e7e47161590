"""Convolution, its gradients and pooling, against PyTorch in doubles and the reference backend."""

import itertools
import math
import pickle
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from inlay._types import ConvolutionOptions as Options
from inlay._types import Window
from tensors import ACTIVATIONS, TYPES, Graph, Refused, cpu_backends, describe, rounded, to_stored
from torch.nn import functional

ALGORITHMS = ["fastest", "direct", "winograd_2", "winograd_4"]
POOLINGS = ["maximum", "average", "average_with_padding"]
EPSILON = {"f32": 2.0**-24, "bf16": 2.0**-8}
CHANNELS_LAST = {3: "nwc", 4: "nhwc", 5: "ndhwc"}


class Case(NamedTuple):
    images: int
    groups: int
    inputs: int
    outputs: int
    sizes: tuple
    taps: tuple
    strides: tuple = (1, 1, 1)
    dilations: tuple = (1, 1, 1)
    before: tuple = (0, 0, 0)
    after: tuple = (0, 0, 0)

    x = property(lambda self: (self.images, self.groups * self.inputs, *self.sizes))
    weights = property(lambda self: (self.groups,) * (self.groups != 1) + (self.outputs, self.inputs, *self.taps))
    window = property(lambda self: Window(self.strides, self.dilations, self.before, self.after))

    def padded(self, x, fill=0.0):
        pairs = reversed(list(zip(self.before, self.after, strict=True))[: len(self.sizes)])
        return functional.pad(x, [amount for pair in pairs for amount in pair], value=fill)

    def convolve(self, x, weights):
        rank = len(self.sizes)
        flat = weights.reshape(self.groups * self.outputs, self.inputs, *self.taps)
        convolve = getattr(functional, f"conv{rank}d")
        return convolve(self.padded(x), flat, None, self.strides[:rank], 0, self.dilations[:rank], self.groups)


def random_case(seed):
    random = np.random.default_rng(seed)
    rank = seed % 3 + 1

    def draw(*choices):
        return tuple(int(value) for value in random.choice(choices, 3))

    taps, dilations = draw(1, 2, 3, 3)[:rank], draw(1, 1, 1, 2)
    sizes = tuple(
        (tap - 1) * dilation + int(random.integers(1, [30, 9, 4][rank - 1]))
        for tap, dilation in zip(taps, dilations, strict=False)
    )
    dense, grouped = (1, *draw(1, 3, 8, 17, 33, 64, 70)[:2]), (3, *draw(1, 2, 5, 20)[:2])
    channels = [dense, dense, grouped, (draw(1, 5, 16, 37)[0], 1, 1)][seed % 4]
    return Case(draw(1, 2)[0], *channels, sizes, taps, draw(1, 1, 2, 3), dilations, draw(0, 1, 2), draw(0, 1, 3))


SAME = {"before": (1, 1, 1), "after": (1, 1, 1)}
SQUARES = [
    Case(2, 1, 19, 70, (9, 14), (3, 3), **SAME),
    Case(1, 2, 32, 16, (7, 5), (3, 3), before=(0, 2, 0), after=(3, 0, 0)),
    Case(1, 1, 1, 1, (3, 3), (3, 3)),
]
CASES = [
    *map(random_case, range(16)),
    *SQUARES[:2],
    Case(1, 1, 3, 64, (20, 21), (7, 7), (2, 2, 2), before=(3, 3, 3), after=(3, 3, 3)),
    Case(1, 1, 1100, 270, (3, 3), (1, 1)),  # Several chunks and blocks of rows.
    Case(1, 1, 259, 5, (7,), (3,), **SAME),
    Case(1, 1, 256, 20, (3, 7), (3, 3), **SAME),  # Whole tiles lie in the padding.
    Case(1, 150, 1, 1, (4, 30), (3, 3), **SAME),
    Case(1, 19, 1, 1, (3, 25), (2, 5), **SAME),
    Case(1, 16, 1, 1, (3, 29), (2, 7), **SAME),
    Case(1, 32, 1, 1, (5, 61), (3, 3), (2, 2, 2), **SAME),
    Case(1, 3, 1, 1, (600,), (520,)),  # Too long for bytes to be summed as floats.
    Case(1, 1, 2, 2, (400,), (300,)),
]
MORE_CASES = [
    Case(2, 1, 8, 128, (9, 20), (3, 3), **SAME),  # Series of tiles, for several bands.
    Case(1, 1, 4, 48, (70, 31), (1, 1)),  # Several boxes.
    Case(1, 1, 260, 130, (4, 5), (3, 3), **SAME),  # Chunks that end inside a tap.
    Case(1, 1, 2, 16, (40, 41), (2, 2), (9, 9, 9), (7, 20, 1), (5, 5, 5)),  # Sparse windows.
    Case(2, 20, 1, 1, (6, 140), (3, 3), before=(2, 0, 0), after=(0, 3, 0)),
    Case(1, 277, 1, 1, (5, 6), (5, 5), before=(2, 2, 0), after=(2, 2, 0)),
    Case(1, 16, 1, 1, (11, 12), (5, 5), (2, 2, 2), **SAME),
    Case(1, 33, 1, 1, (5, 9), (7, 7), before=(3, 3, 0), after=(3, 3, 0)),
    Case(1, 35, 8, 8, (4, 5), (3, 3), **SAME),
    Case(1, 9, 1, 2, (4, 5), (3, 3), (2, 2, 2), **SAME),
]


def doubles(values):
    return torch.tensor(np.asarray(values), dtype=torch.float64)


def draw_values(random, type, shape):
    if type in EPSILON:
        return rounded(type, random.standard_normal(shape))
    return random.integers(*{"u8": (0, 256), "s8": (-128, 128)}[type], shape)


def everywhere(graph, *inputs):
    """The results on each backend. An instruction set gives the same bits on any number of threads."""
    for backend in ["reference", *cpu_backends()]:
        yield graph.compile(backend, 1).compute(*inputs)
    alone, shared = (graph.compile(None, threads).compute(*inputs) for threads in (1, 3))
    assert [result.tobytes() for result in alone] == [result.tobytes() for result in shared]


def channels_last(type, shape):
    """An argument that the kernels touch directly, so that its guard page counts."""
    return describe(type, shape, CHANNELS_LAST[len(shape)])


def convolution_graph(case, types, weights, extras=(), **settings):
    graph = Graph()
    x = graph.input(channels_last(types[0], case.x))
    options = Options(case.window, type=TYPES.index(types[2]), **settings)
    for name, values in dict(extras).items():
        setattr(options, name, graph.constant(describe(types[2] if name == "sum" else "f32", values.shape), values))
    graph.output(graph.op("convolution", x, graph.constant(describe(types[1], case.weights), weights), options), "any")
    return graph


def assert_within(found, expected, magnitude, terms, type):
    """A sum of n terms errs by at most n roundings of its terms' magnitudes; then the result is rounded."""
    bound = (terms + 2) * EPSILON["f32"] * magnitude + EPSILON[type] * expected.abs()
    assert found.shape == expected.shape
    assert ((doubles(found) - expected).abs() <= bound).all()


@pytest.mark.parametrize("type", ["f32", "bf16"])
def test_floats_match_pytorch(type):
    random = np.random.default_rng(1)
    for case in CASES + MORE_CASES:
        x, weights = draw_values(random, type, case.x), draw_values(random, type, case.weights)
        sums = case.convolve(doubles(x), doubles(weights))
        bias, added = draw_values(random, "f32", sums.shape[1]), draw_values(random, type, sums.shape)
        by_channel = doubles(bias).reshape(-1, *[1] * len(case.sizes))
        magnitude = case.convolve(doubles(x).abs(), doubles(weights).abs()) + by_channel.abs() + doubles(added).abs()
        settings = {"activation": ACTIVATIONS.index("relu"), "ceiling": 6, "algorithm": ALGORITHMS.index("direct")}
        graph = convolution_graph(case, [type] * 3, weights, {"bias": bias, "sum": added}, **settings)
        expected = functional.relu6(sums + by_channel + doubles(added))
        for (found,) in everywhere(graph, x):
            assert_within(found, expected, magnitude, case.inputs * math.prod(case.taps), type)


@pytest.mark.parametrize("algorithm", ["winograd_2", "winograd_4"])
def test_winograd_matches_pytorch(algorithm):
    random = np.random.default_rng(2)
    for case in [*SQUARES, Case(1, 1, 130, 100, (6, 6), (3, 3), **SAME)]:
        x, weights = draw_values(random, "f32", case.x), draw_values(random, "f32", case.weights)
        expected = case.convolve(doubles(x), doubles(weights))
        # A result depends on its whole square, and F(4,3)'s transforms magnify errors more.
        magnitude = case.convolve(doubles(x).abs(), doubles(weights).abs()).max() * int(algorithm[-1])
        graph = convolution_graph(case, ["f32"] * 3, weights, algorithm=ALGORITHMS.index(algorithm))
        for (found,) in everywhere(graph, x):
            assert_within(found, expected, magnitude, case.inputs + 9, "f32")


def test_winograd_is_chosen_where_it_saves_work():
    def chosen(size, channels):
        graph, case = Graph(), Case(1, 1, channels, channels, (size, size), (3, 3), **SAME)
        x, weights = (graph.input(describe("f32", shape, "any")) for shape in (case.x, case.weights))
        graph.output(graph.op("convolution", x, weights, Options(case.window)))
        return graph.compile().arguments[1].padded[3]

    assert (chosen(56, 64), chosen(2, 512), chosen(56, 2)) == (6, 3, 3)


@pytest.mark.parametrize("type", ["u8", "s8"])
def test_integer_sums_are_exact(type):
    random = np.random.default_rng(3)
    for case in CASES + MORE_CASES:
        x, weights = draw_values(random, type, case.x), draw_values(random, "s8", case.weights)
        if case.inputs * math.prod(case.taps) > 512:  # Sums that a float cannot hold.
            x, weights = x | (254 if type == "u8" else 0), weights % 2 - 128
        expected = case.convolve(doubles(x), doubles(weights)).numpy()
        for (found,) in everywhere(convolution_graph(case, [type, "s8", "s32"], weights), x):
            assert np.array_equal(found, expected)


@pytest.mark.parametrize("activation", ACTIVATIONS[1:])
def test_activations(activation):
    random, case = np.random.default_rng(4), Case(1, 1, 2, 19, (9,), (2,))
    x, weights = draw_values(random, "f32", case.x), draw_values(random, "f32", case.weights)
    graph = convolution_graph(case, ["f32"] * 3, weights, activation=ACTIVATIONS.index(activation))
    special = {"gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"), "relu_squared": lambda x: x.relu() ** 2}
    activate = special.get(activation) or getattr(functional, activation, torch.exp)
    for (found,) in everywhere(graph, x):
        np.testing.assert_allclose(found, activate(case.convolve(doubles(x), doubles(weights))), rtol=3e-6, atol=1e-6)


def gradients(case, x, weights, gradient):
    x, weights = doubles(x).requires_grad_(), doubles(weights).requires_grad_()
    return torch.autograd.grad(case.convolve(x, weights), (x, weights), doubles(gradient))


@pytest.mark.parametrize("type", ["f32", "bf16"])
def test_gradients_match_pytorch(type):
    random = np.random.default_rng(5)
    for case in CASES + MORE_CASES:
        x, weights = draw_values(random, type, case.x), draw_values(random, type, case.weights)
        gradient = draw_values(random, type, case.convolve(doubles(x), doubles(weights)).shape)
        graph, tensors = Graph(), (channels_last(type, case.x), describe(type, case.weights))
        x_value, weights_value, given = map(graph.input, (*tensors, channels_last(type, gradient.shape)))
        graph.output(graph.op("convolution_data_gradient", given, weights_value, tensors[0], case.window), "any")
        graph.output(graph.op("convolution_weights_gradient", x_value, given, tensors[1], case.window), "any")
        expected, magnitudes = gradients(case, x, weights, gradient), gradients(case, *map(abs, (x, weights, gradient)))
        lengths = case.outputs * math.prod(case.taps), gradient.size // gradient.shape[1]
        for found in everywhere(graph, x, weights, gradient):
            for arguments in zip(found, expected, magnitudes, lengths, strict=True):
                assert_within(*arguments, type)


@pytest.mark.parametrize("tag", ["oihw_wino2", "oihw_wino4"])
def test_the_data_gradient_takes_winograd_weights(tag):
    random, case = np.random.default_rng(6), SQUARES[0]
    weights, gradient = draw_values(random, "f32", case.weights), draw_values(random, "f32", (2, 70, 9, 14))
    graph = Graph()
    plain = graph.constant(describe("f32", case.weights), weights)
    transformed = graph.op("reorder", plain, describe("f32", case.weights, tag), 0, 0)
    given = graph.input(channels_last("f32", gradient.shape))
    graph.output(graph.op("convolution_data_gradient", given, transformed, describe("f32", case.x), case.window))
    expected, magnitude = (gradients(case, np.ones(case.x), f(weights), f(gradient))[0] for f in (np.array, abs))
    for (found,) in everywhere(graph, gradient):
        assert_within(found, expected, magnitude.max() * int(tag[-1]), case.outputs + 9, "f32")


def pooling_graph(case, type, kind):
    graph = Graph()
    x, taps = graph.input(channels_last(type, case.x)), np.array(case.taps, "i4")
    graph.output(graph.op("pooling", x, POOLINGS.index(kind), taps, case.window), "any")
    return graph


POOLS = [
    Case(2, 70, 1, 1, (9, 8), (3, 3), (2, 2, 2), **SAME),
    Case(1, 5, 1, 1, (11,), (3,), (1, 1, 1), (2, 2, 2), (3, 0, 0), (2, 0, 0)),
    Case(1, 17, 1, 1, (4, 5, 6), (2, 3, 2), (2, 1, 3), before=(1, 2, 0), after=(0, 1, 1)),
    Case(3, 130, 1, 1, (7, 7), (7, 7)),
]


@pytest.mark.parametrize(("type", "kind"), list(itertools.product(["f32", "bf16", "u8", "s8"], POOLINGS)))
def test_pooling_matches_pytorch(type, kind):
    for case in POOLS:
        x, rank = draw_values(np.random.default_rng(7), type, case.x), len(case.sizes)
        ones = torch.ones(case.weights, dtype=torch.float64)
        if kind == "maximum":
            x.flat[:: x.size // 3] = np.nan if type in EPSILON else 0
            pool = getattr(functional, f"max_pool{rank}d")
            expected = pool(
                case.padded(doubles(x), -math.inf), case.taps, case.strides[:rank], 0, case.dilations[:rank]
            )
        else:
            counts = case.convolve(doubles(np.ones(case.x)), ones) if kind == "average" else math.prod(case.taps)
            expected = case.convolve(doubles(x), ones) / counts
        for (found,) in everywhere(pooling_graph(case, type, kind), x):
            if kind == "maximum" or type not in EPSILON:
                np.testing.assert_array_equal(found, expected if type in EPSILON else expected.round())
            else:
                assert_within(found, expected, float(abs(x).max()), math.prod(case.taps), type)


@pytest.mark.parametrize("types", [["f32"] * 3, ["bf16"] * 3, ["s8", "s8", "f32"]])
@pytest.mark.parametrize(
    ("case", "shape"),
    [
        (Case(0, 1, 3, 4, (5,), (3,)), (0, 4, 3)),
        (Case(1, 1, 3, 0, (5,), (3,)), (1, 0, 3)),
        (Case(1, 1, 3, 4, (0, 4), (3, 3)), (1, 4, 0, 2)),
        (Case(1, 1, 0, 4, (5, 4), (3, 3)), (1, 4, 3, 2)),
        (Case(1, 1, 3, 4, (0,), (1,), **SAME), (1, 4, 2)),
        (Case(1, 3, 1, 1, (0,), (1,), **SAME), (1, 3, 2)),
    ],
)
def test_an_empty_sum_leaves_the_bias(types, case, shape):
    bias = np.arange(shape[1], dtype="f4")
    for (found,) in everywhere(convolution_graph(case, types, np.ones(case.weights), {"bias": bias}), np.ones(case.x)):
        assert np.array_equal(found, np.broadcast_to(bias.reshape(-1, *[1] * len(case.sizes)), shape))


@pytest.mark.parametrize("case", [Case(0, 1, 3, 4, (5,), (3,)), Case(2, 1, 3, 0, (5,), (3,))])
def test_empty_gradients_are_zero(case):
    graph, tensors = (
        Graph(),
        [describe("f32", shape) for shape in (case.x, case.weights, (case.images, case.outputs, 3))],
    )
    x, weights, gradient = map(graph.input, tensors)
    graph.output(graph.op("convolution_data_gradient", gradient, weights, tensors[0], None))
    graph.output(graph.op("convolution_weights_gradient", x, gradient, tensors[1], None))
    for found in everywhere(graph, *(np.ones(tensor.shape) for tensor in tensors)):
        assert not found[0].any()
        assert not found[1].any()


@pytest.mark.parametrize(
    ("x", "weights", "settings", "message"),
    [
        (("f32", [1, 3]), ("f32", [4, 3]), {}, "x is f32 1x3"),
        (("f32", [1, 3, 5]), ("f32", [4, 3]), {}, "the weights are f32 4x3.*expected 3 axes"),
        (("f32", [1, 3, 5]), ("f32", [2, 4, 2, 1]), {}, "take 4 channels, but x has 3"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 6]), {}, "the window spans 6 on axis 2"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 0]), {}, "no taps"),
        (("u8", [1, 3, 5]), ("f32", [4, 3, 1]), {}, "x is u8 and the weights are f32"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 1]), {"window": Window((-1,))}, "negative stride"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 1]), {"bias": 1}, "the bias is"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 1]), {"scales": 2}, "the scales"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 1]), {"sum": 1}, "the sum is"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 1]), {"activation": 99}, "the activation 99"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 1]), {"ceiling": math.nan}, "the ceiling"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 1]), {"type": 77}, "the result's type"),
        (("f32", [1, 3, 5]), ("f32", [4, 3, 3]), {"algorithm": 2}, "Winograd"),
        (("f32", [1, 1, 1, 1]), ("f32", [1, 1, 1, 1]), {"window": Window(before=(2**31 - 1,) * 3)}, "overflow"),
    ],
)
def test_bad_convolutions_are_refused(x, weights, settings, message):
    graph = Graph()
    values = graph.input(describe(*x)), graph.input(describe(*weights))
    with pytest.raises(Refused, match=message):
        graph.op("convolution", *values, Options(**settings))


def test_bad_gradients_and_pools_are_refused():
    graph = Graph()
    values = graph.input(describe("f32", [1, 4, 4])), graph.input(describe("f32", [4, 3, 3]))
    with pytest.raises(Refused, match="the gradient is f32 1x4x4"):
        graph.op("convolution_data_gradient", *values, describe("f32", [1, 3, 5]), None)
    with pytest.raises(Refused, match="padding on axis 2 must be narrower"):
        pooling_graph(Case(1, 2, 1, 1, (5,), (1,), **SAME), "f32", "average")
    with pytest.raises(Refused, match="x is s32"):
        pooling_graph(POOLS[1], "s32", "maximum")


@pytest.mark.parametrize("shared", [False, True])
def test_the_fuse_pass_takes_in_bias_sum_and_activation(shared):
    random, case, graph = np.random.default_rng(8), Case(2, 1, 5, 20, (9,), (3,)), Graph()
    shapes = case.x, case.weights, (1, 20, 1), (2, 20, 7)
    values = [draw_values(random, "f32", shape) for shape in shapes]
    x, weights, bias, added = (graph.input(describe("f32", shape)) for shape in shapes)
    sums = graph.op("convolution", x, weights, None)
    rectified = graph.op("activate", graph.op("add", added, graph.op("add", sums, bias)), ACTIVATIONS.index("relu"))
    graph.output(graph.op("add", rectified, sums if shared else added))
    # The last addition follows the activation, and so stays; sums that are needed again stop everything.
    assert len(re.findall(r" (?:map|add|activate)\b.*->", graph.dump("prune"))) == (4 if shared else 1)
    x, weights, bias, added = map(doubles, values)
    sums = case.convolve(x, weights)
    for (found,) in everywhere(graph, *values):
        magnitude = 2 * (case.convolve(x.abs(), weights.abs()) + bias.abs() + added.abs())
        assert_within(found, (sums + bias + added).relu() + (sums if shared else added), magnitude, 16, "f32")


@pytest.mark.parametrize("types", [["u8", "s8", "u8"], ["s8", "s8", "s8"], ["u8", "s8", "s32"]])
def test_integer_results_are_onednns(types):
    random, jobs, results = np.random.default_rng(9), [], []
    # oneDNN 3.13 misreads a row-major u8 x of one channel: its sums then differ from PyTorch's too.
    for case in [case for case in CASES[::2] + CASES[-3:-2] + MORE_CASES if case.x[1] > 1]:
        # Without VNNI, oneDNN's products of eight-bit weights saturate.
        x, weights = draw_values(random, types[0], case.x), draw_values(random, "s8", case.weights) // 2
        shape, extras = case.convolve(doubles(x), doubles(weights)).shape, {}
        if types[2] != "s32":
            scales = random.uniform(0.5, 2, shape[1]) / 50 / math.sqrt(case.inputs * math.prod(case.taps))
            extras = {"scales": scales.astype("f4"), "bias": draw_values(random, "f32", shape[1]) * 20}
        operands = zip(
            ["x", "weights", "result", *extras],
            [*types, "f32", "f32"],
            [x, weights, np.zeros(shape), *extras.values()],
            strict=False,
        )
        stored = {name: (type, values.shape, to_stored(type, values).tobytes()) for name, type, values in operands}
        jobs.append((stored, case.strides, case.dilations, case.before, case.after))
        results.append({found.tobytes() for (found,) in everywhere(convolution_graph(case, types, weights, extras), x)})
    program = [sys.executable, Path(__file__).with_name("onednn_convolution.py")]
    expected = pickle.loads(subprocess.check_output(program, input=pickle.dumps(jobs)))
    assert [found == {theirs} for found, theirs in zip(results, expected, strict=True)] == [True] * len(jobs)
