"""The tensor matmul and inner product, beside PyTorch, oneDNN and the gguf package."""

import itertools
import threading

import gguf
import numpy as np
import onednn_products as onednn
import pytest
import torch
from inlay._types import MatmulOptions as Options
from inlay.tensor import compress_weights
from tensors import ACTIVATIONS, TYPES, Graph, Refused, call, cpu_backends, describe, rounded, to_stored

EPSILON = {"f32": 2**-24, "f16": 2**-11, "bf16": 2**-8}
# m, k, n: each side of a tile, a band, a block of K and a block of tokens, and empty axes.
SHAPES = [(1, 1, 1), (3, 7, 16), (7, 33, 33), (6, 258, 48), (25, 64, 64), (29, 1031, 81), (263, 19, 200), (2, 300, 450)]
SHAPES += [(9, 77, 1), (300, 130, 3), (0, 5, 3), (4, 0, 3), (4, 5, 0)]


def backends():
    return ["reference", *cpu_backends()]


def matmul(a_type, a, b_type, b, backend=None, threads=2, tags=(None, None, None), constant=True, **options):
    """An option that is a pair of a type and an array becomes a constant."""
    graph = Graph()
    left, weights = graph.input(describe(a_type, a.shape, tags[0])), describe(b_type, b.shape, tags[1])
    right = graph.constant(weights, b) if constant else graph.input(weights)
    for name, option in options.items():
        if isinstance(option, tuple):
            options[name] = graph.constant(describe(option[0], option[1].shape), option[1])
    options["type"] = TYPES.index(options.get("type"))
    graph.output(graph.op("matmul", left, right, Options(**options)), tags[2])
    return graph.compile(backend, threads).compute(*([a] if constant else [a, b]))[0]


def floats(type, *shape, seed=0):
    return rounded(type, np.random.default_rng([seed, *shape]).normal(size=shape))


def integers(type, *shape, limit=128):
    return np.random.default_rng(shape).integers(-limit, limit, shape) + (128 if type == "u8" else 0)


def assert_sums(found, formula, a, b, depth, type="f32", bias=0):
    """Each of `depth` additions rounds once, and so does the result."""
    exact, magnitude = (
        torch.einsum(formula, *[torch.tensor(f(x.astype("f8"))) for x in (a, b)]).numpy() + f(bias)
        for f in (np.asarray, np.abs)
    )
    assert found.shape == exact.shape
    assert (abs(found - exact) <= (depth + 1) * 2**-24 * magnitude + EPSILON[type] * abs(exact) + 2**-25).all()


@pytest.mark.parametrize("type", EPSILON)
def test_floats(type):
    for backend, (m, k, n) in itertools.product(backends(), SHAPES):
        a, b, bias = floats(type, m, k), floats(type, k, n, seed=1), floats(type, n)
        assert_sums(matmul(type, a, type, b, backend, type="f32"), "mk,kn->mn", a, b, k)
        assert_sums(matmul(type, a, type, b, backend, bias=(type, bias)), "mk,kn->mn", a, b, k, type, bias)


def test_bits_depend_on_neither_threads_nor_neighbours():
    a, b = floats("f32", 70, 600), floats("f32", 600, 130)
    whole = matmul("f32", a, "f32", b, threads=1)
    assert whole.tobytes() == matmul("f32", a, "f32", b, threads=5).tobytes()
    assert whole[:1].tobytes() == matmul("f32", a[:1], "f32", b).tobytes()


@pytest.mark.parametrize("tags", [(None,) * 3, ("ba",) * 3, ("any",) * 3, ("FRACTAL_NZ",) * 3])
def test_transposes_and_layouts(tags):
    a, b = floats("f16", 21, 37), floats("f16", 37, 70)
    for flip_a, flip_b in itertools.product((0, 1), repeat=2):
        left, right = a.T if flip_a else a, b.T if flip_b else b
        found = matmul("f16", left, "f16", right, tags=tags, constant=False, transpose_a=flip_a, transpose_b=flip_b)
        assert_sums(found, "mk,kn->mn", a, b, 37, "f16")


def test_logical_sizes_within_padded_storage():
    stored, b = floats("f32", 16, 32), floats("f32", 19, 16)
    stored[9:], stored[:, 20:] = np.nan, np.nan
    whole, graph = describe("f32", [16, 32]), Graph()
    product = graph.op(
        "matmul", graph.input(whole.view([8, 19], [1, 1])), graph.constant(describe("f32", b.shape), b), None
    )
    graph.output(product, whole.view([8, 16], [2, 3]))
    buffer = whole.pack(np.full((16, 32), 7))
    graph.compile().run(whole.pack(stored), buffer)
    found = whole.unpack(buffer)
    assert_sums(found[2:10, 3:19], "mk,kn->mn", stored[1:9, 1:20], b, 19)
    assert (found == 7).sum() == 16 * 32 - 8 * 16


@pytest.mark.parametrize(
    ("left", "right"),
    [((3,), (3,)), ((2, 3), ()), ((), (3,)), ((2, 1), (1, 3)), ((2, 3), (2, 1)), ((2, 3, 1, 2), (3, 2, 1)), ((0,), ())],
)
def test_batches_broadcast(left, right):
    for backend, m in itertools.product(("reference", None), (1, 5)):
        a, b = integers("s8", *left, m, 9), integers("s8", *right, 9, 67)
        scales = floats("f32", *(a @ b).shape[:-1])
        found = matmul("s8", a, "s8", b, backend, token_scales=("f32", scales))
        np.testing.assert_array_equal(found, (a @ b).astype("f4") * scales[..., None])
        np.testing.assert_array_equal(matmul("f32", a, "f32", b, backend), a @ b)


@pytest.mark.parametrize("backend", ["reference", None])
def test_einsum(backend):
    a, b = floats("bf16", 9, 3, 21), floats("bf16", 3, 21, 18)
    assert_sums(matmul("bf16", a, "bf16", b, backend, einsum=1), "mbk,bkn->mbn", a, b, 21, "bf16")
    found = matmul("bf16", a, "bf16", b.swapaxes(1, 2), backend, einsum=1, transpose_b=1)
    assert_sums(found, "mbk,bkn->mbn", a, b, 21, "bf16")


def test_activation():
    a, b = integers("s8", 5, 9), integers("s8", 9, 20)
    found = matmul("f32", a, "f32", b, activation=ACTIVATIONS.index("relu"))
    np.testing.assert_array_equal(found, np.maximum(a @ b, 0))


def test_shuffle_k():
    a, b = floats("f32", 48, 1500), floats("f32", 1500, 512)
    assert_sums(matmul("f32", a, "f32", b, threads=4, shuffle_k=1), "mk,kn->mn", a, b, 1500)
    a, b = integers("s8", 48, 3000), integers("s8", 3000, 512)
    np.testing.assert_array_equal(matmul("s8", a, "s8", b, threads=4, shuffle_k=1), a.astype("f8") @ b.astype("f8"))


@pytest.mark.parametrize("tag", [None, "ba"])
def test_callers_accumulate_into_one_result(tag):
    a, b, start = integers("s8", 200, 2, limit=4), integers("s8", 2, 300, limit=4), integers("s8", 200, 300)
    graph, left, total = Graph(), describe("f32", a.shape), describe("f32", start.shape, tag)
    operands = graph.input(left), graph.constant(describe("f32", b.shape), b)
    graph.op("matmul", *operands, Options(accumulate=graph.input(total)))
    program, buffers = graph.compile(), (left.pack(a), total.pack(start))
    callers = [threading.Thread(target=lambda: [program.run(*buffers) for _ in range(25)]) for _ in range(4)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    graph.compile("reference").run(*buffers)
    np.testing.assert_array_equal(total.unpack(buffers[1]), start + 101 * (a @ b))


@pytest.mark.parametrize("a_type", ["s8", "u8"])
def test_integer_sums_are_exact(a_type):
    for backend, (m, k, n) in itertools.product(backends(), SHAPES):
        a, b = integers(a_type, m, k), integers("s8", k, n)
        a[:1], b[:, :1] = (255 if a_type == "u8" else -128), -128
        np.testing.assert_array_equal(matmul(a_type, a, "s8", b, backend), a @ b)


@pytest.mark.parametrize("type", EPSILON)
def test_dequantisation(type):
    a, b, bias = integers("s8", 13, 70), integers("s8", 70, 83), integers("s8", 83, limit=1 << 25)
    scales, tokens = floats("f32", 83) / 4096, floats("f32", 13)
    kinds = [
        ({}, (a @ b).astype("f4") * scales),
        ({"bias": ("s32", bias)}, (a @ b + bias).astype("f4") * scales),
        ({"token_scales": ("f32", tokens)}, (a @ b).astype("f4") * scales * tokens[:, None]),
    ]
    for backend, (options, expected) in itertools.product(backends(), kinds):
        found = matmul("s8", a, "s8", b, backend, type=type, scales=("f32", scales), **options)
        np.testing.assert_array_equal(found, rounded(type, expected))


@pytest.mark.parametrize("a_type", ["s8", "u8"])
def test_integers_equal_onednn(a_type):
    # Without VNNI, oneDNN itself saturates on larger weights.
    a, b, signs = integers(a_type, 19, 131), integers("s8", 131, 77, limit=64), np.sign(floats("f32", 77))
    kinds = [("s32", None), ("s32", 0.5), ("s32", 1e5), ("f32", 0.1), ("s8", 0.004), ("u8", 0.004)]
    kinds = [(type, scale and np.float32(scale) * signs) for type, scale in kinds]
    operands = (a_type, to_stored(a_type, a)), ("s8", to_stored("s8", b))
    requests = [(*operands, (type, to_stored(type, np.zeros((19, 77)))), scales) for type, scales in kinds]
    for (type, scales), expected in zip(kinds, onednn.ask(onednn.matmul, requests), strict=True):
        options = {} if scales is None else {"scales": ("f32", scales)}
        for backend in backends():
            np.testing.assert_array_equal(matmul(a_type, a, "s8", b, backend, type=type, **options), expected)


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "MXFP4"])
def test_block_formats(name):
    kind = gguf.GGMLQuantizationType[name]
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = integers("u8", 101 * 512 // length, size).astype("u1")
    if name == "MXFP4":
        blocks[:, 0] = 120 + blocks[:, 0] % 8
    else:
        for offset in {"Q6_K": [208]}.get(name, [0, 2]):
            blocks[:, offset : offset + 2] = (floats("f16", len(blocks), 1) / 64).view("u1")
    blocks = blocks.reshape(101, -1)
    weights = gguf.dequantize(blocks, kind).T
    for backend, m in itertools.product(backends(), (1, 25)):
        # Inputs are rounded to int8 for each 32 columns, which these survive.
        a = integers("s8", m, 512, limit=127)
        a[:, ::32] = 127
        found = matmul("f32", a, "u8", blocks, backend, block_format=name.encode())
        assert_sums(found, "mk,kn->mn", a, weights, 512)


def lz4():
    return call("lz4")


def compress(type, b, tiling):
    layout = describe(type, b.shape)
    return compress_weights(layout.elements(layout.pack(b)).reshape(b.shape), *tiling, type)


@pytest.mark.parametrize("type", ["f32", "f16", "bf16", "s8"])
@pytest.mark.parametrize("tiling", [(1, 1), (3, 2), (8, 8)])
def test_compressed_weights_change_no_bit(type, tiling):
    a, b = integers("s8", 9, 203), integers("s8", 203, 150)
    b[32:] *= integers("u8", 171, 150) < 10
    compressed = compress(type, b, tiling)
    assert len(compressed) < describe(type, b.shape).size / 2
    for backend in backends():
        found = matmul(type, a, "u8", compressed, backend, codec=lz4(), type="f32")
        np.testing.assert_array_equal(found, a @ b)


def test_damaged_compressed_weights_are_refused():
    a, compressed = integers("s8", 1, 64), compress("s8", np.ones((64, 32)), (1, 1))
    for damaged, message in [
        (compressed[:10], "not made by"),
        (compressed[:30], "index is cut short"),
        (compressed[:-1], "tile 3 is damaged"),
        (np.concatenate([compressed[:-12], np.full(12, 255, "u1")]), "tile 3 is damaged"),
    ]:
        with pytest.raises(Refused, match=message):
            matmul("s8", a, "u8", damaged, codec=lz4())
    with pytest.raises(Refused, match="tiling"):
        compress("s8", np.ones((64, 32)), (0, 1))


@pytest.mark.parametrize("type", ["f32", "bf16"])
@pytest.mark.parametrize("backend", ["reference", None])
def test_inner_product_and_its_gradients(type, backend):
    x, weights, gradient = floats(type, 7, 5, 3, 2), floats(type, 19, 5, 3, 2), floats(type, 7, 19)
    graph = Graph()
    values = [
        graph.input(describe(type, x.shape, "nhwc")),
        *(graph.input(describe(type, t.shape)) for t in (weights, gradient)),
    ]
    graph.output(graph.op("inner_product", values[0], values[1], None))
    graph.output(graph.op("inner_product_data_gradient", values[2], values[1]))
    graph.output(graph.op("inner_product_weights_gradient", values[2], values[0]))
    y, of_data, of_weights = graph.compile(backend).compute(x, weights, gradient)
    assert_sums(y, "nchw,ochw->no", x, weights, 30, type)
    assert_sums(of_data, "no,ochw->nchw", gradient, weights, 19, type)
    assert_sums(of_weights, "no,nchw->ochw", gradient, x, 7, type)


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (("f32", 2, 3), ("f32", 4, 5), {}, "a is f32 2x3.* and b is f32 4x5.*summed axes differ"),
        (("f32", 2, 2, 3), ("f32", 3, 3, 5), {}, "batches differ"),
        (("f32", 3), ("f32", 3, 5), {}, "a is f32 3.*two axes"),
        (("s8", 2, 3), ("f32", 3, 5), {}, "a is s8 and b is f32"),
        (("f32", 2, 3), ("f32", 3, 5), {"type": "s8"}, "result's type"),
        (("f32", 2, 3), ("f32", 3, 5), {"einsum": 1}, "einsum"),
        (("f32", 2, 3), ("f32", 3, 5), {"activation": 99}, "activation 99"),
        (("f32", 2, 3), ("f32", 3, 5), {"bias": ("f32", np.ones(4))}, "bias is f32 4"),
        (("f32", 2, 3), ("f32", 3, 5), {"bias": ("s32", np.ones(5))}, "bias is s32"),
        (("f32", 2, 3), ("f32", 3, 5), {"accumulate": ("f32", np.ones((2, 5)))}, "only an input"),
        (("s8", 2, 3), ("s8", 3, 5), {"token_scales": ("f32", np.ones(5))}, "token_scales is f32 5"),
        (("f32", 2, 32), ("u8", 5, 17), {"block_format": b"Q4_0"}, "whole Q4_0 blocks"),
        (("f32", 2, 32), ("u8", 5, 18), {"block_format": b"Q9"}, '"Q9" is unknown'),
    ],
)
def test_bad_operands_are_named(a, b, options, message):
    with pytest.raises(Refused, match=message):
        matmul(a[0], np.ones(a[1:]), b[0], np.ones(b[1:]), **options)
