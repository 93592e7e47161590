"""Edits and second tries on models that cannot rewind to every token."""

import json
import shutil

import pytest
import torch
import transformers
from talker import CONTEXT

SIZES = {"vocab_size": 49152, "hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.3, "eos_token_id": 2}
ATTENTION = {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 16}
WINDOW = {"use_sliding_window": True, "sliding_window": 40, "max_window_layers": 1, "max_position_embeddings": CONTEXT}
MODELS = {"mamba": SIZES, "qwen3": SIZES | ATTENTION | WINDOW}

# A reply opens with a thought, which is gone once the reply is history.
TEMPLATE = """{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
<think>
{% endif %}"""


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory, smollm2):
    folder = tmp_path_factory.mktemp(request.param)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(request.param, **MODELS[request.param])
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    shutil.copyfile(smollm2 / "tokenizer.json", folder / "tokenizer.json")
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE, "eos_token": "<|im_end|>"}))
    return folder


def chat(*texts):
    return {"messages": [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]}


def recomputed(driver, model, *requests):
    """How many prompt tokens each request computes after the ones before it. Its reply must be a fresh session's."""

    def ask(*some):
        lines = "\n".join(json.dumps(r | {"seed": 1, "max_tokens": 150, "ignore_eos": True}) for r in some)
        return [
            json.loads(line) for line in driver("reply")(model, '{"threads": 1}', input=lines, text=False).splitlines()
        ]

    replies = ask(*requests)
    assert [reply["pieces"] for reply in replies[1:]] == [ask(request)[0]["pieces"] for request in requests[1:]]
    return [reply["prompt_tokens"] - reply["cached_tokens"] for reply in replies]


def test_a_conversation_resumes_near_where_it_changes(driver, model):
    history = ["one two three " * 500, "four five " * 400]
    message, edited = " ".join(["red"] * 300), " ".join(["blue"] * 200)
    first, again, edit, follow_up, second_edit = recomputed(
        driver,
        model,
        chat(*history, message),
        chat(*history, message),
        chat(*history, edited),
        chat(*history, edited, "Yes.", message),
        chat(*history, edited, "Yes.", edited),
    )
    assert first > 2600
    assert again <= 16
    assert 200 < edit <= 200 + 16
    assert 300 < follow_up <= 300 + 32
    assert 200 < second_edit <= 200 + 32


def test_a_raw_prompt_is_tried_again_from_near_its_end(driver, model):
    tokens = list(range(100, 1000))
    first, again, changed = recomputed(driver, model, *({"prompt": p} for p in (tokens, tokens, tokens[:-4] + [7])))
    assert first == 900
    assert again <= 12
    assert changed <= 9
