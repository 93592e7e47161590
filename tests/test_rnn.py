"""The tensor library's recurrent networks, beside PyTorch's."""

import itertools
from ctypes import c_int32

import numpy as np
import onednn_products as onednn
import pytest
import torch
from inlay._types import RnnOptions as Options
from tensors import ACTIVATIONS, Graph, Refused, cpu_backends, describe

CELLS = ["tanh", "lstm", "gru", "gru_reset_first"]
GATES = {"tanh": 1, "relu": 1, "lstm": 4, "gru": 3, "gru_reset_first": 3}
SCALE, SHIFT = 100, 120
# Steps, batch, inputs, outputs, layers, directions.
SIZES = [(3, 1, 5, 7, 1, 1), (4, 3, 33, 33, 2, 2), (3, 26, 18, 130, 1, 2), (2, 200, 3, 16, 1, 1)]


def network(cell, steps, batch, inputs, size, layers, directions):
    random, gates = np.random.default_rng(size), GATES[cell]
    shapes = {
        "x": (steps, batch, inputs),
        "input_weights": (layers, directions, inputs, gates, size),
        "state_weights": (layers, directions, size, gates, size),
        "bias": (layers, directions, gates + (cell == "gru"), size),
        "states": (layers, directions, 1 + (cell == "lstm"), batch, size),
    }
    return {
        name: (random.uniform(-1, 1, shape) / (shape[2] ** 0.5 if "weights" in name else 1)).astype("f4")
        for name, shape in shapes.items()
    }


def run(cell, tensors, backend=None, **options):
    graph, last = Graph(), (c_int32 * 1)()
    layouts = {
        name: describe({"f": "f32", "i": "s8", "u": "u8"}[array.dtype.kind], array.shape)
        for name, array in tensors.items()
    }
    x = graph.input(layouts.pop("x"))
    options |= {name: graph.constant(layout, tensors[name]) for name, layout in layouts.items()}
    options |= {"activation": ACTIVATIONS.index(cell)} if cell == "relu" else {"cell": CELLS.index(cell)}
    graph.output(graph.op("rnn", x, Options(**options), last))
    graph.output(last[0])
    return graph.compile(backend, 3).compute(tensors["x"])


def torch_step(cell, x, states, input_weights, state_weights, bias, seen):
    """`seen` gives a state as the weights meet it."""
    h = states[0]
    of_input = [x @ input_weights[:, g] + bias[g] for g in range(GATES[cell])]
    of_state = [seen(h) @ state_weights[:, g] for g in range(GATES[cell])]
    gates = [a + b for a, b in zip(of_input, of_state, strict=True)]
    if cell == "lstm":
        c = gates[1].sigmoid() * states[1] + gates[0].sigmoid() * gates[2].tanh()
        return torch.stack([gates[3].sigmoid() * c.tanh(), c])
    if cell == "tanh":
        return gates[0].tanh()[None]
    reset = gates[1].sigmoid()
    past = reset * (of_state[2] + bias[3]) if cell == "gru" else seen(reset * h) @ state_weights[:, 2]
    return torch.lerp((of_input[2] + past).tanh(), h, gates[0].sigmoid())[None]


def torch_layer(cell, x, states, input_weights, state_weights, bias, seen):
    if seen or cell == "gru_reset_first":
        seen, outputs = seen or (lambda h: h), []
        for row in x:
            states = torch_step(cell, seen(row), states, input_weights, state_weights, bias, seen)
            outputs.append(states[0])
        return torch.stack(outputs), states
    order = [1, 0, 2] if cell == "gru" else list(range(GATES[cell]))
    kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(cell, torch.nn.RNN)
    layer = kind(x.shape[2], states.shape[2], **({"nonlinearity": "relu"} if cell == "relu" else {})).double()
    layer.weight_ih_l0.copy_(input_weights[:, order].flatten(1).T)
    layer.weight_hh_l0.copy_(state_weights[:, order].flatten(1).T)
    layer.bias_ih_l0.copy_(bias[order].flatten())
    layer.bias_hh_l0.zero_()[-states.shape[2] :] += bias[3] if cell == "gru" else 0
    y, last = layer(x, (states[:1], states[1:]) if cell == "lstm" else states)
    return y, torch.cat(last) if cell == "lstm" else last


@torch.no_grad()
def expected(cell, tensors, seen=None, reverse=False):
    x, *weights, states = (torch.tensor(array).double() for array in tensors.values())
    outputs = []
    for direction in range(states.shape[1]):
        flips = [0] if direction or reverse else []
        y = x.flip(flips)
        for at in itertools.product(range(len(states)), [direction]):
            y, states[at] = torch_layer(cell, y, states[at], *(w[at] for w in weights), seen)
        outputs.append(y.flip(flips))
    return torch.cat(outputs, 2).numpy(), states.numpy()


def assert_close(found, wanted, sizes):
    """Each step of each layer sums inputs + outputs terms, and its functions are good to a few roundings."""
    steps, _, inputs, size, layers, _ = sizes
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=(steps + layers) * (inputs + size + 8) * 2**-24)


@pytest.mark.parametrize("cell", GATES)
@pytest.mark.parametrize("sizes", SIZES)
def test_floats(cell, sizes):
    tensors = network(cell, *sizes)
    wanted = expected(cell, tensors)
    for backend in ["reference", *cpu_backends()]:
        assert_close(run(cell, tensors, backend), wanted, sizes)


def test_reverse_and_defaults():
    tensors = network("lstm", *SIZES[0])
    tensors["bias"][:], tensors["states"][:] = 0, 0
    given = {name: tensors[name] for name in ("x", "input_weights", "state_weights")}
    for backend in ("reference", None):
        assert_close(run("lstm", given, backend, reverse=1), expected("lstm", tensors, reverse=True), SIZES[0])


def test_empty_axes():
    tensors = network("gru", 0, 2, 3, 4, 1, 1)
    y, states = run("gru", tensors)
    assert y.shape == (0, 2, 4)
    np.testing.assert_array_equal(states, tensors["states"])
    assert run("lstm", network("lstm", 2, 0, 3, 4, 1, 1))[0].shape == (2, 0, 4)


def code(values):
    return (values * SCALE + SHIFT).round().clip(0, 255)


def quantised(tensors):
    """The int8 operands. `tensors` become the values that they stand for."""
    scales = np.random.default_rng(0).uniform(100, 200, tensors["state_weights"].shape[3:]).astype("f4")
    coded = tensors | {"x": code(tensors["x"]).astype("u1"), "weight_scales": scales}
    tensors["x"] = (coded["x"].astype("f8") - SHIFT) / SCALE
    for name in ("input_weights", "state_weights"):
        coded[name] = (tensors[name] * scales).round().astype("i1")
        tensors[name] = coded[name] / scales.astype("f8")
    return coded


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("sizes", SIZES[:3])
def test_int8(cell, sizes):
    tensors = network(cell, *sizes)
    coded = quantised(tensors)
    wanted = expected(cell, tensors, lambda h: (code(h) - SHIFT) / SCALE)
    for backend in ["reference", *cpu_backends()]:
        for ours, theirs in zip(run(cell, coded, backend, data_scale=SCALE, data_shift=SHIFT), wanted, strict=True):
            # A state at a tie may round to the next code, which moves the rest of its sequence by less than a code.
            assert abs(ours - theirs).max() < 1 / SCALE
            assert np.quantile(abs(ours - theirs), 0.8) < 2e-6


@pytest.mark.parametrize("cell", ["lstm", "gru_reset_first"])
def test_stacks_gates_and_codes_mean_what_onednns_do(cell):
    tensors = network(cell, *SIZES[1])
    del tensors["states"]
    coded = quantised(tensors)
    plain = {name: ("f32", array.astype("f4")) for name, array in tensors.items()}
    y, codes = run(cell, tensors)[0], code(run(cell, coded, data_scale=SCALE, data_shift=SHIFT)[0])
    name, shared = cell.split("_")[0], ([plain["input_weights"], plain["state_weights"]], plain["bias"])
    requests = [
        (name, plain["x"], *shared, ("f32", np.zeros(y.shape, "f4")), None),
        (name, ("u8", coded["x"]), *shared, ("u8", np.zeros(y.shape, "u1")), (SCALE, SHIFT, coded["weight_scales"])),
    ]
    their_y, their_codes = onednn.ask(onednn.rnn, requests)
    assert_close([y], [their_y], SIZES[1])
    # An LSTM's codes differ only at a tie. oneDNN's GRU also blends in the rounded state, where ours keeps the float.
    assert abs(codes - their_codes).max() <= 1
    assert cell != "lstm" or (codes != their_codes).mean() < 0.01


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"x": np.ones((3, 1, 6))}, {}, "input_weights is f32 1x1x5x4x7.*expected f32 1x1x6x4x7"),
        ({"x": np.ones((3, 5))}, {}, "x is f32 3x5"),
        ({"x": np.ones((3, 1, 5), "u1")}, {}, "data_scale"),
        ({"x": np.ones((3, 1, 5), "u1")}, {"data_scale": 1}, "weight_scales"),
        ({"bias": np.ones((1, 1, 3, 7))}, {}, "the bias is"),
        ({"states": np.ones((1, 1, 1, 1, 7))}, {}, "states is"),
        ({"input_weights": np.ones((2, 1, 5, 4, 7))}, {}, "stacked layers"),
        ({}, {"activation": 1}, "activation"),
    ],
)
def test_bad_operands_are_named(changes, options, message):
    with pytest.raises(Refused, match=message):
        run("lstm", network("lstm", *SIZES[0]) | changes, **options)
