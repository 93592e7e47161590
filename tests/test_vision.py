"""Models that take images, against transformers, and images in requests."""

import base64
import functools
import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from pictures import encoded, image_part, picture
from sighted import GEMMA3, MLLAMA, SIGHTED
from test_chat import Terminal
from tiny import EIGHT_BIT_TOLERANCE, TOLERANCE, distance, inlay_logits, logits_command

each_model = pytest.mark.parametrize("name", SIGHTED)

# For mllama, one tile, a row of two, a column of three, and two by two.
IMAGES = [picture(*size, seed=i) for i, size in enumerate([(20, 31), (160, 70), (80, 240), (300, 280)])]
GREEDY = {"temperature": 0, "max_tokens": 6, "ignore_eos": True}
# A long, drawn reply turns on small differences.
DRAWN = {"temperature": 1, "seed": 1, "max_tokens": 100, "ignore_eos": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return functools.cache(lambda name: SIGHTED[name].save(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("images")
    for i, image in enumerate(IMAGES):
        image.save(root / f"{i}.png")
    return [root / f"{i}.png" for i in range(len(IMAGES))]


@functools.cache
def story(name):
    """Text before, between and after the images, two of which are neighbours. Gives the tokens and their logits."""
    case = SIGHTED[name]
    inputs = case.inputs("Look at @ and at @@, then @: what differs?".replace("@", case.marker), IMAGES)
    return inputs["input_ids"][0].tolist(), case.logits(inputs)


@pytest.fixture
def told(inlay, files):
    images = [word for file in files for word in ("--image", file)]
    return lambda name, path, *options: inlay_logits(inlay, path, *images, *options, tokens=story(name)[0])


@pytest.fixture
def ask(driver):
    def run(model, *conversations, settings=GREEDY, **options):
        lines = "".join(json.dumps({"messages": messages} | settings) + "\n" for messages in conversations)
        return [json.loads(line) for line in driver("reply")(model, json.dumps(options), input=lines).splitlines()]

    return run


def user(*parts):
    def shape(part):
        if isinstance(part, int):
            return image_part(encoded(IMAGES[part]))
        return {"type": "text", "text": part} if isinstance(part, str) else part

    return {"role": "user", "content": [shape(part) for part in parts]}


@each_model
def test_folder_matches_transformers(told, folder, tmp_path, name):
    found = told(name, folder(name))
    assert distance(found, story(name)[1]) < TOLERANCE
    for backend in ("reference", "cpu:portable"):
        assert distance(told(name, folder(name), "--backend", backend), story(name)[1]) < TOLERANCE
    current = SIGHTED[name].save(tmp_path, published=False, save_original_format=False)
    assert told(name, current).tobytes() == found.tobytes()


@each_model
def test_gguf_matches_transformers(told, tmp_path, name):
    assert distance(told(name, SIGHTED[name].gguf(tmp_path)), story(name)[1]) < TOLERANCE


@each_model
def test_same_bytes_for_any_chunks_and_threads(told, folder, name):
    runs = [("512", "1"), ("1", "2"), ("7", "3"), ("33", "2")]
    assert len({told(name, folder(name), "--chunk", size, "--threads", count).tobytes() for size, count in runs}) == 1


def test_an_image_in_the_eight_bit_cache(told, folder):
    found = told("mllama", folder("mllama"), "--cache", "q8")
    assert found.tobytes() != told("mllama", folder("mllama")).tobytes()
    assert distance(found, story("mllama")[1]) < EIGHT_BIT_TOLERANCE
    assert told("mllama", folder("mllama"), "--cache", "q8", "--chunk", "7").tobytes() == found.tobytes()


def test_mllama_without_an_image(inlay, folder):
    tokens = MLLAMA.tokenizer.encode("Only words, and no picture at all.")
    with torch.no_grad():
        expected = MLLAMA.tiny.model(torch.tensor([tokens])).logits[0].numpy()
    assert distance(inlay_logits(inlay, folder("mllama"), tokens=tokens), expected) < TOLERANCE


@each_model
def test_reply_matches_transformers(ask, inlay, folder, files, name):
    case = SIGHTED[name]
    messages = [user(1, 3, "Which is brighter?")]
    marked = [{"role": "user", "content": [{"type": "image"}, {"type": "image"}, messages[0]["content"][2]]}]
    inputs = case.inputs(case.tokenizer.apply_chat_template(marked, tokenize=False), [IMAGES[1], IMAGES[3]])
    count = inputs["input_ids"].shape[1]
    new = case.tiny.model.generate(**inputs, do_sample=False, max_new_tokens=6, eos_token_id=[])[0, count:]
    (reply,) = ask(folder(name), messages)
    assert reply["prompt_tokens"] == count
    assert "".join(reply["pieces"]) == case.tokenizer.decode(new, skip_special_tokens=True)
    images = ["--image", files[1], "--image", files[3]]
    printed = inlay("run", folder(name), "Which is brighter?", *images, "--temperature", 0, "--max-tokens", 6)
    assert printed.strip() and "".join(reply["pieces"]).startswith(printed.rstrip("\n"))


@each_model
def test_a_prefix_is_reused_only_with_the_same_image(ask, folder, name):
    ask = functools.partial(ask, settings=DRAWN)
    first = [user("Here: ", 3, "What is it?")]
    later = [*first, {"role": "assistant", "content": "A cat."}, user("And this?", 0)]
    edited = [user("Here: ", 3, "What was it?")]
    other = [user("Here: ", image_part(encoded(picture(300, 280, seed=9))), "What is it?")]
    conversations = [first, later, edited, other, first]
    replies = ask(folder(name), *conversations)
    # A recurrent model resumes from a checkpoint, a few tokens before the question and so inside the image.
    after_image = replies[0]["prompt_tokens"] - len("What is it?-assistant\n")
    assert min(replies[1]["cached_tokens"], replies[2]["cached_tokens"]) >= after_image - 3
    assert replies[3]["cached_tokens"] <= len("-user\nHere: --")
    assert replies[3]["pieces"] != replies[0]["pieces"]
    for messages, reply in zip(conversations, replies, strict=True):
        assert ask(folder(name), messages, threads=3)[0]["pieces"] == reply["pieces"]


@each_model
def test_a_scheduler_gives_the_same_replies(ask, driver, folder, name):
    conversations = [[user(3, "A?")], [user("No image")], [user(3, "B?")], [user("C?", 1, 2)], [user(3, "A?")]]
    requests = [{"messages": messages} | DRAWN for messages in conversations]
    leaving = [["submit", {"messages": [user(0)]} | DRAWN], ["close", 0]]
    commands = [*leaving, ["all", *requests], ["metrics"], ["capabilities"]]
    output = driver("schedule")(folder(name), "{}", "{}", input="".join(json.dumps(line) + "\n" for line in commands))
    *_, answers, metrics, capabilities = map(json.loads, output.splitlines())
    for events, alone in zip(answers, ask(folder(name), *conversations, settings=DRAWN), strict=True):
        assert "".join(text for *_, text in events[:-2]) == "".join(alone["pieces"])
    assert metrics["failed"] == 0
    assert capabilities["images"]


def test_cached_images_count_towards_the_budget(driver, folder):
    def cache_bytes(*parts):
        commands = [["all", {"messages": [user(*parts)]} | GREEDY], ["metrics"]]
        lines = "".join(json.dumps(line) + "\n" for line in commands)
        return json.loads(driver("schedule")(folder("mllama"), "{}", "{}", input=lines).splitlines()[1])["cache_bytes"]

    # 145 rows take three pages of 64, for two layers' keys and values in two heads of 16.
    assert cache_bytes(0) - cache_bytes("x") == 3 * 64 * 2 * 2 * 2 * 16 * 2


def test_an_image_in_the_chat(inlay, folder, files, tmp_path):
    chat = Terminal(inlay, tmp_path, folder("gemma3"), "--max-tokens", 2, "--logit-bias", '{"70": 100}')
    try:
        chat.until(">>> $")
        (tmp_path / "notes.png").write_text("no image")
        assert "notes.png: the data is not a JPEG, PNG or WebP image" in chat.type("/image notes.png")
        assert "goes before your next message" in chat.type(f"/image {files[0]}")
        chat.type("What is it?")
        chat.type("Really?")
        (image, text), second = chat.questions()
    finally:
        chat.process.kill()
        chat.process.wait()
    assert base64.b64decode(image["image_url"]["url"].partition(",")[2]) == files[0].read_bytes()
    assert (text["text"], second) == ("What is it?", "Really?")


@each_model
def test_a_marker_in_a_message_stays_text(ask, folder, name):
    marker = SIGHTED[name].marker
    plain, spelled = ask(folder(name), [user(0, "x")], [user(0, "x" + marker)])
    assert spelled["prompt_tokens"] == plain["prompt_tokens"] + len(marker)


def test_bad_parts_are_refused_and_the_session_goes_on(ask, folder, files):
    urls = {
        str(files[0]): "must be a data URL",
        files[0].as_uri(): "must be a data URL",
        "data:image/png,abc": "must be a data URL",
        "data:image/png;base64,a*b": "not base64",
        "data:image/png;base64,": "the image is empty",
        image_part(files[0].read_bytes()[:200])["image_url"]["url"]: "the PNG image is damaged",
    }
    bad = [[user("See", {"type": "image_url", "image_url": {"url": url}})] for url in urls]
    *refused, many, long, good = ask(folder("gemma3"), *bad, [user(*[0] * 257)], [user(*[0] * 200)], [user(0)])
    for reply, cause in zip(refused, urls.values(), strict=True):
        assert reply["error"].startswith("messages[0].content[1]: ") and cause in reply["error"]
    assert "257 images, past the limit" in many["error"]
    assert "the context holds 2048" in long["error"]
    assert good["completion_tokens"] == 6


def test_a_text_model_refuses_images(ask, inlay, talker, files):
    assert "this llama model takes only text" in ask(talker.folder, [user(0, "Hi")])[0]["error"]
    assert "this llama model takes only text" in inlay.refuses("run", talker.folder, "Hi", "--image", files[0])


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ messages[0].content }}", "no place for an image"),
        ("{{ messages[0].content | map(attribute='text') | join }}", "has 0 of"),
    ],
)
def test_a_template_that_loses_images_is_refused(ask, folder, tmp_path, template, cause):
    shutil.copytree(folder("gemma3"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "chat_template.jinja").write_text(template)
    assert cause in ask(tmp_path, [user(0, "Hi")])[0]["error"]


def test_tokens_must_have_room_for_the_image(inlay, folder, files, tmp_path):
    command = logits_command(
        folder("gemma3"), tmp_path / "out.npy", [1] + [GEMMA3.tiny.config["image_token_index"]] * 15
    )
    assert "the place of 16 of token 261 in a row, but the tokens have 15" in inlay.refuses(
        *command, "--image", files[0]
    )
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"do_pan_and_scan": True}, "do_pan_and_scan"),
        ({"size": {"height": 28, "width": 28}}, "size"),
        ({"resample": 0}, "resample"),
    ],
)
def test_an_encoder_is_read_only_when_an_image_comes(ask, folder, tmp_path, change, cause):
    shutil.copytree(folder("gemma3"), tmp_path, dirs_exist_ok=True)
    path = tmp_path / "preprocessor_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    text, image = ask(tmp_path, [user("Hi")], [user(0, "Hi")])
    assert text["completion_tokens"] == 6
    assert f'"{cause}"' in image["error"]


def test_choosing_an_mmproj_file(inlay, told, files, tmp_path):
    model = GEMMA3.gguf(tmp_path)
    expected = told("gemma3", model)

    def refusal():
        return inlay.refuses(*logits_command(model, tmp_path / "out.npy", story("gemma3")[0]), "--image", files[0])

    (tmp_path / "mmproj-F32.gguf").unlink()
    assert "none lies beside it" in refusal()
    other = GEMMA3.encoder()
    other.keys["vision.projection_dim"] = 65
    other.write(tmp_path / "mmproj-wide.gguf")
    assert "for a model 65 wide" in refusal()

    # The first converters swapped these two names.
    old = GEMMA3.encoder()
    swap = {"ffn_up": "ffn_down", "ffn_down": "ffn_up"}
    old.tensors = {".".join(swap.get(word, word) for word in name.split(".")): v for name, v in old.tensors.items()}
    for name in ("one", "two"):
        old.keys["general.name"] = name
        old.write(tmp_path / f"{name}.mmproj.gguf")
    assert "several models" in refusal()
    assert np.array_equal(told("gemma3", model, "--mmproj", tmp_path / "one.mmproj.gguf"), expected)
    (tmp_path / "two.mmproj.gguf").unlink()
    old.tensors["v.blk.2.ln1.weight"] = old.tensors["v.blk.1.ln1.weight"]
    old.write(tmp_path / "one.mmproj.gguf")
    assert "v.blk.2.ln1.weight is unused" in refusal()


@each_model
def test_inspect_shows_the_encoder(inlay, folder, name):
    facts = json.loads(inlay("inspect", folder(name), "--json"))
    assert facts["parameters"] + facts["image_encoder"]["parameters"] == SIGHTED[name].tiny.model.num_parameters()
    assert "Images        an encoder of" in inlay("inspect", folder(name))


def test_inspect_counts_an_mmproj_file(inlay, tmp_path):
    model = GEMMA3.gguf(tmp_path)
    sighted = json.loads(inlay("inspect", model, "--json"))
    next(tmp_path.glob("*mmproj*")).unlink()
    blind = json.loads(inlay("inspect", model, "--json"))
    assert sighted["weight_bytes"] - blind["weight_bytes"] == sighted["image_encoder"]["weight_bytes"] > 0
    assert "without its mmproj file" in blind["image_refusal"]
    assert "absent.gguf: No such file" in inlay.refuses("inspect", model, "--mmproj", tmp_path / "absent.gguf")


def test_mllama_does_not_compute_its_image_layers_for_text(inlay, tmp_path):
    """NaN times a gate of zero would still be NaN."""
    tokens = MLLAMA.tokenizer.encode("Only words.")
    expected = inlay_logits(inlay, MLLAMA.save(tmp_path), tokens=tokens)
    tensors = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes())
    next(values for name, values in tensors.items() if "cross_attn.o_proj" in name).fill_(np.nan)
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")
    assert inlay_logits(inlay, tmp_path, tokens=tokens).tobytes() == expected.tobytes()
