"""Models too small to hide what surrounds them, with real tokenizers. Each is made once, in the current folder."""

import functools
import json
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from grammar_speed import SMALL_MODEL, grown, read_tokenizer
from huggingface_hub import snapshot_download
from locations import INLAY

WIDTH = 32
END = 2
IMAGE_TOKENS = ["<start_of_image>", "<end_of_image>", "<image_soft_token>"]

# ChatML, with tools, reasoning and images.
TEMPLATE = """{% if tools %}<|im_start|>system
<tools>{% for tool in tools %}{{ '\\n' + tool | tojson }}{% endfor %}</tools><|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role + '\\n' }}
{%- if message.content is string %}{{ message.content.split('</think>')[-1] | trim }}
{%- else %}{% for part in message.content or [] %}{{ part.text or '<start_of_image>' }}{% endfor %}{% endif %}
{%- for call in message.tool_calls %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking %}<think>
{% endif %}{% endif %}"""


def kept(make: Callable[..., None]) -> Callable[..., str]:
    """Gives the path that `make` has filled, now or in an earlier run."""

    def path_of(*arguments: object) -> str:
        path = Path("-".join(map(str, (make.__name__, *arguments))))
        if not path.exists():
            make(Path("unfinished"), *arguments)
            Path("unfinished").rename(path)
        return str(path.resolve())

    return path_of


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value))


@functools.cache
def tokenizer_of(size: int) -> Any:
    """SmolLM2's, cut short or grown. Each token that it gains has a merge wherever two others spell it."""
    tokenizer = read_tokenizer(SMALL_MODEL)
    model = (grown(tokenizer) if size > len(tokenizer["model"]["vocab"]) else tokenizer)["model"]
    words = {word: number for word, number in model["vocab"].items() if number < size}
    merges = [merge for merge in model["merges"] if merge.replace(" ", "") in words]
    for word in list(words)[len(tokenizer["model"]["vocab"]) :]:
        cuts = (cut for cut in range(1, len(word)) if word[:cut] in words and word[cut:] in words)
        merges += [f"{word[:cut]} {word[cut:]}" for cut in cuts][:1]
    return tokenizer | {"model": model | {"vocab": words, "merges": merges}}


def write_tokenizer(folder: Path, size: int, added: list[str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    tokenizer = tokenizer_of(size - len(added))
    first = tokenizer["added_tokens"][0]
    more = [first | {"id": number, "content": word} for number, word in enumerate(added, size - len(added))]
    write_json(folder / "tokenizer.json", tokenizer | {"added_tokens": tokenizer["added_tokens"] + more})
    write_json(folder / "tokenizer_config.json", {"chat_template": TEMPLATE, "eos_token": "<|im_end|>"})


def decoder(size: int, layers: int, norms: list[str]) -> tuple[dict[str, Any], dict[str, tuple[int, ...]]]:
    """A config, and the tensors' shapes."""
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens.weight": (size, WIDTH), "model.norm.weight": (WIDTH,)}
    matrices = [f"self_attn.{letter}_proj" for letter in "qkvo"] + ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]
    for layer in range(layers):
        shapes |= {f"model.layers.{layer}.{name}.weight": (WIDTH, WIDTH) for name in matrices}
        shapes |= {f"model.layers.{layer}.{name}.weight": (WIDTH,) for name in norms}
    config = {"vocab_size": size, "hidden_size": WIDTH, "intermediate_size": WIDTH, "head_dim": WIDTH}
    config |= {"num_hidden_layers": layers, "num_attention_heads": 1, "num_key_value_heads": 1, "eos_token_id": END}
    return config | {"max_position_embeddings": 1 << 22, "tie_word_embeddings": True}, shapes


def write_weights(folder: Path, config: Any, shapes: dict[str, tuple[int, ...]], files: int = 1) -> None:
    random = np.random.default_rng(0)
    places = {name: f"model-{i % files + 1:05}-of-{files:05}.safetensors" for i, name in enumerate(shapes)}
    for first, file in enumerate(list(places.values())[:files]):
        tensors = {name: random.normal(0, 0.3, shapes[name]).astype("f4") for name in list(shapes)[first::files]}
        safetensors.numpy.save_file(tensors, folder / file)
    write_json(folder / "model.safetensors.index.json", {"weight_map": places})
    write_json(folder / "config.json", config)


@kept
def llama(folder: Path, size: int = 4096, layers: int = 1, files: int = 1, added: int = 0) -> None:
    write_tokenizer(folder, size + added, [f"<extra_{number}>" for number in range(added)])
    config, shapes = decoder(size + added, layers, ["input_layernorm", "post_attention_layernorm"])
    write_weights(folder, config | {"model_type": "llama"}, shapes, files)


@kept
def gguf(path: Path, *arguments: int) -> None:
    subprocess.run([INLAY, "convert", llama(*arguments), "out.gguf", "--type", "Q8_0", "--force"], capture_output=True)
    Path("out.gguf").rename(path)


@kept
def sighted(folder: Path) -> None:
    """Gemma 3, whose images are resized to 896 pixels a side, here in 256 patches."""
    write_tokenizer(folder, 4096, IMAGE_TOKENS)
    norms = [f"{name}_layernorm" for name in ("input", "post_attention", "pre_feedforward", "post_feedforward")]
    text, shapes = decoder(4096, 1, [*norms, "self_attn.q_norm", "self_attn.k_norm"])
    shapes = {f"language_model.{name}": shape for name, shape in shapes.items()}
    square = [f"self_attn.{letter}_proj" for letter in ("q", "k", "v", "out")] + ["mlp.fc1", "mlp.fc2"]
    tower: dict[str, tuple[int, ...]] = {f"encoder.layers.0.{name}": (WIDTH, WIDTH) for name in square}
    tower |= dict.fromkeys(["encoder.layers.0.layer_norm1", "encoder.layers.0.layer_norm2", "post_layernorm"], (WIDTH,))
    for name, shape in (tower | {"embeddings.patch_embedding": (WIDTH, 3, 56, 56)}).items():
        shapes |= {
            f"vision_tower.vision_model.{name}.weight": shape,
            f"vision_tower.vision_model.{name}.bias": (WIDTH,),
        }
    shapes["vision_tower.vision_model.embeddings.position_embedding.weight"] = (256, WIDTH)
    shapes["multi_modal_projector.mm_input_projection_weight"] = (WIDTH, WIDTH)
    shapes["multi_modal_projector.mm_soft_emb_norm.weight"] = (WIDTH,)
    vision = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = {"model_type": "gemma3", "image_token_index": 4095, "mm_tokens_per_image": 16, "text_config": text}
    write_weights(folder, config | {"vision_config": vision | {"image_size": 896, "patch_size": 56}}, shapes)
    write_json(folder / "preprocessor_config.json", {"size": {"height": 896, "width": 896}, "resample": 2})


@kept
def encoder(folder: Path, owner: str, name: str) -> None:
    """A real embedder's or reranker's first layer."""
    shutil.rmtree(folder, ignore_errors=True)
    wanted = ["*.json", "model.safetensors"]
    shutil.copytree(snapshot_download(f"{owner}/{name}", allow_patterns=wanted, ignore_patterns="[!0-9]*/*"), folder)
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    first = {key: values for key, values in tensors.items() if ".layer." not in key or ".layer.0." in key}
    safetensors.numpy.save_file(first, folder / "model.safetensors")
    write_json(folder / "config.json", json.loads((folder / "config.json").read_text()) | {"num_hidden_layers": 1})


def unigram() -> str:
    repository = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    return str(snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"], ignore_patterns="*/*"))


@kept
def store(folder: Path, count: int) -> None:
    """Hugging Face's cache, with this many models."""
    model, commit = llama(), "0" * 40
    for number in range(count):
        repository = folder / f"models--owner--model{number}"
        shutil.copytree(model, repository / "snapshots" / commit, copy_function=lambda a, b: Path(b).symlink_to(a))
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)
