"""What a schema costs: compiling it, and making a mask for every token of a reply, from a cold start.

python bench/grammar_speed.py [MODEL]...

A model is a folder or a GGUF file. Without one it measures SmolLM2's vocabulary, and that vocabulary grown to 150,000
tokens. Exits with 1 if a reply's masks take more than 100 microseconds on average.
"""

import argparse
import json
import pydoc_data.topics
import random
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from locations import BUILD
from tokenizers import pre_tokenizers

DRIVER = BUILD / "tests" / "grammar"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CEILING = 100e-6
REPEATS = 3
LARGE = 150_000


def read_tokenizer(repository: str) -> Any:
    folder = Path(snapshot_download(repository, allow_patterns="tokenizer*.json"))
    return json.loads((folder / "tokenizer.json").read_text())


def grown(tokenizer: Any) -> Any:
    """Adds GPT-2's tokens, pieces in 100 languages, and what large vocabularies hold that masks find hardest: numbers,
    parts of characters, and punctuation with quotes and line breaks."""
    generator = random.Random(1)
    speller = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)

    def spell(text: str) -> str:
        return str(speller.pre_tokenize_str(text)[0][0])

    tokens = [spell(f"{number:03}") for number in range(1000)]
    tokens += [spell(chr(generator.randrange(0x800, 0xD800)))[generator.randrange(2) :][:2] for _ in range(2000)]
    for _ in range(8000):
        marks = "".join(generator.choices('""\'()[]{},.:;\\/<>=-*', k=generator.randint(1, 4)))
        tokens.append(spell(generator.choice(["", "", " "]) + marks + generator.choice(["", "", "\n", "\n\n"])))
    tokens += read_tokenizer("distilbert/distilgpt2")["model"]["vocab"]
    pieces = read_tokenizer("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")["model"]["vocab"]
    tokens += [spell(piece.replace("▁", " ")) for piece, _ in pieces[:LARGE]]
    vocabulary = dict(tokenizer["model"]["vocab"])
    for token in tokens:
        if len(vocabulary) < LARGE:
            vocabulary.setdefault(token, len(vocabulary))
    return {**tokenizer, "model": {**tokenizer["model"], "vocab": vocabulary}}


def record(**properties: Any) -> Any:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def cases() -> dict[str, tuple[Any, Any]]:
    """A schema and a reply for each name."""
    generator = random.Random(1)
    words = re.findall("[a-z]+", pydoc_data.topics.topics["specialnames"])
    prose = pydoc_data.topics.topics["types"][:4000]
    phrases = [" ".join(generator.sample(words, 12))[:80] for _ in range(20)]
    person = record(
        name={"type": "string", "minLength": 1, "maxLength": 60},
        age={"type": "integer", "minimum": 0, "maximum": 150},
        email={"type": "string", "format": "email"},
        seen={"type": "string", "format": "date-time"},
        score={"type": "number", "minimum": 0, "exclusiveMaximum": 1},
        role={"enum": ["admin", "editor", "reader"]},
        note={"anyOf": [{"type": "string"}, {"type": "null"}]},
    )
    people = [
        {
            "name": " ".join(generator.sample(words, 2)).title(),
            "age": generator.randrange(100),
            "email": "{}.{}@{}.com".format(*generator.sample(words, 3)),
            "seen": f"2024-0{generator.randint(1, 9)}-1{generator.randrange(10)}T08:30:00Z",
            "score": round(generator.random() * 0.9, 3),
            "role": "editor",
            "note": phrase,
        }
        for phrase in phrases[:10]
    ]
    text = {"type": "string"}
    code = Path(textwrap.__file__).read_text()[:4000]
    names = sorted({" ".join(generator.sample(words, 2)) for _ in range(1000)})
    return {
        "one record": (person, people[0]),
        "ten records": ({"type": "array", "items": person}, people),
        "any object": ({"type": "object"}, {"people": people}),
        "file edit": (record(path=text, content=text), {"path": "/src/textwrap.py", "content": code}),
        "maxLength 5000": (record(text={**text, "maxLength": 5000}), {"text": prose}),
        "lengths 10 to 80": ({"type": "array", "items": {**text, "minLength": 10, "maxLength": 80}}, phrases),
        "[a-z ]{1,80}": (record(text={**text, "pattern": "^[a-z ]{1,80}$"}), {"text": phrases[0]}),
        "[\\w .,]{1,500}": (record(text={**text, "pattern": "^[\\w .,]{1,500}$"}), {"text": ", ".join(phrases)[:500]}),
        "[^<>]{1,500}": (record(text={**text, "pattern": "^[^<>]{1,500}$"}), {"text": ", ".join(phrases)[:500]}),
        "enum of 1,000": ({"type": "array", "items": {"enum": names}}, generator.sample(names, 20)),
    }


def measure(model: Path) -> float:
    """Each run is a new process. Gives the highest average."""
    averages = []
    for name, (schema, reply) in cases().items():
        job = json.dumps({"schema": schema, "timed": json.dumps(reply, indent=2, ensure_ascii=False)})
        runs = [json.loads(subprocess.check_output([DRIVER, model], input=job, text=True)) for _ in range(REPEATS)]
        if "error" in runs[0]:
            sys.exit(f"{name}: {runs[0]['error']}")
        seconds = min((run["seconds"] for run in runs), key=sum)
        averages.append(sum(seconds) / len(seconds))
        print(
            f"  {name:18} compiles in {min(run['compile_seconds'] for run in runs) * 1e3:5.2f} ms;"
            f" {len(seconds):4} masks, {averages[-1] * 1e6:5.1f} µs on average, {max(seconds) * 1e6:5.0f} at most"
        )
    print(f"  the index is built in {min(run['index_seconds'] for run in runs) * 1e3:.0f} ms")
    return float(max(averages))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path)
    models = parser.parse_args().models
    averages = []
    with tempfile.TemporaryDirectory() as folder:
        if not models:
            small = read_tokenizer(SMALL_MODEL)
            for tokenizer in (small, grown(small)):
                models.append(Path(folder) / f"{len(tokenizer['model']['vocab']):,} tokens")
                models[-1].mkdir()
                (models[-1] / "tokenizer.json").write_text(json.dumps(tokenizer))
        for model in models:
            print(model.name)
            averages.append(measure(model))
    print(f"highest average: {max(averages) * 1e6:.0f} µs (ceiling {CEILING * 1e6:.0f})")
    sys.exit(max(averages) > CEILING)


if __name__ == "__main__":
    main()
