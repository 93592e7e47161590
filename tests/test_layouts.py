"""Descriptors and reorders, against oneDNN where it has them and against their formulas where it does not."""

import itertools
import pickle
import re
import subprocess
import sys

import numpy as np
import onednn_layouts
import pytest
from tensors import STORED, TYPES, Descriptor, Graph, Refused, call, cpu_backends, describe, guarded, rounded

ALL_TYPES = TYPES[1:]


@pytest.fixture(scope="module")
def onednn():
    """onednn("name", ...) calls that function of onednn_layouts.py."""
    command = [sys.executable, onednn_layouts.__file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(*request):
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)

        yield ask


def rank_of(tag):
    return len(re.match("[a-zA-Z]+", tag)[0])


def known_tags(onednn):
    return [tag for tag in onednn("tags") if rank_of(tag) <= 6]


def random_sizes(random, rank, most=6000):
    while True:
        sizes = random.choice([1, 2, 3, 5, 8, 9, 16, 17, 33, 48, 70, 130], rank, p=[0.2, 0.2, 0.15] + [0.05] * 9)
        if sizes.prod() <= most:
            return sizes.tolist()


def random_values(random, type, shape):
    """With ties, and with values past every integer type's range."""
    if type[0] in "su":
        limits = np.iinfo(STORED[type])
        return random.integers(limits.min, limits.max, shape, endpoint=True) >> random.integers(0, limits.bits, shape)
    choices = [0.5, 0.01, 40] + [1e4, 1e8] * (type != "f16")
    return rounded(type, random.integers(-600, 600, shape) * random.choice(choices, shape))


def reorder(source, buffer, destination, scales=None, rounding=0, backend=None, threads=2):
    graph = Graph()
    x = graph.input(source)
    factors = 0 if scales is None else graph.constant(describe("f32", scales.shape), scales)
    graph.output(graph.op("reorder", x, destination, factors, rounding), destination)
    result = guarded(destination.size)
    graph.compile(backend, threads).run(buffer, result)
    return result


def test_every_tag_is_laid_out_as_onednn_does(onednn):
    differing, tags = set(), known_tags(onednn)
    for tag in tags:
        layout = "bf16", [67, 130, 5, 3, 2, 7][: rank_of(tag)], tag
        ours = describe(*layout)
        fields = [ours.size, ours.padded[: ours.rank], ours.strides[: ours.rank]]
        fields += [ours.block_sizes[: ours.block_count], ours.block_axes[: ours.block_count]]
        if fields != onednn("fields", layout):
            differing.add(tag)
    assert len(tags) > 1000
    assert differing == {"gIOhw2i8o16i2o", "gIOdhw2i8o16i2o"}  # oneDNN lays these out as gOI, against their names.


def random_scales(random, sizes):
    """Along neighbouring axes, which is what oneDNN takes, and their mask. Negative ones would make its padding -0."""
    first, end = sorted(random.integers(0, len(sizes) + 1, 2).tolist())
    shape = [size if first <= axis < end else 1 for axis, size in enumerate(sizes)]
    return random.uniform(0.01, 2, shape).astype("f4"), (1 << end) - (1 << first)


def test_reorders_between_tags_equal_onednns_bytes(onednn):
    random, pick = np.random.default_rng(1), lambda choices: choices[random.integers(len(choices))]
    tags = [tag for tag in known_tags(onednn) if "a" in tag.lower()]
    by_rank = {rank: [tag for tag in tags if rank_of(tag) == rank] for rank in range(1, 7)}
    pairs = [(a, b) for a in onednn_layouts.TYPES for b in onednn_layouts.TYPES if "f32" in (a, b) or "f" not in a + b]
    for number, tag in enumerate(tags):
        rank, types = rank_of(tag), pick(pairs) if number % 2 else [pick(list(onednn_layouts.TYPES))] * 2
        both = [tag, "abcdef"[:rank] if number % 3 else pick(by_rank[rank])][:: pick([1, -1])]
        sizes = random_sizes(random, rank, 3000)
        while max(describe("s8", sizes, each).size for each in both) > 300_000:
            sizes = random_sizes(random, rank, 300)
        layouts = [(type, sizes, each) for type, each in zip(types, both, strict=True)]
        source, destination = (describe(*layout) for layout in layouts)
        scales, mask = random_scales(random, sizes) if number % 5 == 0 else (None, 0)
        # Some of oneDNN's copies of s32 pass through f32.
        buffer = source.pack(random_values(random, "s16" if set(types) == {"s32"} else types[0], sizes))
        scaling = [] if scales is None else [scales.tobytes(), mask]
        expected = onednn("reorder", layouts[0], buffer.tobytes(), layouts[1], destination.size, *scaling)
        same = reorder(source, buffer, destination, scales, backend=pick(cpu_backends())).tobytes() == expected
        assert same, layouts


def test_views_and_strides_equal_onednns(onednn):
    layout, sizes, starts, strides = ("f32", [3, 40, 5, 6], "nChw16c"), [2, 16, 3, 4], [1, 16, 2, 1], [1, 2, 200, 40]
    whole, strided = describe(*layout), describe("f32", sizes, strides=strides)
    buffer = whole.pack(np.random.default_rng(2).normal(size=whole.shape))
    found = reorder(whole.view(sizes, starts), buffer, strided)
    assert found.tobytes() == onednn(
        "reorder", (*layout, sizes, starts), buffer.tobytes(), ("f32", sizes, strides), strided.size
    )
    assert np.array_equal(strided.unpack(found), whole.unpack(buffer)[1:, 16:32, 2:, 1:5])


def random_layout(random, type, sizes):
    """Any order and any blocks, even ones that do not divide each other; or strides with gaps; or a view."""
    letters = "abcdef"[: len(sizes)]
    if random.random() < 0.25:
        starts = random.integers(0, 3, len(sizes)).tolist()
        whole = describe(type, np.add(sizes, starts) + 1, "".join(random.permutation(list(letters))))
        return whole.view(sizes, starts)
    blocks = [(random.choice([2, 3, 4, 8, 12, 16]), random.choice(list(letters))) for _ in range(random.integers(4))]
    order = [
        each.upper() if each in [axis for _, axis in blocks] else each for each in random.permutation(list(letters))
    ]
    return describe(type, sizes, "".join(order) + "".join(f"{size}{axis}" for size, axis in blocks))


def test_any_reorder_equals_the_reference_and_touches_nothing_else():
    random = np.random.default_rng(3)
    for number in range(300):
        sizes = random_sizes(random, random.integers(1, 7), 60_000 if number % 20 == 0 else 1500)
        if number % 25 == 1:
            sizes[random.integers(len(sizes))] = 0
        types = random.choice(ALL_TYPES, 2) if number % 3 else [random.choice(ALL_TYPES)] * 2
        source, destination = (random_layout(random, type, sizes) for type in types)
        if max(source.size, destination.size) > 400_000:
            source, destination = describe(types[0], sizes), describe(types[1], sizes, "fedcba"[-len(sizes) :])
        scales = random.uniform(-2, 2, [random.choice([1, size]) for size in sizes]) if number % 4 == 0 else None
        case = source, source.pack(random_values(random, types[0], sizes)), destination, scales, number % 7 % 3
        expected = reorder(*case, "reference")
        destination.unpack(expected)
        for backend in cpu_backends():
            assert np.array_equal(reorder(*case, backend, 1 + number % 3), expected), (number, backend)


@pytest.mark.parametrize(
    ("sizes", "source", "destination"),
    [
        ([70, 200], "s8 ab", "s8 BA16a64b4a"),
        ([70, 200], "f32 ab", "s8 BA16a64b4a"),
        ([37, 96], "f32 ab", "bf16 BA8a32b2a"),
    ]
    + [([600, 700], "f32 ab", "f32 ba"), ([600, 700], "f32 ab", "f16 ab"), ([3, 9000], "u8 ab", "f32 ab")]
    + [
        ([40, 33, 3, 3], "f32 oihw", "s8 OIhw4i16o4i"),
        ([48, 9], "f32 ab", "f32 Ab16a"),
        ([9, 999], "bf16 ab", "bf16 ba"),
    ],
)
def test_each_way_of_moving_a_tile(sizes, source, destination):
    random = np.random.default_rng(7)
    source, destination = (describe(each.split()[0], sizes, each.split()[1]) for each in (source, destination))
    buffer, rest = source.pack(random_values(random, source.type, sizes)), [1] * (len(sizes) - 2)
    for shape in (None, [1, 1, *rest], [sizes[0], 1, *rest], [1, sizes[1], *rest]):
        case = source, buffer, destination, shape and random.uniform(-2, 2, shape), 0
        expected = reorder(*case, "reference")
        for backend in cpu_backends():
            assert np.array_equal(reorder(*case, backend), expected), (shape, backend)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(("rounding", "function"), [(0, np.rint), (1, np.floor), (2, np.trunc)])
def test_integers_round_and_saturate(backend, rounding, function):
    values = np.array(
        [0.5, 1.5, 2.5, -0.5, -1.5, -2.7, 2.7, 127.5, 255.5, -128.5, 4e4, -4e4, 3e9, -3e9, np.inf, np.nan]
    )
    source = describe("f32", values.shape)
    for type in ("s8", "u8", "s16", "s32"):
        limits, destination = np.iinfo(STORED[type]), describe(type, values.shape)
        expected = np.clip(function(np.nan_to_num(values, nan=-np.inf)), limits.min, min(limits.max, 2**31 - 128))
        found = reorder(source, source.pack(values), destination, None, rounding, backend)
        assert destination.unpack(found).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("tag", "sizes", "summed"),
    [("gOIhw4i16o4i_s8s8", [2, 19, 21, 3, 3], (2, 3, 4)), ("hwio_s8s8", [3, 5, 3, 1], (1, 2, 3))]
    + [("Goihw16g_s8s8", [20, 1, 1, 3, 3], (2, 3, 4)), ("ldigo_s8s8", [2, 1, 7, 3, 5], (2,))],
)
def test_compensation_follows_the_weights(tag, sizes, summed):
    values = np.random.default_rng(4).integers(-128, 128, sizes)
    source, destination = describe("f32", sizes), describe("s8", sizes, tag)
    result = reorder(source, source.pack(values), destination)
    padded = np.pad(values, [(0, whole - size) for whole, size in zip(destination.padded, sizes, strict=False)])
    assert result[-(-padded.size // 4) * 4 :].view("i4").tolist() == (-128 * padded.sum(summed)).ravel().tolist()
    assert np.array_equal(source.unpack(reorder(destination, result, source)), values)


@pytest.mark.parametrize(("type", "block"), [("f16", 16), ("bf16", 16), ("s8", 32)])
def test_fractal_nz(type, block):
    descriptor = describe(type, [2, 21, 45], "FRACTAL_NZ")
    batch, row, column = np.indices(descriptor.shape)
    expected = batch * 32 * -(-45 // block) * block + column // block * 32 * block + row * block + column % block
    assert np.array_equal(descriptor.offsets(), expected)
    assert call("descriptor_offset", descriptor, [1, 20, 44]) == expected[1, 20, 44]


@pytest.mark.parametrize("tile", [2, 4])
def test_winograd_weights_convolve_and_come_back(tile):
    """Toom-Cook: G holds the points' powers, scaled, so the products' weighted sum is a correlation."""
    weights = np.random.default_rng(5).normal(size=(19, 5, 3, 3)).astype("f4")
    plain, stored = describe("f32", weights.shape), describe("f32", weights.shape, f"hwOi16o_wino{tile}")
    points = np.array([0, 1, -1, 2, -2][: tile + 1], float)
    factors = [1 / np.prod([point - other for other in points if other != point]) for point in points]
    factors[0] = abs(factors[0])
    matrix = np.vstack([np.vander(points, 3, True) * np.array(factors)[:, None], [0, 0, 1]])
    result = reorder(plain, plain.pack(weights), stored)
    found = result.view("f4")[stored.offsets((32, 5, tile + 2, tile + 2))]
    np.testing.assert_allclose(found[:19], matrix @ weights @ matrix.T, rtol=2**-24, atol=1e-15)
    assert not found[19:].any()
    np.testing.assert_allclose(plain.unpack(reorder(stored, result, plain)), weights, rtol=0, atol=36 * 8 * 2**-24)


def test_packed_rnn_weights_come_back():
    values = np.random.default_rng(6).integers(-128, 128, (2, 2, 21, 4, 70))
    for type, tag in (("f32", "ldgOi64o"), ("bf16", "ldgOI32o2i"), ("s8", "ldgOI48o4i_s8s8")):
        plain, packed = describe(type, values.shape, "ldigo"), describe(type, values.shape, tag)
        result = reorder(plain, plain.pack(values), packed)
        assert packed.strides[3] > packed.strides[4] > packed.strides[2]
        assert np.array_equal(plain.unpack(reorder(packed, result, plain)), values)


def test_descriptors_are_equal_when_they_place_elements_alike():
    tags = ["abc", "acb", "cba", "aBc4b", "aBc2b2b", "aBc8b", "acB4b", "ABc2a4b", "BAc4b2a", "aCb1c"]
    for sizes in ([2, 8, 3], [1, 4, 5], [2, 8, 1], [1, 3, 1], [2, 1, 1], [2, 0, 3]):
        for a, b in itertools.combinations([describe("f32", sizes, tag) for tag in tags], 2):
            padded = [each.offsets(each.padded[:3]) for each in (a, b)]
            alike = 0 in sizes or np.array_equal(*padded)
            assert (a == b) == alike == (hash(a) == hash(b))
    whole = describe("s8", [4, 4], "oi")
    others = [describe("u8", [4, 4]), describe("s8", [16]), describe("s8", [4, 4], "any"), Descriptor()]
    others += [describe("s8", [4, 4], "oi_s8s8"), describe("s8", [5, 4]).view([4, 4], [1, 0]), whole]
    assert len({hash(each) for each in others}) == len(others)
    assert [whole == each for each in others] == [False] * 6 + [True]
    assert Descriptor().size == describe("f32", [3], "any").size == describe("f32", [3, 0]).size == 0


def test_widening_and_accumulators():
    for source, target in itertools.product(ALL_TYPES, ALL_TYPES):
        bits = np.arange(2**16, dtype="u4") * 65537
        values = describe(source, [2**16]).unpack(bits.view("u1"))
        values = values[np.isfinite(values)].astype("f8")
        with np.errstate(all="ignore"):
            lossless = np.array_equal(rounded(target, values), values)
        assert call("type_widens", TYPES.index(source), TYPES.index(target)) == lossless, (source, target)

    def accumulator(types, direction):
        return TYPES[call("accumulator_type", *map(TYPES.index, types.split()), direction)]

    assert [accumulator(types, 0) for types in ("u8 s8 f32", "s16 s16 s32", "bf16 bf16 s8")] == ["s32", "s32", "f32"]
    assert [accumulator("f32 s8 u8", 1), accumulator("s16 f32 s16", 2), accumulator("s8 f16 f16", 1)] == [
        "s32",
        "s32",
        "f32",
    ]
    with pytest.raises(Refused, match="u8 inputs cannot meet f32 weights"):
        accumulator("u8 f32 f32", 0)


@pytest.mark.parametrize(
    ("tag", "cause"),
    [
        ("", "each axis once"),
        ("nchh", "each axis once"),
        ("nchq", "each axis once"),
        ("ncw", "3 axes"),
        (" nchw", "axis"),
    ]
    + [("nChw", "capital"), ("nchw16c", "capital"), ("nChw16", "followed by"), ("nChw16C", "lower case")]
    + [("nChw0c", "from 1"), ("nChw" + "9" * 30 + "c", "from 1"), ("nChw" + "2c" * 13, "12 blocks")]
    + [("nchw_s8s8", "o and i"), ("oihw_s8s8", "only s8"), ("oihw_wino2", "3 x 3"), ("nchw\n", "may follow")],
)
def test_malformed_tags(tag, cause):
    with pytest.raises(Refused, match=f"(?s)the tag .*{cause}"):
        describe("f32", [2, 3, 4, 5], tag)


def test_bad_descriptors():
    damaged = describe("f32", [4, 4])
    damaged.strides[0] = 2
    for cause, attempt in [
        ("sizes overflow", lambda: describe("f32", [2**40, 0, 2**40])),
        ("padded sizes overflow", lambda: describe("f32", [2**45, 1], "aB16b")),
        ("strides overflow", lambda: describe("f32", [2**20, 2], strides=[2**45, 1])),
        ("axis 1 is negative", lambda: describe("f32", [1, -1])),
        ("rank 7", lambda: describe("f32", [1] * 7)),
        ("axis 0 makes elements overlap", lambda: Graph().input(damaged)),
        ("leave axis 1", lambda: describe("f32", [4, 4]).view([1, 2], [0, 3])),
        ("cuts a block of axis 1", lambda: describe("f32", [4, 32], "aB16b").view([1, 8], [0, 16])),
        ("outside axis 0", lambda: call("descriptor_offset", describe("f32", [4]), [4])),
        ("descriptor is empty", lambda: Graph().input(Descriptor())),
    ]:
        with pytest.raises(Refused, match=cause):
            attempt()


def test_packed_rnn_weights_are_a_kind_of_their_own():
    sizes = [2, 1, 37, 4, 70]
    for type, tag in (("f32", "ldOgi64o"), ("s8", "ldOgI64o4i_s8s8")):
        packed, blocked = describe(type, sizes, "packed_rnn64"), describe(type, sizes, tag)
        assert repr(packed) == f"{type} 2x1x37x4x70 packed_rnn64"
        assert packed.layout != blocked.layout and packed == blocked and hash(packed) == hash(blocked)
        plain = describe(type, sizes, "ldigo")
        values = plain.pack(np.random.default_rng(7).integers(-128, 128, sizes))
        assert np.array_equal(reorder(packed, reorder(plain, values, packed), plain), values)
    for type, rank, tag in (("f32", 4, "64"), ("bf16", 5, "64"), ("f32", 5, ""), ("f32", 5, "0"), ("f32", 5, "8i")):
        with pytest.raises(Refused, match="the tag 'packed_rnn"):
            describe(type, sizes[:rank], "packed_rnn" + tag)


@pytest.mark.parametrize("type", ["f32", "bf16", "s8"])
def test_long_transposes_of_every_width(type):
    for width in range(1, 70, 3):
        values = np.random.default_rng(width).integers(-128, 128, (width, 300))
        for tags in (("ab", "ba"), ("ba", "ab")):
            source, result = (describe(type, values.shape, tag) for tag in tags)
            assert np.array_equal(result.unpack(reorder(source, source.pack(values), result)), values)
