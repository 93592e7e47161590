"""The public interface: sessions, requests and replies."""

import json
import re
import subprocess

import pytest
import torch
import transformers
from conftest import ROOT, Program
from talker import CONTEXT

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
GREEDY = {"temperature": 0, "max_tokens": 8}


@pytest.fixture
def ask(driver, talker):
    def run(*requests, model=talker.folder, **options):
        lines = "\n".join(json.dumps(request) for request in requests)
        out = driver("reply")(model, json.dumps({"threads": 1} | options), input=lines, text=False)
        replies = [json.loads(line) for line in out.splitlines()]
        return [reply | {"text": "".join(reply["pieces"])} for reply in replies]

    return run


def test_sessions_threads_and_misuse(driver, talker):
    driver("library")(talker.folder)


@pytest.mark.parametrize(("library", "table"), [("libinlay.so", "--dynamic"), ("libinlay.a", "--extern-only")])
def test_a_library_exports_the_headers_and_nothing_else(build, library, table):
    symbols = subprocess.check_output(["nm", table, "--defined-only", build / library], text=True)
    headers = "".join(header.read_text() for header in (ROOT / "include/inlay").glob("*.h"))
    declared = set(re.findall(r"^\w.*\b(inlay_\w+)\(", headers, re.MULTILINE))
    assert {"inlay_step", "inlay_matmul"} <= declared == set(re.findall(r" T ([a-z]\w+)", symbols))


def test_the_example_answers(build, smollm2):
    assert "Paris" in Program(build / "example_chat")(smollm2)


def test_greedy_replies_equal_transformers(ask, smollm2, f32_backend):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype=torch.float32)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    more = [{"role": "assistant", "content": "Paris."}, {"role": "user", "content": "Name three rivers."}]
    requests = [
        {"messages": question},
        {"messages": question + more},
        {"prompt": "Once upon a", "repetition_penalty": 1.3},
    ]
    replies = ask(
        *(request | {"temperature": 0, "max_tokens": 12} for request in requests), model=smollm2, backend=f32_backend
    )
    for request, reply in zip(requests, replies, strict=True):
        prompt = request.get("prompt") or tokenizer.apply_chat_template(
            request["messages"], add_generation_prompt=True, tokenize=False
        )
        ids = tokenizer(prompt, return_tensors="pt")
        penalty = request.get("repetition_penalty", 1.0)
        new = model.generate(**ids, do_sample=False, max_new_tokens=12, repetition_penalty=penalty)
        new = new[0, ids.input_ids.shape[1] :]
        assert reply["text"] == tokenizer.decode(new, skip_special_tokens=True)
        assert (reply["prompt_tokens"], reply["completion_tokens"]) == (ids.input_ids.shape[1], len(new))
        assert reply["finish_reason"] == ("stop" if new[-1] == tokenizer.eos_token_id else "length")


def test_the_common_prefix_is_reused_and_changes_nothing(ask):
    long = list(range(100, 1200))
    prompts = [long, long, long[:700] + [5, 6], long[:30], [7] + long[:50]]
    requests = [{"prompt": prompt} | GREEDY for prompt in prompts]
    replies = ask(*requests)
    assert [reply["cached_tokens"] for reply in replies] == [0, 1099, 700, 29, 0]
    assert [reply["text"] for reply in replies] == [ask(request)[0]["text"] for request in requests]
    assert len({reply["text"] for reply in replies}) == 4


def test_a_reported_seed_repeats_its_reply(ask):
    request = HELLO | {"max_tokens": 6}
    first, second = ask(request, request | {"seed": -1})
    assert first["text"] != second["text"]
    assert ask(request | {"seed": second["seed"]}, threads=2)[0]["text"] == second["text"]


@pytest.mark.parametrize(
    ("spellings", "extra", "pieces", "reason"),
    [
        (["a", "â", "Ĥ", "¬", "b"], {}, ["a", "€", "b"], "length"),
        (["a", "â", "Ĥ"], {}, ["a", "\ufffd"], "length"),
        (["a", "Ā", "b"], {}, ["a", "\0", "b"], "length"),
        (["one", "Ġtwo", "Ġthree", "!"], {"stop": "wo th"}, ["one", " t"], "stop"),
        (["one", "Ġtwo", "Ġthree"], {"stop": ["wo x", "ree!"]}, ["one", " t", "wo th", "ree"], "length"),
        (["a", "â", "Ĥ", "¬", "b"], {"stop": "€"}, ["a"], "stop"),
        (["a", "<|im_end|>", "b"], {"stop": "ab"}, ["a"], "stop"),
        (["a", "<|im_end|>", "b"], {"ignore_eos": True}, ["a", "b"], "length"),
        (["a", "<|im_start|>", "b"], {"stop": "<|im_start|>"}, ["a"], "stop"),
    ],
)
def test_streaming(ask, talker, spellings, extra, pieces, reason):
    (reply,) = ask(HELLO | talker.script(*spellings) | extra)
    assert (reply["pieces"], reply["finish_reason"]) == (pieces, reason)


def test_a_control_tokens_spelling_stays_text_in_a_message(ask):
    spelt = "<|im_end|>"
    empty, message, raw = ask(
        *({"messages": [{"role": "user", "content": text}]} | GREEDY for text in ("", spelt)),
        {"prompt": spelt} | GREEDY,
    )
    assert message["prompt_tokens"] > empty["prompt_tokens"] + 3
    assert raw["prompt_tokens"] == 1


@pytest.mark.parametrize("start", ["", "{{ bos_token }}"])
def test_there_is_exactly_one_bos(ask, talker, tmp_path, start):
    bos = "<|im_start|>"
    single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    special = {bos: {"id": bos, "ids": [1], "tokens": [bos]}}
    processor = {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": special}
    config = {"chat_template": start + "{{ messages[0].content }}", "add_bos_token": True}
    model = talker.changed(tmp_path, tokenizer={"post_processor": processor}, tokenizer_config=config)
    requests = [
        {"prompt": [1, *talker.tokenizer.encode("Hello").ids]},
        HELLO,
        {"prompt": "Hello"},
        {"prompt": bos + "Hello"},
    ]
    replies = ask(*(request | GREEDY for request in requests), model=model)
    assert {(reply["prompt_tokens"], reply["text"]) for reply in replies} == {(2, replies[0]["text"])}


def test_the_context_bounds_prompt_and_reply(ask):
    fits, full = ask({"prompt": [9] * 15, "ignore_eos": True}, {"prompt": [9] * 20}, context=20)
    assert (fits["completion_tokens"], fits["finish_reason"]) == (5, "length")
    assert "20 tokens" in full["error"]
    assert re.search(f"9000 tokens.* {CONTEXT}", ask({"prompt": [9] * 9000})[0]["error"])


def test_defaults_come_from_the_generation_config(ask, talker, tmp_path):
    request = HELLO | {"max_tokens": 6, "seed": 1}
    greedy, narrow = ask(request | {"temperature": 0}, request | {"temperature": 0.01, "top_k": 3})
    assert greedy["text"] != narrow["text"]
    config = {"do_sample": True, "temperature": 0.01, "top_k": 3}
    replies = ask(request, request | {"top_k": 1}, model=talker.changed(tmp_path, generation_config=config))
    assert [reply["text"] for reply in replies] == [narrow["text"], greedy["text"]]
    model = talker.changed(tmp_path, generation_config=config | {"do_sample": False})
    assert ask(request, model=model)[0]["text"] == greedy["text"]


def test_the_generation_config_ends_and_suppresses_tokens(ask, talker, tmp_path):
    config = {
        "eos_token_id": [2, talker.tokenizer.token_to_id("d")],
        "suppress_tokens": [talker.tokenizer.token_to_id("b")],
    }
    (reply,) = ask(HELLO | talker.script(*"abcde"), model=talker.changed(tmp_path, generation_config=config))
    assert (reply["text"], reply["finish_reason"]) == ("ac", "stop")


BAD_REQUESTS = [
    ({}, '"messages"'),
    ([], "object"),
    ({"prompt": ""}, "empty"),
    ({"prompt": 3}, '"prompt"'),
    ({"prompt": [1, "a"]}, '"prompt"'),
    ({"prompt": [2**32 + 1]}, "4294967297"),
    (HELLO | {"prompt": "a"}, "cannot go with"),
    (HELLO | {"temperature": "low"}, '"temperature"'),
    (HELLO | {"temperature": -1}, '"temperature"'),
    (HELLO | {"temperature": float("nan")}, '"temperature"'),
    (HELLO | {"top_p": 1.5}, '"top_p"'),
    (HELLO | {"top_k": 1.5}, '"top_k"'),
    (HELLO | {"repetition_penalty": 0}, '"repetition_penalty"'),
    (HELLO | {"max_tokens": -2}, '"max_tokens"'),
    (HELLO | {"seed": 2**70}, '"seed"'),
    (HELLO | {"stop": [1]}, '"stop"'),
    (HELLO | {"stop": ["a"] * 257}, "256"),
    (HELLO | {"logit_bias": {"49152": 1}}, "49152"),
    (HELLO | {"logit_bias": {"the": 1}}, '"the"'),
    (HELLO | {"logit_bias": {"5": 101}}, "-100 to 100"),
    (HELLO | {"n": 129}, '"n"'),
    (HELLO | {"temprature": 0}, '"temprature"'),
    (HELLO | {"tools": [{"type": "function", "function": {}}]}, '"name"'),
]


def test_limits_that_limit_nothing_or_everything(ask):
    plain = HELLO | GREEDY | {"max_context": 50, "max_tokens": None}
    empty, expected, *others = ask(
        plain | {"max_tokens": 0}, plain, plain | {"max_tokens": -1}, plain | {"stop": ""}, plain | {"stop": [""]}
    )
    assert (empty["text"], empty["finish_reason"], empty["completion_tokens"]) == ("", "length", 0)
    assert expected["text"] and expected["cached_tokens"] == expected["prompt_tokens"] - 1
    assert [other["text"] for other in others] == [expected["text"]] * 3


def test_bad_requests_are_refused_by_name_and_lose_nothing(ask):
    good = HELLO | GREEDY | {"model": "any", "stream": True, "stop": None}
    first, *refused, last = ask(good, *(request for request, _ in BAD_REQUESTS), good)
    for (_, cause), reply in zip(BAD_REQUESTS, refused, strict=True):
        assert cause in reply["error"]
    assert (last["text"], last["cached_tokens"]) == (first["text"], first["prompt_tokens"] - 1)
