"""Runs the official JSON Schema test suite (github.com/json-schema-org/JSON-Schema-Test-Suite) through the grammars.

python tests/schema_suite.py SUITE/tests [--verbose]

Exits with 1 if an invalid instance is accepted, or a schema with a valid instance is refused as unsatisfiable.
"""

import argparse
import itertools
import json
import sys
from collections import Counter
from pathlib import Path

from conftest import BUILD, Program
from huggingface_hub import snapshot_download

DRAFTS = ["draft2020-12", "draft2019-09", "draft7", "draft4"]
OPTIONAL = ["format/*", "bignum", "ecmascript-regex", "float-overflow", "non-bmp-regex"]


def spellings(value):
    """The instance as models write it, and its keys in other orders."""
    orders = itertools.permutations(value.items()) if isinstance(value, dict) else []
    variants = [value, *map(dict, itertools.islice(orders, 1, 24))]
    if isinstance(value, float) and value.is_integer():
        variants.append(int(value))
    texts = [json.dumps(variant, ensure_ascii=escaped) for variant in variants for escaped in (False, True)]
    return [text for text in texts if not any("\ud800" <= character <= "\udfff" for character in text)]


def check_draft(folder, model, verbose):
    paths = sorted(folder.glob("*.json")) + [path for name in OPTIONAL for path in folder.glob(f"optional/{name}.json")]
    groups = [(path.stem, group) for path in paths for group in json.loads(path.read_text())]
    jobs = [
        {"schema": group["schema"], "texts": [text for test in group["tests"] for text in spellings(test["data"])]}
        for _, group in groups
    ]
    output = Program(BUILD / "tests" / "grammar")(model, input="".join(json.dumps(job) + "\n" for job in jobs))
    counts = Counter()
    for (name, group), answer in zip(groups, map(json.loads, output.split("\n")[:-1]), strict=True):
        where = f"{folder.name}/{name}: {group['description']}"
        if "error" in answer:
            outcome = "schemas refused"
            if "satisfies" in answer["error"]:
                outcome = "WRONGLY UNSATISFIABLE" if any(test["valid"] for test in group["tests"]) else "unsatisfiable"
            counts[outcome] += 1
            if verbose or outcome.isupper():
                print(f"{outcome}: {where}: {answer['error']}")
            continue
        counts["schemas enforced"] += 1
        verdicts = iter(answer["verdicts"])
        for test in group["tests"]:
            found = [next(verdicts) for _ in spellings(test["data"])]
            accepted = "whole" in found
            outcome = [["invalid rejected", "INVALID ACCEPTED"], ["valid not generable", "valid accepted"]]
            outcome = outcome[test["valid"]][accepted]
            if test["valid"] and accepted and found[0] != "whole":
                outcome = "valid accepted once reordered or respelled"
            counts[outcome] += 1
            if outcome.isupper() or (verbose and accepted != test["valid"]):
                print(f"{outcome}: {where}: {json.dumps(test['data'])[:80]}")
    print(f"{folder.name}: " + ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    return not any(outcome.isupper() for outcome in counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--verbose", action="store_true", help="list each refusal and each instance not generable")
    arguments = parser.parse_args()
    model = snapshot_download("distilbert/distilgpt2", allow_patterns=["*.json", "*.txt"], ignore_patterns="*/*")
    verdicts = [check_draft(arguments.folder / draft, model, arguments.verbose) for draft in DRAFTS]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
