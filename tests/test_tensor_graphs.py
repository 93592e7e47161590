"""Pad, elementwise ops, softmax and norms against NumPy and PyTorch; the passes; programs and their refusals."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from tensors import ACTIVATIONS, Buffer, Graph, Refused, call, cpu_backends, describe, guarded, rounded
from test_layouts import ALL_TYPES, random_layout, random_sizes
from torch.nn import functional

ROUNDING = {"f32": 2**-24, "f16": 2**-11, "bf16": 2**-8}


def on_every_backend(graph, *inputs):
    return [graph.compile(backend).compute(*inputs) for backend in ["reference", *cpu_backends()]]


def test_pad():
    random = np.random.default_rng(1)
    for number in range(80):
        sizes, type, circular = (
            random_sizes(random, 4 if number % 3 else number % 6 + 1, 300),
            ALL_TYPES[number % 7],
            number % 2,
        )
        sizes[-1] *= bool(circular or number % 10)
        left, right = (random.integers(0, 6 if len(sizes) < 4 else 4, (2, len(sizes))) * bool(number % 11)).tolist()
        values, graph = random.integers(0, 100, sizes), Graph()
        x = graph.input(random_layout(random, type, sizes))
        graph.output(graph.op("pad_circular", x, left, right) if circular else graph.op("pad", x, left, right, 101))
        if circular:
            indices = [np.arange(-a, size + b) % size for a, b, size in zip(left, right, sizes, strict=True)]
            expected = values[np.ix_(*indices)]
        else:
            expected = np.pad(values, list(zip(left, right, strict=True)), constant_values=101)
        for (found,) in on_every_backend(graph, values):
            assert np.array_equal(found, expected), number


def check_against_torch(random, type, shapes, build, function, roundings):
    """The bound is `roundings` in f32 on values as large as the result's largest, and one in the stored type."""
    values, graph = [rounded(type, random.normal(size=shape)) for shape in shapes], Graph()
    result = build(graph, *[graph.input(random_layout(random, type, shape)) for shape in shapes])
    graph.output(result, random_layout(random, type, graph.descriptor(result).shape))
    expected = function(*[torch.tensor(each.astype("f8")) for each in values]).numpy()
    bound = roundings * 2**-24 * max(1, abs(expected).max(initial=0))
    for (found,) in on_every_backend(graph, *values):
        np.testing.assert_allclose(found, expected, rtol=ROUNDING[type], atol=bound)


@pytest.mark.parametrize("type", list(ROUNDING))
def test_elementwise_ops(type):
    random = np.random.default_rng(2)
    functions = [lambda x: x, functional.silu, functional.gelu, lambda x: functional.gelu(x, approximate="tanh")]
    functions += [torch.relu, lambda x: x.relu() ** 2, torch.sigmoid, torch.tanh, functional.softplus, torch.exp]
    for number, function in zip(range(len(ACTIVATIONS)), functions, strict=True):
        sizes = random_sizes(random, number % 4 + 1, 3000)
        check_against_torch(random, type, [sizes], lambda g, x, n=number: g.op("activate", x, n), function, 8)
        shapes = [[random.choice([1, size, size]) for size in sizes] for _ in "ab"]
        check_against_torch(random, type, shapes, lambda g, a, b: g.op("add", a, b), torch.add, 1)
        check_against_torch(random, type, shapes, lambda g, a, b: g.op("multiply", a, b), torch.mul, 1)
    for sizes in ([3, 0, 2], [40, 1000]):
        check_against_torch(random, type, [sizes], lambda g, x: g.op("scale", x, -0.75), lambda x: x * -0.75, 1)


@pytest.mark.parametrize("type", list(ROUNDING))
@pytest.mark.parametrize(
    ("sizes", "axis"), [([5, 37], 1), ([3, 19, 5, 7], 1), ([33, 2, 16], 0), ([70, 3, 64], 2), ([0, 9], 1)]
)
def test_softmax_and_norms(type, sizes, axis):
    random, rest = np.random.default_rng(3), sizes[axis:]
    roundings = 8 + np.prod(rest) / 4  # The narrowest vector has four sums.
    for shapes, build, function in [
        ([sizes], lambda g, x: g.op("softmax", x, axis), lambda x: x.softmax(axis)),
        ([sizes], lambda g, x: g.op("rms_norm", x, axis, 0, 0.01), lambda x: functional.rms_norm(x, rest, eps=0.01)),
        (
            [sizes, rest, rest],
            lambda g, x, gain, bias: g.op("layer_norm", x, axis, gain, bias, 0.01),
            lambda x, gain, bias: functional.layer_norm(x, rest, gain, bias, 0.01),
        ),
    ]:
        check_against_torch(random, type, shapes, build, function, roundings)


def test_softmax_takes_masks_and_keeps_a_nan():
    graph = Graph()
    graph.output(graph.op("softmax", graph.input(describe("f32", [2, 3])), 1))
    for (found,) in on_every_backend(graph, [[1000, -np.inf, 1000], [1, np.nan, 2]]):
        np.testing.assert_array_equal(found, [[0.5, 0, 0.5], [np.nan] * 3])


def random_graph(seed, keeps_everything):
    """Exact ops in the first graphs, and then rounded ones too. An output cannot be dropped or kept in scratch."""
    random, graph = np.random.default_rng(seed), Graph()
    sizes = [[2, 19, 5], [3, 64, 16], [40, 3, 200], [2, 0, 3]][seed % 13 % 4]
    inputs = [random.normal(size=sizes) for _ in range(2)]
    values = [graph.input(random_layout(random, "f32", sizes)), graph.input(describe("f32", sizes, "any"))]
    values.append(graph.constant(random_layout(random, "f32", sizes), random.normal(size=sizes)))
    for _ in range(14):
        a, b, axis = values[-1 - random.integers(2)], values[random.integers(len(values))], int(random.integers(3))
        thin = [size if index == axis else 1 for index, size in enumerate(sizes)]
        match random.integers(10 if seed >= 26 else 8):
            case 0 | 1:
                value = graph.op("add", a, b)
            case 2:
                value = graph.op("multiply", a, graph.constant(describe("f32", thin), random.normal(size=thin)))
            case 3:
                value = graph.op("scale", b, 0.3)
            case 4:
                value = graph.op("activate", a, ACTIVATIONS.index("relu"))
            case 5:
                value = graph.op("reorder", a, random_layout(random, "f32", sizes), 0, 0)
            case 6:
                narrow = graph.op("scale", graph.op("reorder", a, describe("bf16", sizes, "any"), 0, 0), 0.7)
                value = graph.op("reorder", graph.op("scale", narrow, 1.3), describe("f32", sizes, "any"), 0, 0)
            case 7:
                value = graph.op("reshape", graph.op("reshape", b, 1, [np.prod(sizes)]), 3, sizes)
            case 8:
                value = graph.op("softmax", a, axis)
            case _:
                value = graph.op("layer_norm", a, axis, 0, 0, 0.1)
        values.append(value)
    for value in [values[-1], values[-1], values[random.integers(len(values))]]:
        graph.output(value, random_layout(random, "f32", sizes) if random.integers(3) else "any")
    for value in range(1, values[-1]) if keeps_everything else []:
        graph.output(value, "any")
    return graph, inputs


def test_the_passes_change_no_bits():
    dumps = ""
    for seed in range(40):
        (graph, inputs), (kept, _) = random_graph(seed, False), random_graph(seed, True)
        backend = cpu_backends()[seed % len(cpu_backends())]
        expected = kept.compile("reference" if seed < 26 else backend, 1).compute(*inputs)
        for found, wanted in zip(graph.compile(backend, 3).compute(*inputs), expected, strict=False):
            assert np.array_equal(found, wanted), seed
        dumps += graph.dump()
    assert dumps.count("in scratch") > 20, "the graphs hardly exercise tiling"


def test_each_pass_shows_in_the_dump():
    graph = Graph()
    x = graph.input(describe("f32", [4, 3, 7], "aBc8b"))
    graph.op("scale", x, 2.0)
    graph.output(graph.op("rms_norm", graph.op("activate", graph.op("reshape", x, 3, [4, 7, 3]), 1), 1, 0, 0.0))
    assert ["scale" in graph.dump(after) for after in ("none", "prune")] == [True, False]
    assert ["reorder" in graph.dump(after) for after in ("prune", "layout")] == [False, True]
    assert ["scratch" in graph.dump(after) for after in ("layout", "tile")] == [False, True]
    row = 192 if "avx512" in cpu_backends()[0] else 128  # 21 floats of the combined axes, and the slack.
    assert graph.dump().splitlines() == [
        "%1 = argument -> f32 4x3x7 aBc8b",
        "%2 = reorder %1 -> f32 4x3x7 abc; 448 bytes at 0",
        "%3 = view %2 -> f32 4x7x3 abc; within %2",
        f"%4 = activate %3 -> f32 4x7x3 abc; in scratch, {row} a row; tiled with the next",
        "%5 = norm %4 -> f32 4x7x3 abc; in the caller's buffer",
        "%6 = result %5 -> f32 4x7x3 abc",
        "Values take 448 bytes",
    ]
    assert re.findall(r"n(\d) -> n(\d)", graph.dump(graphviz=True)) == [(str(n), str(n + 1)) for n in range(1, 6)]
    with pytest.raises(Refused, match="unknown pass 'merge': there are none, fuse, prune, layout"):
        graph.dump("merge")


def test_inspect_shows_a_models_graph(inlay, smollm2):
    assert "gated" not in inlay("inspect", smollm2, "--graph", "--after", "simplify2")
    assert "gated" in inlay("inspect", smollm2, "--graph", "--after", "fuse")
    assert re.search(r"matmul .* bytes at \d+, \d+ a row\n", inlay("inspect", smollm2, "--graph"))
    assert inlay("inspect", smollm2, "--graphviz").startswith("digraph inlay {\n")
    assert "there are none, fold, simplify" in inlay.refuses("inspect", smollm2, "--after", "nothing")


def scaling(factor=2.0, sizes=(300, 200), tag="ba"):
    graph = Graph()
    graph.output(graph.op("scale", graph.input(describe("f32", sizes, tag)), factor))
    return graph


def test_equal_graphs_share_a_program():
    first = scaling().compile()
    assert scaling().compile().handle.value == first.handle.value
    others = [graph.compile() for graph in (scaling(3.0), scaling(sizes=(200, 300)), scaling(tag="ab"))]
    others += [scaling().compile(threads=1), scaling().compile("reference"), first]
    assert len({program.handle.value for program in others}) == len(others)


def test_constants_are_copied_and_never_cached():
    programs = []
    for value in (1, 2):
        graph, one = Graph(), describe("f32", [1])
        graph.output(graph.op("add", graph.input(one), graph.constant(one, value)))
        programs.append(graph.compile())
        graph.constants[0][:] = 0xFF
    assert [program.compute([10])[0][0] for program in programs] == [11, 12]


def test_threads_run_one_program_at_once():
    program = scaling().compile()
    inputs = np.random.default_rng(4).normal(size=(8, 300, 200)).astype("f4")

    def repeat(values):
        buffer, result = program.arguments[0].pack(values), guarded(program.arguments[1].size)
        return all(
            program.run(buffer, result) or np.array_equal(result.view("f4"), 2 * values.ravel()) for _ in range(20)
        )

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(repeat, inputs))


def test_bad_buffers_are_refused_before_anything_is_written():
    program, memory = scaling(sizes=[4, 4]).compile(), guarded(200)
    for cause, buffers in [
        ("takes 2 buffers, but was given 1", [memory]),
        ("argument 0: the buffer has 60 bytes, but f32 4x4 ba needs 64", [memory[:60], memory[100:]]),
        ("argument 1: the buffer has 63 bytes", [memory[:64], memory[100:163]]),
        ("argument 1: the buffer is not aligned", [memory[:64], memory[101:]]),
        ("argument 1 is written, and overlaps argument 0", [memory, memory[60:]]),
    ]:
        with pytest.raises(Refused, match=cause):
            program.run(*buffers)
    assert (memory == 0xA5).all()
    program.run(memory, memory[64:])


def test_results_may_not_overlap_each_other_or_lack_room_for_their_padding():
    graph, memory = Graph(), guarded(2000)
    x = graph.input(describe("s8", [3, 5]))
    graph.output(x, "OI16o4i_s8s8")
    graph.output(x)
    program = graph.compile()
    for cause, buffers in [
        ("argument 1: the buffer has 191 bytes, but .* needs 192", [memory[:15], memory[100:291], memory[400:]]),
        ("argument 1 is written, and overlaps argument 2", [memory[:15], memory[100:], memory[291:]]),
    ]:
        with pytest.raises(Refused, match=cause):
            program.run(*buffers)
    with pytest.raises(Refused, match="argument 0: the buffer is NULL"):
        call("run", program.handle, (Buffer * 3)(Buffer(None, 15)), 3)
    assert (memory == 0xA5).all()


def test_bad_graphs_name_the_argument_and_stay_failed():
    def tensor(graph, *sizes, type="f32"):
        return graph.input(describe(type, sizes))

    for cause, attempt in [
        ("add: b is f32 2x4 ab, which does not broadcast", lambda g, x: g.op("add", x, tensor(g, 2, 4))),
        ("add: a is f32, but b is f16", lambda g, x: g.op("add", x, tensor(g, 2, 3, type="f16"))),
        ("add: b is left out", lambda g, x: g.op("add", x, 0)),
        ("add: input 1 is not valid", lambda g, x: g.op("add", x, 9)),
        ("x is s8, expected f32", lambda g, x: g.op("scale", tensor(g, 2, type="s8"), 1.0)),
        ("the activation 99", lambda g, x: g.op("activate", x, 99)),
        ("softmax: the axis 2", lambda g, x: g.op("softmax", x, 2)),
        ("the gain is f32 2 a, expected f32 3", lambda g, x: g.op("rms_norm", x, 1, tensor(g, 2), 0.0)),
        ("reorder: x is f32 2x3 ab, expected", lambda g, x: g.op("reorder", x, describe("s8", [3, 2]), 0, 0)),
        ("scales.* does not broadcast", lambda g, x: g.op("reorder", x, describe("s8", [2, 3]), tensor(g, 3), 0)),
        ("reshape: x is f32 2x3", lambda g, x: g.op("reshape", x, 1, [7])),
        ("axis 1 of x is empty", lambda g, x: g.op("pad_circular", tensor(g, 2, 0), [0, 1], [0, 0])),
        ("amount of axis 0", lambda g, x: g.op("pad_circular", x, [-1, 0], [0, 0])),
        ("pad: the sizes overflow", lambda g, x: g.op("pad_circular", x, [2**40, 2**40], [0, 0])),
        ("add: the sizes overflow", lambda g, x: g.op("add", tensor(g, 2**30, 1), tensor(g, 1, 2**30))),
        ("matmul: .*overflow", lambda g, x: g.op("matmul", tensor(g, 2**24, 1), tensor(g, 1, 2**24), None)),
        ("the value is f32 2x3 ab, expected s8 2x3", lambda g, x: g.output(x, describe("s8", [2, 3]))),
        (
            "the constant: the buffer has 4",
            lambda g, x: g.op("graph_constant", g.descriptor(x), guarded(4), 4),
        ),
    ]:
        graph = Graph()
        with pytest.raises(Refused, match=cause):
            attempt(graph, tensor(graph, 2, 3))
        with pytest.raises(Refused, match=cause):
            graph.compile()
