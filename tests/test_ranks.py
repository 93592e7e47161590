"""One model across several ranks: the bytes of one process, and a clear end when something is wrong."""

import json
import os
import pty
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import embedders
import pytest
import test_rwkv
import test_scheduler
from architectures import CASES
from pictures import picture
from ranks import Machines, Ranks, end, processor_seconds, rank_ids
from scheduling import Reply, Scheduler
from serving import ENDLESS, HELLO, Server, until
from sighted import SIGHTED
from test_scheduler import EXACT, POISON, crowd, tokens
from tiny import TOKENS, inlay_logits, logits_command

# Dense, expert and recurrent models, and those with values that cross layers.
KINDS = [
    "llama",
    "gpt2",
    "gemma3",
    "gpt-oss",
    "deepseek-v3",
    "mamba2",
    "jamba",
    "qwen35moe",
    "solar",
    "gemma4-small",
    "gemma4-experts",
]
BENCH = "--prompt", 64, "--generate", 4, "--threads", 1, "--json"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    made = {kind: tmp_path_factory.mktemp(kind) for kind in test_scheduler.MODELS}
    for kind, folder in made.items():
        test_scheduler.build(kind).save_pretrained(folder)
        test_scheduler.save_tokenizer(folder)
    return made


@pytest.fixture
def start(driver, folders):
    started = []

    def open_scheduler(kind, ranks=None, model_options=None, **options):
        program = Ranks(driver("schedule"), ranks, flags=()) if ranks else driver("schedule")
        model_options = (model_options or {}) | ({"distributed": True} if ranks else {})
        started.append(Scheduler(program, folders[kind], model_options, **options))
        return started[-1]

    yield open_scheduler
    for scheduler in started:
        scheduler.close()


@pytest.fixture
def serve(inlay, talker):
    started = []

    def open_server(*flags, **options):
        started.append(Server(Ranks(inlay, **options), talker.folder, *flags))
        return started[-1]

    yield open_server
    for server in started:
        end(server.process)


@pytest.fixture
def machines(tmp_path):
    made = Machines(tmp_path)
    yield made
    made.close()


def second_rank(*words):
    """Flags that give rank 1 a command line of its own."""
    return {"count": 1, "flags": ("--distributed", ":", "-n", 1, *words, "--distributed")}


def test_same_bytes_through_steps_forks_and_rewinds(driver, tmp_path):
    models = [CASES[name].save(tmp_path / name) for name in KINDS]
    models.append(test_rwkv.save(tmp_path / "rwkv7", *test_rwkv.rwkv7()))
    models += [CASES[name].gguf().write(tmp_path / f"{name}.gguf", "Q8_0") for name in ("llama", "qwen3-moe")]
    for count in 2, 4:
        Ranks(driver("wander"), count, flags=())("--distributed", len(TOKENS), *models)


@pytest.mark.parametrize("name", SIGHTED)
def test_images(inlay, tmp_path, name):
    case, image = SIGHTED[name], picture(160, 70)
    image.save(tmp_path / "image.png")
    ids = case.inputs(f"Look at {case.marker} closely.", [image])["input_ids"][0].tolist()
    words = case.save(tmp_path / "model"), "--image", tmp_path / "image.png", "--chunk", 9, "--threads", 1
    if name == "mllama":
        command = logits_command(words[0], tmp_path / "out.npy", ids)
        assert "cross-attention" in Ranks(inlay).refuses(*command, *words[1:])
    else:
        found = inlay_logits(Ranks(inlay, 3), *words, tokens=ids)
        assert found.tobytes() == inlay_logits(inlay, *words, tokens=ids).tobytes()


@pytest.mark.parametrize(("kind", "ranks"), [("attention", 2), ("window", 3), ("recurrent", 2)])
def test_same_replies_with_reuse_guesses_pauses_and_cancellation(start, kind, ranks):
    requests = [*crowd()[:20], EXACT | {"prompt": tokens(1500), "max_tokens": 5, "seed": 1}]
    expected = [reply.said() for reply in start(kind).all(*requests)]
    scheduler = start(kind, ranks)
    unwanted = [scheduler("submit", test_scheduler.ENDLESS | {"prompt": tokens(n, 9)}) for n in (3, 4, 5, 25000)]
    for number in unwanted[:3]:
        scheduler.read(number, 5)
    wanted = [scheduler("submit", request) for request in requests]
    poisoned = scheduler("submit", {"prompt": [*tokens(200), POISON]})
    for number in unwanted:
        scheduler("cancel", number)
        assert Reply(scheduler.read(number)).summary["finish_reason"] == "cancelled"
    assert [Reply(scheduler.read(number)).said() for number in wanted] == expected
    assert "not finite" in Reply(scheduler.read(poisoned)).error

    again = [scheduler.ask(request) for request in requests[::4]]
    assert [reply.said() for reply in again] == expected[::4]
    assert max(reply.recomputed for reply in again) <= 32
    metrics = scheduler("metrics")
    assert 0 < metrics["accepted_tokens"] < metrics["drafted_tokens"]

    scheduler("budget", metrics["cache_bytes"] // 2)
    assert [reply.said() for reply in scheduler.all(*requests)] == expected
    assert scheduler("metrics")["evictions"] > 0


def test_a_draft_model_changes_nothing(start, folders):
    requests = crowd()[:6]
    expected = [reply.said() for reply in start("attention").all(*requests)]
    scheduler = start("attention", 2, {"draft": str(folders["attention"])})
    assert [reply.said() for reply in scheduler.all(*requests)] == expected


def test_server_reloads_rests_and_stops(inlay, talker, serve):
    requests = [{"messages": HELLO, "seed": seed, "max_tokens": 12, "logprobs": True} for seed in range(6)]

    def answers(server):
        with ThreadPoolExecutor(len(requests)) as pool:
            return list(pool.map(lambda request: server.answer("/v1/chat/completions", request)["choices"], requests))

    with Server(inlay, talker.folder) as alone:
        expected = answers(alone)
    server = serve()
    assert answers(server) == expected
    server.answer("/api/generate", {"keep_alive": 0})
    assert "unloaded" in until(lambda: "unloaded" in server.log() and server.log())
    assert answers(server) == expected

    ids = rank_ids(server.process)
    assert all(os.sched_getaffinity(pid) >= os.sched_getaffinity(0) for pid in ids)
    before = sum(map(processor_seconds, ids))
    time.sleep(1)
    assert sum(map(processor_seconds, ids)) - before < 0.1
    os.kill(ids[0], signal.SIGTERM)
    assert server.process.wait(60) == 0, server.log()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_open_requests_fail_when_a_rank_is_lost(serve, how):
    server = serve("--rank-timeout", 1, count=3, env={"OMPI_MCA_odls_base_sigkill_timeout": 1})
    whole = server.send("/v1/chat/completions", ENDLESS)
    stream = server.send("/v1/chat/completions", ENDLESS | {"stream": True}).getresponse()
    stream.readline()
    until(lambda: server.metric("requests_running") == 2)
    os.kill(rank_ids(server.process)[1], how)
    last = [line for line in stream.read().decode().splitlines() if line.startswith("data: {")][-1]
    assert "error" in json.loads(last.removeprefix("data: "))
    response = whole.getresponse()
    assert response.status >= 500
    if how == signal.SIGSTOP:
        assert "rank 1 is lost" in json.load(response)["error"]["message"]
    assert server.process.wait(60) != 0


def test_layers_follow_memory(inlay, tmp_path):
    case = CASES["llama"]
    model = type(case)("deep", case.model_type, case.config | {"num_hidden_layers": 12}).save(tmp_path)
    words = "bench", model, *BENCH
    ranks = Ranks(inlay, **second_rank(inlay.path, *words, "--memory", "3GB"))
    small, large = json.loads(ranks(*words, "--memory", "1GB"))["ranks"]
    assert 2.5 < large["weight_bytes"] / small["weight_bytes"] < 3.5
    assert large["cache_bytes_per_token"] == 3 * small["cache_bytes_per_token"]


def test_a_small_cache_and_mapped_weights_change_nothing(inlay, tmp_path):
    words = CASES["gemma3"].save(tmp_path), "--cache", "q8"
    least = json.loads(inlay("inspect", *words, "--json"))["least_memory"]
    found = inlay_logits(Ranks(inlay), *words, "--memory", least // 2 + 1)
    assert found.tobytes() == inlay_logits(inlay, *words).tobytes()


def test_ranks_that_differ_refuse_to_start(inlay, tmp_path):
    model = CASES["llama"].gguf().write(tmp_path / "model.gguf")
    changed = bytearray(model.read_bytes())
    changed[len(changed) // 2] ^= 1
    (tmp_path / "changed.gguf").write_bytes(changed)
    other_build = tmp_path / "inlay"
    other_build.write_bytes(inlay.path.read_bytes().replace(b"Inlay runs language", b"Inlay ran  language"))
    other_build.chmod(0o755)

    def refusal(program, path, *flags):
        return Ranks(inlay, **second_rank(program, "bench", path, *flags)).refuses("bench", model, *BENCH)

    assert "install libopenmpi-dev" in Ranks(other_build, 1).refuses("bench", model)
    shutil.copy(inlay.path.with_name("libinlay_mpi.so"), tmp_path)
    assert "different build" in refusal(other_build, model)
    assert "different model file" in refusal(inlay.path, tmp_path / "changed.gguf")
    assert "different options" in refusal(inlay.path, model, "--context", 100)
    assert "computes with reference" in refusal(inlay.path, model, "--backend", "reference")
    assert "absent.gguf" in refusal(inlay.path, tmp_path / "absent.gguf")


def test_refusals(inlay, talker, tmp_path):
    assert "mpirun" in inlay.refuses("run", talker.folder, "Hi", "--distributed")
    assert "needs a MODEL" in inlay.refuses("serve", "--distributed", status=2)
    assert "needs --distributed" in inlay.refuses("bench", talker.folder, "--rank-timeout", 3, status=2)
    assert "embedder" in Ranks(inlay).refuses("serve", embedders.save(tmp_path, "bert"), "--port", 0)
    assert "libmpi" not in subprocess.run(["ldd", inlay], capture_output=True, text=True, check=True).stdout


def test_run_at_a_terminal_does_not_wait_for_input(inlay, talker):
    words = "run", talker.folder, "Hi", "--seed", 1, "--max-tokens", 8
    keyboard, terminal = pty.openpty()
    with open(keyboard), open(terminal):
        assert Ranks(inlay)(*words, stdin=terminal, timeout=60) == inlay(*words)
    assert Ranks(inlay)(*words, input="Some text") == inlay(*words, input="Some text")


def test_between_network_namespaces(inlay, talker, machines):
    ids = list(range(100, 400))
    before = machines.bytes_moved()
    found = inlay_logits(machines.ranks(inlay), talker.folder, tokens=ids)
    moved = machines.bytes_moved() - before
    assert found.tobytes() == inlay_logits(inlay, talker.folder, tokens=ids).tobytes()
    # Each token's row goes there and back. One token's logits would be more than all of that.
    rows = 2 * len(ids) * 32 * 4
    assert rows < moved < rows + 80_000 < found[0].nbytes


def test_a_cut_cable_ends_the_reply(inlay, talker, machines):
    words = "run", talker.folder, "Hi", "--seed", 1, "--logit-bias", '{"2": -100}', "--rank-timeout", 1
    process = machines.ranks(inlay).start(*words)
    try:
        assert process.stdout.read(1)
        machines.shell(1, "ip link set wire down")
        assert b"rank 1" in next(line for line in process.stderr if b"is lost" in line)
        machines.shell(1, "ip link set wire up")
        assert process.wait(60) != 0
    finally:
        end(process)
