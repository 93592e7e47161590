"""The scheduler on OpenVINO's CPU device. Its bits depend on the batch, so each reply is scored by transformers."""

import numpy as np
import pytest
import test_scheduler
import torch
from scheduling import Reply
from test_scheduler import ENDLESS, EXACT, POISON, build, crowd, every_kind, tokens, wait_for
from tiny import TOLERANCE

pytestmark = pytest.mark.usefixtures("openvino")
folders, start = test_scheduler.folders, test_scheduler.start

BACKEND = {"backend": "openvino"}


def check(model, request, reply):
    assert reply.summary["completion_tokens"] == request["max_tokens"]
    with torch.no_grad():
        logits = model(torch.tensor([request["prompt"] + reply.tokens()])).logits[0, len(request["prompt"]) - 1 : -1]
    expected = logits.log_softmax(-1)[range(len(logits)), reply.tokens()].numpy()
    found = np.array([entry["logprob"] for entry in reply.logprobs()])
    # A log probability is the difference of two logits.
    assert np.abs(found - expected).max() < 2 * TOLERANCE * logits.std().item()


@every_kind
def test_speculation(start, folders, kind):
    model, scheduler = build(kind), start(kind, BACKEND | {"draft": str(folders["attention"])})
    requests = crowd()[:8]
    replies = [*map(scheduler.ask, requests), *scheduler.all(*requests)]
    for request, reply in zip(requests * 2, replies, strict=True):
        check(model, request, reply)
    metrics = scheduler("metrics")
    assert 0 < metrics["accepted_tokens"] < metrics["drafted_tokens"]


@every_kind
def test_cancelled_and_failed_replies_harm_no_other(start, kind):
    model, scheduler = build(kind), start(kind, BACKEND)
    long = tokens(25000)
    number = scheduler("submit", {"prompt": long})
    wait_for(lambda: scheduler("metrics")["computed_tokens"] > 0)
    scheduler("cancel", number)
    assert Reply(scheduler.read(number)).summary["finish_reason"] == "cancelled"

    requests = [*crowd()[:4], EXACT | {"prompt": long[:600], "max_tokens": 20, "seed": 1}]
    endless = scheduler("submit", ENDLESS)
    scheduler.read(endless, 5)
    poisoned = scheduler("submit", {"prompt": [*tokens(200), POISON]})
    wanted = [scheduler("submit", request) for request in requests]
    scheduler("cancel", endless)
    assert Reply(scheduler.read(endless)).summary["finish_reason"] == "cancelled"
    assert "not finite" in Reply(scheduler.read(poisoned)).error
    for request, number in zip(requests, wanted, strict=True):
        check(model, request, Reply(scheduler.read(number)))
    for request in requests:
        check(model, request, scheduler.ask(request))
