"""OpenELM, DeciLM and Solar Pro, which transformers lacks. Each is put together from the layers of a family it has."""

import copy
import json

import gguf
import safetensors.torch
import torch
import transformers
from tiny import SIZES, VOCABULARY, Tiny

from architectures import llama


class Assembled(Tiny):
    """Made from a model of type `base`, by `rebuild`."""

    base = "llama"

    def create(self):
        config = transformers.AutoConfig.for_model(self.base, **SIZES | self.base_config(), use_cache=False)
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
        self.rebuild(model.model)
        return model

    def base_config(self):
        return {"num_hidden_layers": self.config["num_hidden_layers"]}

    def stored(self):
        return {name: parameter.detach() for name, parameter in self.model.named_parameters()}

    def save(self, folder, published=True):
        folder.mkdir(exist_ok=True)
        safetensors.torch.save_file(self.stored(), folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps({"model_type": self.model_type, **self.config}))
        return folder

    def gguf(self):
        contents = Tiny.gguf(self)
        if self.sizes:
            keys = ("attention.head_count", "attention.head_count_kv", "feed_forward_length")
            contents.keys |= dict(zip(keys, map(list, zip(*self.sizes, strict=True)), strict=True))
        return contents


def resize(body, sizes):
    for i, (heads, kv_heads, ffn_width) in enumerate(sizes):
        config = copy.copy(body.config)
        config.num_attention_heads, config.num_key_value_heads = heads or 1, kv_heads or 1
        config.intermediate_size = ffn_width or 1
        body.layers[i] = type(body.layers[i])(config, i)


class OpenELM(Assembled):
    base = "qwen3"
    sizes = [(2, 1, 48), (4, 2, 96), (6, 2, 160)]

    def base_config(self):
        return {"num_hidden_layers": 3, "head_dim": 16, "rms_norm_eps": 1e-6, "tie_word_embeddings": True}

    def rebuild(self, body):
        resize(body, self.sizes)

    def stored(self):
        body = self.model.model
        tensors = {"token_embeddings": body.embed_tokens.weight, "norm": body.norm.weight}
        for i, layer in enumerate(body.layers):
            attention, ffn = layer.self_attn, layer.mlp
            parts = {
                "attn_norm": [layer.input_layernorm],
                "attn.qkv_proj": [attention.q_proj, attention.k_proj, attention.v_proj],
                "attn.q_norm": [attention.q_norm],
                "attn.k_norm": [attention.k_norm],
                "attn.out_proj": [attention.o_proj],
                "ffn_norm": [layer.post_attention_layernorm],
                "ffn.proj_1": [ffn.gate_proj, ffn.up_proj],
                "ffn.proj_2": [ffn.down_proj],
            }
            tensors |= {f"layers.{i}.{name}": torch.cat([m.weight for m in part]) for name, part in parts.items()}
        return {f"transformer.{name}.weight": values.detach() for name, values in tensors.items()}

    def gguf(self):
        """Takes its names from the folder's, by the converter's table."""
        contents, table = Assembled.gguf(named_as(self, "qwen3")), gguf.get_tensor_name_map(gguf.MODEL_ARCH.OPENELM, 3)
        contents.architecture, contents.tensors = "openelm", {}
        for name, values in self.stored().items():
            if "proj_1" in name:
                for half, part in zip(("gate", "up"), values.chunk(2), strict=True):
                    contents.tensors[f"blk.{name.split('.')[2]}.ffn_{half}.weight"] = part.numpy()
            else:
                contents.tensors[table.get_name(name, try_suffixes=(".weight",))] = values.numpy()
        return contents


def named_as(case, architecture):
    other = copy.copy(case)
    other.architecture = architecture
    return other


class Linear(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear_attn = torch.nn.Linear(width, width, bias=False)

    def forward(self, hidden_states, **_):
        return self.linear_attn(hidden_states), None


class NoAttention(torch.nn.Module):
    def forward(self, hidden_states, **_):
        return 0, None


class NoFfn(torch.nn.Module):
    def forward(self, _):
        return 0


class Deci(Assembled):
    def rebuild(self, body):
        resize(body, self.sizes)
        for layer, (heads, kv_heads, ffn_width) in zip(body.layers, self.sizes, strict=True):
            if not heads:
                layer.input_layernorm, layer.self_attn = torch.nn.Identity(), NoAttention()
            elif not kv_heads:
                layer.self_attn = Linear(body.config.hidden_size)
            if not ffn_width:
                layer.post_attention_layernorm, layer.mlp = torch.nn.Identity(), NoFfn()


def deci(name, model_type, sizes, config, **options):
    case = Deci(name, model_type, SIZES | {"num_hidden_layers": len(sizes)} | config, "deci", llama.convert, **options)
    case.sizes = sizes
    return case


def nemotron(name, sizes, **options):
    blocks = [
        {
            "attention": {
                "no_op": not heads,
                "replace_with_linear": bool(heads and not kv_heads),
                "n_heads_in_group": heads // kv_heads if kv_heads else None,
                "window_length": None,
            },
            # The width is two thirds of the multiple, rounded up to 256.
            "ffn": {"no_op": not width, "replace_with_linear": False, "ffn_mult": width / 64 or None},
        }
        for heads, kv_heads, width in sizes
    ]
    unset = {"intermediate_size": None, "num_key_value_heads": None}
    return deci(name, "nemotron-nas", sizes, unset | {"block_configs": blocks}, **options)


class Solar(Assembled):
    base, sizes = "mistral", None

    def base_config(self):
        return {key: self.config[key] for key in ("num_hidden_layers", "sliding_window")}

    def rebuild(self, body):
        config, saved, share = self.config, {}, self.config["bskcn_tv"][1]

        def skip(layer, arguments):
            i, x = layer.self_attn.layer_idx, arguments[0]
            saved.update({slot: x for slot in (1, 2) if i in config[f"bskcn_{slot}"]})
            for slot in (1, 2):
                if i in config[f"bskcn_{slot + 2}"]:
                    x = share * saved[slot] + (1 - share) * x
            return (x, *arguments[1:])

        for layer in body.layers:
            layer.register_forward_pre_hook(skip)

    def gguf(self):
        config, contents = self.config, Assembled.gguf(named_as(self, "llama"))
        contents.architecture, contents.keys["attention.sliding_window"] = "solar", config["sliding_window"]
        for mark in range(4):
            flags = [int(i in config[f"bskcn_{mark + 1}"]) for i in range(config["num_hidden_layers"])]
            contents.keys[f"attention.block_skip_connection.{mark}"] = flags
        contents.tensors["bskcn_tv.weight"] = torch.tensor([config["bskcn_tv"][1], 1 - config["bskcn_tv"][1]]).numpy()
        return contents


OPENELM = {
    "vocab_size": VOCABULARY,
    "model_dim": 64,
    "num_transformer_layers": 3,
    "max_context_length": 128,
    "head_dim": 16,
    "num_query_heads": [2, 4, 6],
    "num_kv_heads": [1, 2, 2],
    "ffn_multipliers": [0.58, 1.6, 2.45],  # Rounded up since down would lose too much, then down, then up.
    "ffn_dim_divisor": 16,
    "activation_fn_name": "swish",
    "normalize_qk_projections": True,
    "share_input_output_layers": True,
    "rope_freq_constant": 300,
}
SKIPS = {"bskcn_1": [1, 3], "bskcn_2": [2], "bskcn_3": [2, 4], "bskcn_4": [4], "bskcn_tv": [0.9, 0.7]}
SOLAR = SIZES | SKIPS | {"num_hidden_layers": 5, "sliding_window": 20}

CASES = [
    OpenELM("openelm", "openelm", OPENELM, "openelm"),
    deci("deci", "deci", [(4, 4, 96), (4, 1, 96)], {"num_key_value_heads_per_layer": [4, 1]}),
    nemotron("deci-nemotron", [(4, 2, 256), (0, 0, 512), (4, 0, 256), (0, 0, 0), (4, 1, 256)]),
    # llama.cpp drops the attention of a layer that has no FFN.
    nemotron("deci-attention-alone", [(4, 2, 0), (4, 0, 0), (0, 0, 256)], in_llama_cpp=False),
    Solar("solar", "solar", SOLAR, "solar", llama.convert, in_llama_cpp=False),
]
