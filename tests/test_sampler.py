"""The sampler against transformers' logits processors, and streamed text against Python's decoder."""

import json
import random

import numpy as np
import pytest
import torch
import transformers


@pytest.fixture
def sample(driver, tmp_path):
    def run(logits, **job):
        job = {"prompt": [], "generated": [], "biases": [], "draws": 1} | job
        (tmp_path / "job.json").write_text(json.dumps(job))
        logits.astype(np.float32).tofile(tmp_path / "logits")
        out = driver("sample")(tmp_path / "job.json", tmp_path / "logits", text=False)
        return np.frombuffer(out, np.float64, len(logits)), np.frombuffer(out, np.int32, offset=8 * len(logits))

    return run


def reference(logits, prompt, generated, biases, **settings):
    seen = prompt + generated
    window = settings.get("repetition_window", len(seen))
    ids, scores = torch.tensor([seen[len(seen) - window :]], dtype=int), torch.tensor(logits[None]).double()
    scores = transformers.SequenceBiasLogitsProcessor({(token,): bias for token, bias in biases})(
        torch.tensor([seen]), scores
    )
    scores = transformers.RepetitionPenaltyLogitsProcessor(settings.get("repetition_penalty", 1.0))(ids, scores)
    # transformers has neither of these; this is the formula in OpenAI's API reference.
    counts = torch.bincount(torch.tensor(generated), minlength=len(logits))
    scores = scores - counts * settings.get("frequency_penalty", 0) - (counts > 0) * settings.get("presence_penalty", 0)
    for key, warper in {
        "temperature": transformers.TemperatureLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }.items():
        if key in settings:
            scores = warper(settings[key])(ids, scores)
    return scores.softmax(-1)[0].numpy()


SETTINGS = [
    {},
    {"temperature": 0.3},
    {"top_k": 1},
    {"top_k": 40},
    {"top_k": 9000},
    {"top_p": 0.0},
    {"top_p": 0.9},
    {"min_p": 0.05, "temperature": 1.5},
    {"min_p": 1.0},
    {"repetition_penalty": 1.3},
    {"repetition_penalty": 0.8, "repetition_window": 9},
    {"repetition_penalty": 1.3, "repetition_window": 0},
    {"presence_penalty": 1.5, "frequency_penalty": -0.4},
    {"temperature": 0.7, "top_k": 50, "top_p": 0.95, "min_p": 0.02, "repetition_penalty": 1.1, "presence_penalty": 1},
]


@pytest.mark.parametrize("size", [37, 50257, 262144])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_probabilities_equal_transformers(sample, size, settings):
    generator = np.random.default_rng(size)
    logits = (3 * generator.standard_normal(size)).astype(np.float32)
    ranked = np.argsort(-logits)
    used = np.concatenate([ranked[:12], ranked[-4:]])
    history = {name: generator.choice(used, 10).tolist() for name in ("prompt", "generated")}
    biases = [(int(ranked[3]), 1.5), (int(ranked[-1]), 12.0), (int(ranked[1]), -4.0)]
    found, draws = sample(logits, **history, biases=biases, **settings)
    expected = reference(logits, **history, biases=biases, **settings)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-25)
    assert expected[draws[0]] > 0


@pytest.mark.parametrize("settings", [{}, {"top_k": 20, "top_p": 0.8}])
def test_draws_follow_the_probabilities(sample, settings):
    probabilities, draws = sample(np.random.default_rng(1).standard_normal(200), draws=20000, **settings)
    counts, kept = np.bincount(draws, minlength=200), probabilities > 0
    assert not counts[~kept].any()
    expected, freedom = 20000 * probabilities[kept], kept.sum() - 1
    assert ((counts[kept] - expected) ** 2 / expected).sum() < freedom + 4 * (2 * freedom) ** 0.5


def test_a_draw_depends_on_seed_and_position_alone(sample):
    def draws(**history):
        return sample(np.zeros(1000), draws=50, **history)[1]

    assert (draws(prompt=[1, 2, 3]) == draws(prompt=[9], generated=[8, 7])).all()
    assert (draws(prompt=[1, 2, 3]) != draws(prompt=[1, 2])).mean() > 0.9
    assert (draws(prompt=[1, 2, 3])[:-1] != draws(prompt=[1, 2])[1:]).mean() > 0.9


def test_ties_and_extremes(sample):
    tied = np.zeros(262144)
    assert (sample(tied, top_k=5, top_p=0.5)[0] == 1 / len(tied)).all()
    tied[[70, 71, 9000]] = 1
    assert set(sample(tied, temperature=0, draws=3)[1]) == {70}
    assert set(sample(tied, temperature=1e-40, draws=20)[1]) == {70, 71, 9000}
    assert set(sample(np.array([-np.inf, -3e38, 3e38]), draws=20)[1]) == {2}
    assert sample(np.full(5, -np.inf))[1][0] == -1


def stream(driver, jobs):
    lines = [json.dumps({"stops": stops, "pieces": [list(piece) for piece in pieces]}) for stops, pieces in jobs]
    return [json.loads(line) for line in driver("stream")(input="\n".join(lines), text=False).splitlines()]


def test_any_bytes_stream_as_python_decodes_them(driver):
    generator = random.Random(0)
    alphabet = b"a\x00\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xe2\xed\xef\xf0\xf1\xf4\xf5\xff"
    jobs = [([], [bytes(generator.choices(alphabet, k=generator.randrange(4))) for _ in range(8)]) for _ in range(3000)]
    for (_, pieces), shown in zip(jobs, stream(driver, jobs), strict=True):
        assert "".join(shown) == b"".join(pieces).decode(errors="replace")


def test_only_what_could_be_a_stop_string_is_held_back(driver):
    generator = random.Random(0)

    def word(least, most):
        return "".join(generator.choices("abé", k=generator.randint(least, most)))

    jobs = [([word(2, 5), word(3, 6)], [word(0, 3).encode() for _ in range(8)]) for _ in range(3000)]
    for (stops, pieces), shown in zip(jobs, stream(driver, jobs), strict=True):
        for count in range(1, len(pieces) + 1):
            text = b"".join(pieces[:count]).decode()
            if starts := [text.index(stop) for stop in stops if stop in text]:
                text = text[: min(starts)]
                break
            safe = next(at for at in range(len(text) + 1) if any(stop.startswith(text[at:]) for stop in stops))
            assert "".join(shown[:count]) == text[:safe]
        assert "".join(shown) == text
