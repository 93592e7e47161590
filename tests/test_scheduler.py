"""Many replies at once: the same results however they are batched, cached, paused or drafted."""

import json
import random
import shutil
import time
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from scheduling import BAD_REQUEST, CONTEXT_EXCEEDED, END, FINISH, OUT_OF_MEMORY, QUEUE_FULL, Reply, Scheduler

CONTEXT = 30000
POISON = 299  # A token whose embedding overflows.
SIZES = {"vocab_size": 300, "hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3, "eos_token_id": 1}
ATTENTION = SIZES | {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 32, "head_dim": 16}
ATTENTION |= {"max_position_embeddings": CONTEXT}
MODELS = {
    "attention": ("llama", ATTENTION),
    "window": ("qwen3", ATTENTION | {"use_sliding_window": True, "sliding_window": 40, "max_window_layers": 1}),
    "recurrent": ("mamba", SIZES | {"tie_word_embeddings": False}),
}
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}</s>{% endfor %}<s>assistant:"
EXACT = {"logprobs": True, "top_logprobs": 2, "ignore_eos": True, "logit_bias": {POISON: -100}}
ENDLESS = {"prompt": [5, 6, 7], "seed": 1, "ignore_eos": True, "logit_bias": {POISON: -100}}
every_kind = pytest.mark.parametrize("kind", MODELS)


def save_tokenizer(folder):
    """Bytes, and a few merges, so that a text has more than one spelling."""
    merges = [("a", "b"), ("b", "a"), ("ab", "ab")]
    spellings = ["<s>", "</s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({word: i for i, word in enumerate(spellings)}, merges))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE, "eos_token": "</s>"}))


def build(kind):
    torch.manual_seed(0)
    model_type, config = MODELS[kind]
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(model_type, **config))
    model.get_input_embeddings().weight.data[POISON] = torch.inf
    return model.eval()


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    made = {kind: tmp_path_factory.mktemp(kind) for kind in MODELS}
    for kind, folder in made.items():
        build(kind).save_pretrained(folder)
        save_tokenizer(folder)
    return made


@pytest.fixture
def start(driver, folders):
    started = []

    def open_scheduler(kind="attention", model_options=None, **options):
        started.append(Scheduler(driver("schedule"), folders.get(kind, kind), model_options, **options))
        return started[-1]

    yield open_scheduler
    for scheduler in started:
        scheduler.close()


def tokens(count, seed=0):
    return random.Random(seed).choices(range(2, 258), k=count)


def letters(count, seed=0):
    return "".join(random.Random(seed).choices("cdefghij ", k=count))


def only(text):
    """A bias under which the reply has only these printable ASCII characters."""
    return {"logit_bias": {ord(character) - ord("!") + 2: 100 for character in text}}


def chat(*texts, **settings):
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    return {"messages": messages, "seed": 1, "max_tokens": 8} | only("xyz") | settings


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def crowd():
    """Greedy and seeded requests of many lengths. A third share a start, and some can only repeat a few tokens."""
    return [
        EXACT
        | {"prompt": tokens(150) * (i % 3 == 0) + tokens(1 + i * i // 2, i), "max_tokens": 40 + 3 * i, "seed": i}
        | [{"temperature": 0}, {"top_p": 0.9, "repetition_penalty": 1.1}, only("xy"), only("xyz") | {"top_k": 1}][i % 4]
        for i in range(33)
    ]


@every_kind
def test_replies_are_the_same_however_they_are_computed(start, driver, folders, kind):
    requests = crowd()
    plain = [request | {"speculate": False} for request in requests]
    uncached = start(kind)
    expected = []
    for request in plain:
        uncached("budget", 0)
        wait_for(lambda: uncached("metrics")["idle_prefixes"] == 0)
        uncached("budget", 1 << 30)
        reply = uncached.ask(request)
        assert reply.summary["cached_tokens"] == reply.summary["drafted_tokens"] == 0
        expected.append(reply.said())
    one_reply_bytes = uncached("metrics")["cache_bytes"]

    together = start(kind, {"threads": 2})
    assert [reply.said() for reply in together.all(*requests)] == expected
    again = [together.ask(request) for request in requests]
    assert [reply.said() for reply in again] == expected
    assert max(reply.recomputed for reply in again) <= 32
    metrics = together("metrics")
    assert 0 < metrics["accepted_tokens"] < metrics["drafted_tokens"]

    cramped = start(kind, budget=2 * one_reply_bytes)
    assert [reply.said() for reply in cramped.all(*requests)] == expected
    assert cramped("metrics")["evictions"] > 0
    assert cramped("metrics")["cache_bytes"] <= 2 * one_reply_bytes

    lines = "\n".join(map(json.dumps, requests))
    in_session = driver("reply")(folders[kind], '{"threads": 1}', input=lines, text=False).splitlines()
    assert ["".join(json.loads(line)["pieces"]) for line in in_session] == [reply.text() for reply in again]


@every_kind
def test_a_smaller_budget_pauses_replies_and_changes_nothing(start, kind):
    requests = [EXACT | {"prompt": tokens(300, i), "seed": i, "max_tokens": 600, "top_logprobs": 20} for i in range(4)]
    roomy = start(kind)
    expected = [roomy.ask(request).said() for request in requests]
    scheduler = start(kind)
    numbers = [scheduler("submit", request) for request in requests]
    # Unread, each stops part of the way, and then loses its cache.
    wait_for(lambda: (now := scheduler("metrics"))["idle_prefixes"] == 4 and not now["running"])
    scheduler("budget", 0)
    wait_for(lambda: scheduler("metrics")["cache_bytes"] == 0)
    scheduler("budget", roomy("metrics")["cache_bytes"] // 2)
    assert [Reply(scheduler.read(number)).said() for number in numbers] == expected
    assert scheduler("metrics")["computed_tokens"] > roomy("metrics")["computed_tokens"] + 4 * 300


@pytest.mark.parametrize("kind", ["attention", "window"])
def test_replies_that_outgrow_the_budget_take_turns(start, kind):
    request = EXACT | {"prompt": tokens(10), "seed": 1, "max_tokens": 500, "top_logprobs": 0}
    roomy = start(kind)
    expected = roomy.ask(request | {"n": 4})
    scheduler = start(kind, budget=roomy("metrics")["cache_bytes"] // 2)
    reply = scheduler.ask(request | {"n": 4})
    assert [reply.said(i) for i in range(4)] == [expected.said(i) for i in range(4)]
    assert scheduler("metrics")["pauses"] > 0
    assert "budget" in scheduler.ask(request | {"max_tokens": 9000}).error


@pytest.mark.parametrize(("kind", "draft"), [*((kind, "attention") for kind in MODELS), ("recurrent", "recurrent")])
def test_a_draft_model_changes_nothing(start, folders, kind, draft):
    requests = [request | {"max_tokens": 60} for request in crowd()[:8]]
    expected = [reply.said() for reply in start(kind).all(*requests)]
    scheduler = start(kind, {"draft": str(folders[draft])})
    assert [scheduler.ask(request).said() for request in requests] == expected
    assert [reply.said() for reply in scheduler.all(*requests)] == expected


def test_a_draft_model_guesses_what_lookup_cannot(start, folders):
    request = {"prompt": [5], "max_tokens": 6, "temperature": 0, "logprobs": True}
    plain = start().ask(request)
    drafted = start(model_options={"draft": str(folders["attention"])}).ask(request)
    assert drafted.said() == plain.said()
    assert drafted.summary["accepted_tokens"] > plain.summary["accepted_tokens"]


def test_a_draft_model_needs_the_same_tokens(inlay, folders, talker):
    assert "tokenizer differs" in inlay.refuses("run", folders["attention"], "Hi", "--draft", talker.folder)


@every_kind
def test_choices_share_their_prompt(start, kind):
    request = EXACT | {"prompt": tokens(900), "seed": 7, "max_tokens": 10, "speculate": False}
    scheduler = start(kind, max_running=3)
    reply = scheduler.ask(request | {"n": 5})
    assert scheduler("metrics")["computed_tokens"] <= 900 + 5 * 22
    assert (reply.summary["prompt_tokens"], reply.summary["completion_tokens"]) == (900, 50)
    assert [reply.said(i) for i in range(5)] == [scheduler.ask(request | {"seed": 7 + i}).said() for i in range(5)]
    assert len({reply.text(i) for i in range(5)}) == 5


@every_kind
def test_requests_that_arrive_together_compute_their_common_start_once(start, kind):
    scheduler = start(kind)
    scheduler.all(*(chat(letters(3000), "Yes", letters(40, i + 1)) for i in range(8)))
    assert scheduler("metrics")["computed_tokens"] < (1 if kind == "attention" else 2) * 3000 + 8 * 120


@every_kind
def test_other_branches_leave_a_conversation_cached(start, kind):
    scheduler = start(kind)
    history = [letters(4000)]
    history.append(scheduler.ask(chat(*history, max_tokens=100)).text())
    scheduler.all(chat("A title for " + history[0]), chat(*history, "A title?"), chat(history[0][:2000] + "!"))
    scheduler.all(*(chat(letters(30, i), max_tokens=1) for i in range(1, 200)))
    assert scheduler.ask(chat(*history, "More")).recomputed <= len("<user:More><assistant:") + 32


@every_kind
@pytest.mark.parametrize("speculate", [False, True])
def test_a_reply_is_respelled_while_it_is_written(start, kind, speculate):
    request = chat("Hi", max_tokens=300, temperature=5, logprobs=True, speculate=speculate, **only("ab,"))
    plain = start(kind).ask(request | {"ignore_eos": True})
    assert "ab" in plain.text()[:200]
    scheduler = start(kind, max_running=1)
    follow_up = chat("Hi", plain.text(), "More", logprobs=True)
    # Both wait behind a third, so that there is no idle time between them.
    third, *numbers = [scheduler("submit", each) for each in (ENDLESS, request, follow_up)]
    scheduler("cancel", third)
    first, second = (Reply(scheduler.read(number)) for number in numbers)
    assert first.said() == plain.said()
    assert second.recomputed <= len("<user:More><assistant:") + 32
    assert second.said() == start(kind).ask(follow_up).said()


@every_kind
def test_any_other_reply_is_respelled_in_idle_time(start, kind):
    scheduler = start(kind)
    first = scheduler.ask(chat("Hi", max_tokens=300, temperature=5, ignore_eos=True, **only("ab")))
    assert "ab" in first.text()[:200]
    wait_for(lambda: scheduler("metrics")["computed_tokens"] > 300 + 100)
    settled = None
    while settled != (settled := scheduler("metrics")["computed_tokens"]):
        time.sleep(0.1)
    follow_up = chat("Hi", first.text(), "More", logprobs=True)
    reply = scheduler.ask(follow_up)
    assert reply.recomputed <= len("<user:More><assistant:") + 32
    assert reply.said() == start(kind).ask(follow_up).said()


def test_a_long_prompt_stalls_no_stream_and_keeps_its_part_when_cancelled(start):
    scheduler = start()
    request = {"prompt": tokens(CONTEXT - 10), "max_tokens": 1}
    long = scheduler("submit", request)
    wait_for(lambda: scheduler("metrics")["computed_tokens"] > 0)
    assert scheduler.ask(ENDLESS | {"max_tokens": 10}).summary["completion_tokens"] == 10
    assert scheduler.read(long, 1, 0) == []
    scheduler("cancel", long)
    cancelled = Reply(scheduler.read(long))
    assert json.loads(cancelled.texts(FINISH)[0])["finish_reason"] == cancelled.summary["finish_reason"] == "cancelled"
    metrics = scheduler("metrics")
    assert (metrics["running"], metrics["cancelled"]) == (0, 1)
    scheduler("submit", request)
    wait_for(lambda: scheduler("metrics")["prompt_tokens"] > 2 * (CONTEXT - 10))
    assert scheduler("metrics")["cached_tokens"] >= metrics["computed_tokens"] - 40


@every_kind
def test_a_failing_request_harms_no_other(start, kind):
    good = [request | {"max_tokens": 100} for request in crowd()[:6]]
    expected = [reply.said() for reply in start(kind).all(*good)]
    late = {"prompt": tokens(20), "logit_bias": {7: 100, POISON: 80}, "frequency_penalty": 2, "temperature": 0, "n": 2}
    scheduler = start(kind)
    *replies, at_once, later = scheduler.all(*good, {"prompt": [5, POISON, 6]}, late | {"ignore_eos": True})
    assert [reply.said() for reply in replies] == expected
    assert "not finite" in at_once.error
    assert "not finite" in later.error
    assert later.text()
    assert scheduler("metrics")["failed"] == 2


def test_a_stalled_reader_holds_little(start):
    scheduler = start(max_running=1)
    stalled = scheduler("submit", ENDLESS | {"logprobs": True, "top_logprobs": 20})
    assert scheduler.ask(ENDLESS | {"max_tokens": 5}).summary
    assert scheduler("metrics")["completion_tokens"] < 300
    assert len(scheduler.read(stalled, 2000)) == 2000


def test_no_thread_wakes_while_the_only_reader_stalls(start):
    scheduler = start(max_running=1)
    stalled = scheduler("submit", ENDLESS | {"logprobs": True, "top_logprobs": 20})
    assert scheduler.ask(ENDLESS | {"max_tokens": 5}).summary

    def switches():
        files = Path(f"/proc/{scheduler.process.pid}/task").glob("*/status")
        return [line for file in files for line in file.read_text().splitlines() if "ctxt" in line or "State" in line]

    def is_asleep():
        before = switches()
        time.sleep(0.3)
        return switches() == before and not any("running" in line for line in before)

    wait_for(is_asleep)
    assert len(scheduler.read(stalled, 2000)) == 2000


def test_refusals_say_what_kind_they_are(start):
    scheduler = start(model_options={"context": 2000}, max_running=1, max_waiting=1, budget=150000)
    assert scheduler("submit", {"prompt": "a", "n": 0})[0] == BAD_REQUEST
    assert scheduler("submit", {"prompt": "a", "top_logprobs": 2})[0] == BAD_REQUEST
    assert scheduler("submit", "{")[0] == BAD_REQUEST
    assert scheduler("submit", {"prompt": tokens(2500)})[:3] == [CONTEXT_EXCEEDED, 2500, 2000]
    assert scheduler("count", {"prompt": tokens(2500)}) == 2500
    assert scheduler("submit", {"prompt": tokens(1900)})[:3] == [OUT_OF_MEMORY, 1900, 1152]
    unread = ENDLESS | {"logprobs": True, "top_logprobs": 20}
    assert [scheduler("submit", unread) for _ in range(2)] == [0, 1]
    assert scheduler("submit", unread)[0] == QUEUE_FULL
    scheduler("cancel", 1)
    assert scheduler.read(1)[-1][0] == END
    assert scheduler("submit", unread) == 2
    assert scheduler("metrics")["refused"] == 6
    capabilities = scheduler("capabilities")
    assert (capabilities["chat"], capabilities["images"], capabilities["template"]) == (True, False, TEMPLATE)


def test_logprobs_equal_transformers(start):
    prompt = tokens(20)
    reply = start().ask(EXACT | {"prompt": prompt, "seed": 3, "max_tokens": 30, "top_logprobs": 5, "top_k": 9})
    with torch.no_grad():
        logits = build("attention")(torch.tensor([prompt + reply.tokens()])).logits[0, len(prompt) - 1 : -1]
    tolerance = 2 * 0.006 * logits.std().item()  # For a logit, and for their sum.
    for entry, row in zip(reply.logprobs(), logits.log_softmax(-1), strict=True):
        for item in entry, *entry["top_logprobs"]:
            assert item["logprob"] == pytest.approx(row[item["id"]].item(), abs=tolerance)
        assert [top["logprob"] for top in entry["top_logprobs"]] == pytest.approx(row.topk(5)[0], abs=tolerance)
    assert bytes(byte for entry in reply.logprobs() for byte in entry["bytes"]).decode(errors="replace") == reply.text()


def test_logprobs_give_no_stop_string_away(start, talker):
    script = talker.script("a", "â", "Ĥ", "¬", "Ġtwo", "Ġthree", "!")
    reply = start(talker.folder).ask(script | {"prompt": "Hi", "logprobs": True, "stop": " two th"})
    assert bytes(byte for entry in reply.logprobs() for byte in entry["bytes"]).decode() == reply.text() == "a€"
    assert json.loads(reply.texts(FINISH)[0])["stop_sequence"] == " two th"


SCHEMA = {"type": "array", "items": {"enum": ["red", "green", 7]}, "minItems": 12, "maxItems": 14}


def formatted(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "any", "schema": schema}}}


def fits(text):
    return 12 <= len(value := json.loads(text)) <= 14 and set(value) <= {"red", "green", 7}


def test_a_schema_holds_with_and_without_speculation(start, inlay, folders, tmp_path):
    scheduler = start()
    requests = [
        {"prompt": '["red","green",7]', "seed": seed, "logprobs": True} | formatted(SCHEMA) for seed in range(6)
    ]
    replies = [scheduler.ask(request) for request in requests]
    assert all(fits(reply.text()) and reply.summary["finish_reason"] == "stop" for reply in replies)
    assert scheduler("metrics")["accepted_tokens"] > 0
    plain = scheduler.all(*(request | {"speculate": False} for request in requests))
    assert [reply.said() for reply in plain] == [reply.said() for reply in replies]
    assert (
        json.loads(scheduler.ask({"prompt": "a"} | formatted({"type": "integer", "maximum": 9, "minimum": 0})).text())
        < 10
    )
    assert scheduler("submit", {"prompt": "a", "response_format": {"type": "yaml"}})[0] == BAD_REQUEST
    (tmp_path / "schema.json").write_text("\ufeff" + json.dumps(SCHEMA))
    for given in json.dumps(SCHEMA), tmp_path / "schema.json":
        assert fits(inlay("run", folders["attention"], "Hi", "--schema", given))


def test_escaped_pairs_in_a_schema_keep_their_characters(inlay, folders):
    text = "\U0001d800\U0001dc00 \\ud836 \U0001f600"  # json-c misreads the first two.
    assert json.loads(inlay("run", folders["attention"], "Hi", "--schema", json.dumps({"const": text}))) == text


def test_a_grammar_that_cannot_go_on_fails_alone(start, folders, tmp_path):
    shutil.copytree(folders["attention"], tmp_path, dirs_exist_ok=True)
    (tmp_path / "generation_config.json").write_text(json.dumps({"suppress_tokens": list(only("]")["logit_bias"])}))
    dead, other = start(tmp_path).all({"prompt": "a"} | formatted({"const": [1]}), ENDLESS | {"max_tokens": 300})
    assert "format" in dead.error
    assert other.summary["completion_tokens"] == 300
