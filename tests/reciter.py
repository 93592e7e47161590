"""A model that recites. Each token names the next one, and the template cues a script by the last message's text."""

import json

import numpy as np
import safetensors.numpy
import tokenizers

PIECE = 24

TEMPLATE = "{# <think> #}{% for m in messages %}{{ m.content }}<end>{% endfor %}{{ CUES[messages[-1].content] }}"


def build_reciter(folder, scripts, endless=()):
    """`scripts` maps messages to replies. After those in `endless`, it goes on with tokens that have no text."""
    bytes_as_letters = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    words = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    successors = {"<silence>": "<silence>"}
    for name, text in scripts.items():
        [(spelling, _)] = bytes_as_letters.pre_tokenize_str(text)
        pieces = [spelling[start : start + PIECE] for start in range(0, len(spelling), PIECE)]
        assert len({*pieces, *successors}) == len(pieces) + len(successors), "a piece has two successors"
        words += [piece for piece in pieces if piece not in words]
        chain = [f"<cue {name}>", *pieces, "<silence>" if name in endless else "<end>"]
        successors |= dict(zip(chain, chain[1:], strict=False))

    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({word: i for i, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = bytes_as_letters, tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>", "<silence>", *(f"<cue {name}>" for name in scripts)])
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = TEMPLATE.replace("CUES", repr({name: f"<cue {name}>" for name in scripts}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template, "eos_token": "<end>"}))
    save_weights(folder, tokenizer, successors)
    return folder


def save_weights(folder, tokenizer, successors):
    size, width, inner = tokenizer.get_vocab_size(), 512, 32
    embeddings = np.eye(size, width)
    head = np.zeros((size, width))
    for word, successor in successors.items():
        head[tokenizer.token_to_id(successor), tokenizer.token_to_id(word)] = 10
    shapes = dict.fromkeys(["self_attn.q", "self_attn.k", "self_attn.v", "mlp.gate", "mlp.up"], (inner, width))
    shapes |= dict.fromkeys(["self_attn.o", "mlp.down"], (width, inner))
    noise = np.random.default_rng(0)
    tensors = {f"model.layers.0.{name}_proj": noise.normal(0, 1e-3, shape) for name, shape in shapes.items()}
    for name in ("layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"):
        tensors[f"model.{name}"] = np.ones(width)
    tensors |= {"model.embed_tokens": embeddings, "lm_head": head + noise.normal(0, 1e-3, head.shape)}
    tensors = {f"{name}.weight": values.astype(np.float32) for name, values in tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    config = {"model_type": "llama", "vocab_size": size, "hidden_size": width, "intermediate_size": inner}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": inner, "max_position_embeddings": 1 << 17}
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": tokenizer.token_to_id("<end>")}))
