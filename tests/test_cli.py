"""The commands, away from a terminal."""

import json
import os
import re

import numpy as np
import pytest
import safetensors.numpy
import tiny
import transformers
from talker import CONTEXT, as_options

GREEDY = ["--temperature", 0, "--max-tokens", 6]
COMMANDS = ["run", "pull", "list", "inspect", "tokenize", "template", "logits", "bench"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help(inlay, command):
    assert f"\n  {command} " in inlay("--help")
    assert inlay(command, "--help").startswith(f"Usage: inlay {command}")
    assert inlay("help", command) == inlay(command, "-h")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("walk", "walk"),
        ("rnu", "try `inlay run`"),
        ("show absent", "try `inlay inspect`"),
        ("rm absent", "models--owner--name"),
        ("absent.gguf", "a command comes first"),
        ("run absent hi --temprature=1", "try --temperature"),
        ("run absent hi --ctx-size 9", "try --context"),
        ("run absent hi -sys brief", "try --system"),
        ("run absent hi -ngl 99", "--backend"),
        ("run absent hi -np 2", '"-np" (see'),
        ("run -m absent", "after the command"),
        ("run absent hi --raw=1", "--raw takes no value"),
        ("run", "MODEL"),
        ("run absent", "empty"),
        ("run absent hi --heat 1", "--heat"),
        ("run absent hi -zv", "-zv"),
        ("run absent hi --seed", "--seed"),
        ("run absent hi --temperature low", "low"),
        ("run absent hi --temperature -1", "temperature"),
        ("run absent hi --top-p nan", "nan"),
        ("run absent hi --threads 0", "threads"),
        ("run absent hi --max-tokens 99999999999", "max-tokens"),
        ("run absent hi --logit-bias {", "logit-bias"),
        ("run absent hi --raw --system x", "--raw"),
        ("inspect absent more", "more"),
        ("tokenize absent text --file x", "not both"),
        ("logits absent --tokens 1", "-o"),
        ("logits absent --tokens 1,,2 -o x", "1,,2"),
        ("logits absent --tokens 1.5 -o x", "1.5"),
        ("bench absent --parallel 2000", "1024"),
    ],
)
def test_bad_usage_is_found_before_the_model_is_sought(inlay, arguments, cause):
    assert cause in inlay.refuses(*arguments.split(), status=2)


def test_messages_hold_no_escape_sequence(inlay):
    assert "\x1b" not in inlay.refuses("\x1b[2J", status=2)


def test_piped_input_and_the_prompt_make_one_turn(inlay, talker):
    def run(*words, **options):
        return inlay("run", talker.folder, *GREEDY, *words, **options)

    expected = run("one\ntwo\n\nsum up")
    assert run("sum", "up", input="one\ntwo") == expected
    assert run("sum up", input="\ufeff\r\none\r\ntwo\r\n\r\n") == expected
    assert run(input="one\ntwo\n\nsum up\n") == expected
    assert run("--", "-one") != expected
    assert run("one\ntwo\n\nsum up", "--system", "Be brief.") != expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a\n\xe9t\xe9", "UTF-8 (line 2)"), ("hi".encode("utf-16"), "UTF-16"), (b"a\0b", "NUL")],
)
def test_input_that_is_not_text_is_refused(inlay, talker, content, cause):
    assert cause in inlay.refuses("run", talker.folder, input=content)


def test_endless_input_is_refused(inlay, talker):
    with open("/dev/zero") as endless:
        assert "64 MiB" in inlay.refuses("run", talker.folder, stdin=endless)


def test_a_pipe_gets_the_exact_reply_and_statistics_go_elsewhere(inlay, talker):
    script = as_options(talker.script("a", "ě", "b", "c"))
    result = inlay.run("run", talker.folder, "Hi", *script, "--stop", "x", "--stop", "c", "--stats", "--seed", 7)
    assert result.stdout == "a\x1bb\n"
    assert re.fullmatch(r"prompt: \d+ tokens \(0 cached\), .* reply: 4 tokens, .* seed 7\n", result.stderr)


def test_the_context_is_never_overrun_in_silence(inlay, talker):
    assert re.search("100 tokens.* 64", inlay.refuses("run", talker.folder, "--raw", " a" * 100, "--context", 64))
    assert "context of 64" in inlay.run("run", talker.folder, "Hi", "--context", 64, "--temperature", 0).stderr


def test_a_model_without_a_template_continues_the_prompt(inlay, talker, tmp_path):
    model = talker.changed(tmp_path, tokenizer_config={"chat_template": None})
    assert inlay("run", model, "Once", *GREEDY) == inlay("run", talker.folder, "Once", "--raw", *GREEDY)
    assert "continues the prompt" in inlay.run("run", model, "Once", *GREEDY).stderr
    assert "no chat template" in inlay.refuses("run", model, "Once", "--system", "x")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"generation_config": {"top_p": 7}}, "generation_config.json"),
        ({"generation_config": {"eos_token_id": 50000}}, "50000"),
        ({"tokenizer_config": {"chat_template": "{% if"}}, "template"),
        ({"tokenizer_config": {"chat_template": "{{ prompt }}Hello"}}, "leaves the user's message out"),
        ({"tokenizer": None}, "tokenizer"),
    ],
)
def test_a_broken_part_stops_only_what_needs_it(inlay, talker, tmp_path, files, cause):
    model = talker.changed(tmp_path, **files)
    assert cause in inlay.refuses("run", model, "Hi")
    if "generation_config" not in files:
        inlay("logits", model, "--tokens", 1, "-o", os.devnull)


@pytest.mark.parametrize("arguments", [["run", "Hi"], ["inspect"], ["tokenize", "Hi"]])
def test_a_full_disk_is_an_error(inlay, talker, arguments):
    with open("/dev/full", "w") as full:
        assert "No space" in inlay.refuses(arguments[0], talker.folder, *arguments[1:], stdout=full)


def test_tokenize_takes_the_exact_bytes(inlay, talker, tmp_path):
    text = "\ufeffTabs\t\tand\r\n<|endoftext|> 你好\0\n\n"
    (tmp_path / "text").write_bytes(text.encode())
    expected = talker.tokenizer.encode(text).ids
    assert json.loads(inlay("tokenize", talker.folder, "--file", tmp_path / "text")) == expected
    assert inlay("tokenize", talker.folder, "--count", input=text) == f"{len(expected)}\n"
    assert 0 not in json.loads(inlay("tokenize", talker.folder, "--plain", input=text))
    assert inlay("tokenize", talker.folder, "") == "[]\n"
    assert "absent" in inlay.refuses("tokenize", talker.folder, "--file", tmp_path / "absent")


def test_template_takes_a_whole_request_as_saved(inlay, talker, tmp_path):
    messages = [{"role": "user", "content": "Hi\r\n"}]
    request = {"model": "any", "messages": messages, "temperature": 0, "tool_choice": "auto"}
    (tmp_path / "request").write_text(json.dumps(request, indent=1), encoding="utf-8-sig", newline="\r\n")
    tokenizer = transformers.AutoTokenizer.from_pretrained(talker.folder)
    expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert inlay("template", talker.folder, "--file", tmp_path / "request") == expected
    assert "line 2" in inlay.refuses("template", talker.folder, input='{\n"messages": ]')


def test_inspect(inlay, talker):
    tensors = safetensors.numpy.load_file(talker.folder / "model.safetensors")
    count = sum(tensor.size for tensor in tensors.values())
    facts = json.loads(inlay("inspect", talker.folder, "--json"))
    assert facts["tensor_types"] == {"F32": {"tensors": len(tensors), "parameters": count, "bytes": 4 * count}}
    assert (facts["architecture"], facts["parameters"], facts["context"]) == ("llama", count, CONTEXT)
    assert facts["full_context_bytes"] == 4 * count + CONTEXT * 2 * 2 * 32 * 2
    layers = sum(tensor.size for name, tensor in tensors.items() if "_proj" in name)
    assert facts["per_token"]["float_operations"] == 2 * layers
    assert facts["per_token"]["read_bytes"] == 4 * (layers + tensors["lm_head.weight"].size)
    assert "in all at 100 tokens" in inlay("inspect", talker.folder, "--context", 100)


def test_gguf_sampling_keys_are_the_defaults(inlay, tmp_path):
    contents = tiny.Tiny("llama", "llama", tiny.SIZES, "llama").gguf()
    stated = {"temp": 0.6, "top_k": 20, "top_p": 0.9, "min_p": 0.1, "penalty_repeat": 1.1, "penalty_last_n": 64}
    contents.keys |= {f"general.sampling.{key}": value for key, value in stated.items()}
    sampling = json.loads(inlay("inspect", contents.write(tmp_path / "model.gguf"), "--json"))["sampling"]
    assert list(sampling.values()) == [*stated.values(), 0, 0]


def test_logits_replace_a_file_only_when_whole(inlay, talker, tmp_path):
    out, link = tmp_path / "out.npy", tmp_path / "link.npy"
    inlay("logits", talker.folder, "--tokens", "1,2,3", "-o", out)
    whole = np.load(out)
    assert (whole.shape, whole.dtype) == ((3, 49152), np.float32)
    for tokens in ("1,2,49152", "-1", "4294967297"):
        assert "vocabulary" in inlay.refuses("logits", talker.folder, "--tokens", tokens, "--chunk", 1, "-o", out)
    assert re.search("3 tokens.* 2", inlay.refuses("logits", talker.folder, "--tokens", "1,2,3", "-c", 2, "-o", out))
    assert "No such" in inlay.refuses("logits", talker.folder, "--tokens", 1, "-o", tmp_path / "absent/out.npy")
    assert "No space" in inlay.refuses("logits", talker.folder, "--tokens", 1, "-o", "/dev/full")
    assert list(tmp_path.iterdir()) == [out]
    assert np.load(out).tobytes() == whole.tobytes()
    link.symlink_to(out)
    inlay("logits", talker.folder, "--tokens", "[1, 2]", "--chunk", 1, "-o", link)
    assert np.load(out).tobytes() == whole[:2].tobytes()


def test_bench(inlay, talker):
    result = json.loads(inlay("bench", talker.folder, "--prompt", 20, "--generate", 3, "--parallel", 2, "--json"))
    facts = json.loads(inlay("inspect", talker.folder, "--json"))
    token, machine = facts["per_token"], result["machine"]
    assert min(result["prompt_tokens_per_second"], result["generate_tokens_per_second"]) > 0
    assert result["prompt_limit"] == pytest.approx(machine["float_operations"] / token["float_operations"], 1e-4)
    step_bytes = token["read_bytes"] + 2 * 20 * facts["cache_bytes_per_token"]
    assert result["generate_limit"] == pytest.approx(2 * machine["read_bytes"] / step_bytes, 1e-4)
    assert re.search(r"Generate +1 x 2 ", inlay("bench", talker.folder, "-p", 4, "-n", 2, "--no-limits"))
    assert str(CONTEXT) in inlay.refuses("bench", talker.folder, "--prompt", CONTEXT)
