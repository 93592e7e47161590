"""Compares Inlay with transformers on every .jinja file in a folder: python tests/compare_templates.py FOLDER

Given the same variables, the interpreter must write the same text, or fail where Jinja2 does. A whole request must
give the same prompt too, except where transformers fails on it, or loses or garbles part of it and Inlay loses less.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from templating import TOOLS, agrees, attempt, calls, parts, reference, render_all, result, says, write_model
from transformers import PreTrainedTokenizerFast

# Each word such as "Word1" must reach the prompt.
SYSTEM, QUESTION = says("system", "Be brief, Word1."), says("user", " Héllo 世界 🙂, Word2?\n")
ANSWER, FOLLOW_UP = says("assistant", 'It\'s <b>Word3</b> & "so" on. '), says("user", "And\n\nWord4\\?")
ARGUMENTS = {"city": "Zürich's Word5", "days": 2, "hours": [0.5, 1e-7], "place": {"exact": True, "note": None}}
CALL, RESULT = calls(ARGUMENTS, content=""), result(0, '{"sky": "Word6"}')
THOUGHT = says("assistant", "Word3", reasoning_content="Let me think.\n")
REQUESTS = {
    "plain": {"messages": [QUESTION]},
    "turns": {"messages": [QUESTION, ANSWER, FOLLOW_UP]},
    "finished": {"messages": [QUESTION, ANSWER], "add_generation_prompt": False},
    "continued": {"messages": [QUESTION, ANSWER], "continue_final_message": True, "add_generation_prompt": False},
    "system": {"messages": [SYSTEM, QUESTION, ANSWER, FOLLOW_UP]},
    "later system": {"messages": [SYSTEM, QUESTION, ANSWER, says("system", "Word7"), FOLLOW_UP]},
    "parts": {"messages": [says("system", parts("Word1", "Word7")), says("user", parts("Word2", "Word8"))]},
    "tools": {"messages": [SYSTEM, QUESTION], "tools": TOOLS},
    "tool result": {"messages": [QUESTION, CALL, RESULT], "tools": TOOLS},
    "call without content": {"messages": [QUESTION, calls(ARGUMENTS), RESULT], "tools": TOOLS},
    "two calls": {
        "messages": [
            SYSTEM,
            QUESTION,
            calls(ARGUMENTS, {}, content="Wait."),
            RESULT,
            result(1, "12"),
            ANSWER,
            FOLLOW_UP,
        ],
        "tools": TOOLS,
    },
    "reasoning": {"messages": [QUESTION, THOUGHT, FOLLOW_UP, THOUGHT], "add_generation_prompt": False},
    "inline reasoning": {"messages": [QUESTION, says("assistant", "<think>\nHm.\n</think>\n\nWord3"), FOLLOW_UP]},
    "thinking on": {
        "messages": [SYSTEM, QUESTION],
        "chat_template_kwargs": {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    },
    "thinking off": {"messages": [QUESTION], "chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
}


def options_of(request):
    options = {"add_generation_prompt": True, "tools": None, **request, **request.get("chat_template_kwargs", {})}
    return {name: value for name, value in options.items() if name not in ("messages", "chat_template_kwargs")}


def faults(prompt, request):
    """How many words are lost, and how many are printed inside a Python dict."""
    lost = sum(word not in prompt for word in set(re.findall(r"Word\d", json.dumps(request))))
    return lost, len(re.findall(r"'text': 'Word|\"text\": \"Word|'city': ", prompt))


def judge_request(answer, expected, request):
    if agrees(answer, expected):
        return "refused by both" if "error" in answer else "equal"
    if "text" in answer and (
        isinstance(expected, Exception) or faults(answer["text"], request) < faults(expected, request)
    ):
        return "reshaped"
    return "different"


def compare(driver, model, tokenizer, template):
    """Yields (level, conversation, verdict, Inlay's answer, transformers')."""
    (model / "chat_template.jinja").write_text(template)
    inputs = [
        {"messages": request["messages"], "documents": None, **tokenizer.special_tokens_map, **options_of(request)}
        for request in REQUESTS.values()
    ]
    answers = render_all(driver, [{"template": template, "variables": variables} for variables in inputs])
    for name, variables, answer in zip(REQUESTS, inputs, answers, strict=True):
        expected = reference(template, variables)
        verdict = "different" if not agrees(answer, expected) else "refused by both" if "error" in answer else "equal"
        yield "interpreter", name, verdict, answer, expected
    answers = render_all(driver, [{"model": str(model), "request": request} for request in REQUESTS.values()])
    for (name, request), answer in zip(REQUESTS.items(), answers, strict=True):
        options = {"chat_template": template, "tokenize": False, **options_of(request)}
        expected = attempt(tokenizer.apply_chat_template, request["messages"], **options)
        yield "request", name, judge_request(answer, expected, request), answer, expected


def show_difference(answer, expected):
    ours, theirs = answer.get("text") or answer.get("error", ""), str(expected)
    start = max(0, len(os.path.commonprefix([ours, theirs])) - 40)
    print(f"  Inlay:        {ours[start : start + 160]!r}\n  transformers: {theirs[start : start + 160]!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.jinja"))
    driver = Path(__file__).resolve().parent.parent / os.environ.get("INLAY_BUILD", "build") / "tests" / "jinja"
    verdicts, different, rendered = Counter(), set(), set()
    with tempfile.TemporaryDirectory() as folder:
        model = write_model(Path(folder))
        tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
        for path in paths:
            for level, name, verdict, answer, expected in compare(driver, model, tokenizer, path.read_text()):
                verdicts[level, verdict] += 1
                if verdict == "equal":
                    rendered.add(path)
                if verdict == "different":
                    different.add(path)
                    print(f"{path.name}, {name}, {level}:")
                    show_difference(answer, expected)
    for (level, verdict), count in sorted(verdicts.items()):
        print(f"{level}: {count} {verdict}")
    for path in sorted(set(paths) - rendered):
        print(f"{path.name} renders in neither")
    print(f"{len(rendered - different)} of {len(paths)} templates agree on {len(REQUESTS)} conversations")
    return 1 if different or not paths else 0


if __name__ == "__main__":
    sys.exit(main())
