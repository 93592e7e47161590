"""Usage: python tests/round_trip_templates.py FOLDER

Has each .jinja file in the folder write an assistant's tool calls, and parses them back at every cut of the text."""

import collections
import os
import re
import sys
import tempfile
from pathlib import Path

from templating import render_all, says, write_model
from tool_formats import ROUND_TRIPS, TOOLS, as_parts, assistant, outcome

QUESTION = says("user", "Go on.")
OPENERS = r'<tool_call>|\[TOOL_CALLS\]|<\|tool_call>| to=functions\.|\{"name"'


def round_trips(driver, model, control=()):
    """The template's format, and for each conversation its calls and either those parsed back or an error."""

    def job(*messages, reply=(), **request):
        request = {"messages": [QUESTION, *messages], "tools": TOOLS, "think": False} | request
        return {"model": str(model), "request": request, "reply": reply}

    def written(prompt):
        """The assistant's turns, without the results between them."""
        turns = re.split(r"RESULT\d", prompt.split(QUESTION["content"])[-1])[:-1]
        return [turn[found.start() :] for turn in turns if (found := re.search(OPENERS, turn))]

    def results(calls):
        return [says("tool", f"RESULT{index}", tool_call_id=f"call_{index}") for index in range(len(calls))]

    answers = render_all(driver, [job(assistant(calls), *results(calls)) for calls in ROUND_TRIPS])
    turns = [written(answer.get("prompt", "")) for answer in answers]
    parsed = iter(render_all(driver, [job(reply=as_parts(turn, control)) for texts in turns for turn in texts]))
    trips = []
    for calls, answer, texts in zip(ROUND_TRIPS, answers, turns, strict=True):
        replies = [next(parsed) for _ in texts]
        errors = [each["error"] for each in (answer, *replies) if "error" in each]
        trips.append((calls, errors[0] if errors else [call for r in replies for call in outcome(r["events"])[2]]))
    return answers[0].get("format"), trips


def main(folder):
    driver = Path(__file__).parent.parent / os.environ.get("INLAY_BUILD", "build") / "tests" / "reply_parser"
    counts = collections.defaultdict(collections.Counter)
    for path in sorted(Path(folder).glob("*.jinja")):
        with tempfile.TemporaryDirectory() as model:
            write_model(Path(model), chat_template=path.read_text())
            [plain] = render_all(driver, [{"model": model, "request": {"messages": [QUESTION]}}])
            name, trips = round_trips(driver, model)
        if "error" in plain and all(isinstance(got, str) for _, got in trips):
            name, trips = "cannot chat", []
        counts[name]["templates"] += 1
        for expected, got in trips:
            counts[name]["same" if got == expected else "different"] += 1
            if got != expected:
                print(f"{path.name}: {expected} came back as {got}")
    for name, count in sorted(counts.items()):
        print(name, dict(count))
    return any(count["different"] for count in counts.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
