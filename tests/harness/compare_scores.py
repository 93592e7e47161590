"""lm-evaluation-harness scores a served model as its transformers backend does. The items are model-made."""

import json

import lm_eval
import numpy as np
from lm_eval.tasks import TaskManager
from serving import Server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = [
    ("The capital of France is", ["Paris", "Rome", "a large bowl of soup"], 0),
    ("Water freezes at zero degrees", ["Fahrenheit", "Celsius"], 1),
    ("The opposite of hot is", ["warm", "green", "cold"], 2),
    ("A spider has this many legs:", ["six", "eight"], 1),
    ("In Zürich, most people speak", ["German", "日本語"], 0),
    ("Seventeen times twenty-three is", ["391", "100"], 0),
]

COMMON = {"dataset_path": "json", "test_split": "train", "doc_to_text": "{{question}}"}
TASKS = {
    "choose": {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "label"},
    "predict": {"output_type": "loglikelihood", "doc_to_target": " {{choices[label]}}"},
    "read": {"output_type": "loglikelihood_rolling", "doc_to_target": "{{question}} {{choices[label]}}."},
    "write": {
        "output_type": "generate_until",
        "doc_to_target": " {{choices[label]}}",
        "generation_kwargs": {"until": [".", ",", "\n"], "do_sample": False, "max_gen_toks": 8},
    },
}


def evaluate(folder, model, arguments):
    manager = TaskManager(include_path=str(folder), include_defaults=False)
    return lm_eval.simple_evaluate(model, arguments, list(TASKS), batch_size=4, task_manager=manager, bootstrap_iters=0)


def responses(results, task):
    samples = sorted(results["samples"][task], key=lambda sample: sample["doc_id"])
    return [response for sample in samples for response in sample["filtered_resps"]]


def test_scores(inlay, smollm2, f32_backend, tmp_path):
    items = tmp_path / "items.json"
    items.write_text(json.dumps([dict(zip(("question", "choices", "label"), row, strict=True)) for row in QUESTIONS]))
    data = {"dataset_kwargs": {"data_files": str(items), "cache_dir": str(tmp_path / "cache")}}
    for name, task in TASKS.items():
        (tmp_path / f"{name}.yaml").write_text(json.dumps({"task": name} | COMMON | data | task))

    expected = evaluate(tmp_path, "hf", {"pretrained": str(smollm2), "dtype": "float32", "device": "cpu"})
    with Server(inlay, MODEL, "--backend", f32_backend, env={"HF_HUB_CACHE": smollm2.parents[2]}) as server:
        address = {"base_url": f"{server.url}/v1/completions", "model": MODEL, "tokenizer": str(smollm2)}
        found = evaluate(tmp_path, "local-completions", address)

    assert responses(found, "write") == responses(expected, "write")
    for task in "choose", "predict", "read":
        ours, theirs = (np.array(responses(results, task), float) for results in (found, expected))
        print(f"{task}: {len(ours)} log likelihoods, within {np.abs(ours - theirs).max():.4f}")
        np.testing.assert_allclose(ours, theirs, atol=0.02)
    for task, scores in expected["results"].items():
        for metric, score in scores.items():
            if isinstance(score, float):
                print(f"{task} {metric}: {found['results'][task][metric]:.4f}, and with transformers {score:.4f}")
                np.testing.assert_allclose(found["results"][task][metric], score, rtol=0.005)
