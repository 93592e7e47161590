"""The memory budget, the default thread count, and what an idle process takes."""

import json
import os
import re
import time
from pathlib import Path

import pytest
from architectures import CASES
from serving import ENDLESS, Server, until
from tiny import inlay_logits, logits_command

CHAT = "/v1/chat/completions"


def facts(inlay, model, *options):
    return json.loads(inlay("inspect", model, "--json", *options))


@pytest.mark.parametrize(
    ("name", "kind"),
    [("llama", "Q4_0"), ("gpt2", None), ("qwen3-moe", "Q8_0"), ("deepseek-v3", None), ("gpt-oss", None)],
)
def test_all_some_or_no_resident_weights_give_the_same_bytes(inlay, tmp_path, name, kind):
    case = CASES[name]
    model = case.gguf().write(tmp_path / "model.gguf", kind) if kind else case.save(tmp_path / "model")
    whole, bare = facts(inlay, model), facts(inlay, model, "--memory", 1)
    assert whole["mapped_bytes"] == 0
    least = whole["least_memory"]
    assert facts(inlay, model, "--memory", least)["mapped_bytes"] == bare["mapped_bytes"]
    half = least + bare["mapped_bytes"] // 3
    some = facts(inlay, model, "--memory", half)
    assert 0 < some["mapped_bytes"] < bare["mapped_bytes"]
    assert some["held_bytes"] + some["cache_room_bytes"] <= half
    for chunk in (70, 3):
        expected = inlay_logits(inlay, model, "--chunk", chunk).tobytes()
        for budget in (half, least):
            assert inlay_logits(inlay, model, "--chunk", chunk, "--memory", budget).tobytes() == expected


def test_a_small_budget_is_noted_and_an_impossible_one_refused(inlay, tmp_path):
    model = CASES["llama"].save(tmp_path / "model")
    command, least = logits_command(model, tmp_path / "out.npy"), facts(inlay, model)["least_memory"]
    assert inlay.run(*command).stderr == ""
    assert "of its weights run from the file" in inlay.run(*command, "--memory", least).stderr
    assert "of weights left in the file" in inlay("inspect", model, "--memory", least)
    assert f"needs at least {least / 1e6:.1f} MB" in inlay.refuses(*command, "--memory", least - 1)
    assert "a size such as 8GB" in inlay.refuses(*command, "--memory", "8 bananas", status=2)


def test_a_context_that_is_asked_for_gets_room_before_real_weights(inlay, smollm2):
    usual, long = (facts(inlay, smollm2, "--memory", "350MB", *context) for context in ([], ["--context", 8192]))
    assert usual["cache_room_bytes"] == 4096 * usual["cache_bytes_per_token"] == long["cache_room_bytes"] // 2
    assert long["mapped_bytes"] > usual["mapped_bytes"] > 0


def test_a_server_keeps_real_weights_within_its_memory(inlay, smollm2):
    budget = 200_000_000
    with Server(inlay, smollm2, "--memory", budget, "--context", 512) as server:
        server.answer(CHAT, ENDLESS | {"max_tokens": 2, "messages": [{"role": "user", "content": "word " * 40}]})
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        anonymous = 1024 * int(re.search(r"RssAnon:\s+(\d+) kB", status)[1])
        assert budget / 2 < anonymous < budget < facts(inlay, smollm2)["weight_bytes"]
        assert "of its weights run from the file" in server.log()
        assert server.metric("mapped_bytes") > 100_000_000
        assert 0.99 * budget < server.metric("weight_bytes") + server.metric("cache_budget_bytes") <= budget


def test_the_default_thread_count_follows_affinity(inlay, tmp_path):
    command = "bench", CASES["llama"].save(tmp_path), "--prompt", 1, "--generate", 1, "--no-limits", "--json"
    one = {min(os.sched_getaffinity(0))}
    assert json.loads(inlay(*command, preexec_fn=lambda: os.sched_setaffinity(0, one)))["threads"] == 1


def test_an_idle_server_does_not_wake(inlay, talker):
    def turns():
        """Each thread's time on a core, time in line for one, and number of turns."""
        return [(task / "schedstat").read_text() for task in Path(f"/proc/{server.process.pid}/task").iterdir()]

    def sleeps_on():
        before = turns()
        time.sleep(0.5)
        return turns() == before

    with Server(inlay, talker.folder, threads=3) as server:
        server.answer(CHAT, ENDLESS | {"max_tokens": 8})
        time.sleep(0.4)  # The connection's thread ends.
        until(sleeps_on, 10)
