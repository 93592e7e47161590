"""Tiny models that take images, each with a tokenizer, a chat template and transformers' image processor."""

import dataclasses
import functools
import re

import gguf
import numpy as np
import tokenizers
import torch
import transformers
from architectures import gemma, qwen35
from tiny import KEYS, SIZES, Gguf, Tiny, rope_keys

LETTERS = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
WORDS = {spelling: i for i, spelling in enumerate([*LETTERS, "ĊĊ", "ĊĊĊ"])}
SPECIAL = len(WORDS)  # The first special token's id.
COLOURS = {"image_mean": [0.4, 0.5, 0.3], "image_std": [0.3, 0.2, 0.25]}

TEMPLATE = (
    "{% for m in messages %}{{ '<turn>' + m.role + '\n' }}{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{{ 'MARKER' if part.type == 'image' else part.text }}{% endfor %}{% endif %}"
    "{% endfor %}{{ '<turn>assistant\n' }}"
)


def sharpen(model):
    """Gives patches and learnt positions the same weight, and keeps gates from saturating."""
    for name, parameter in model.named_parameters():
        if parameter.ndim > 2 and "patch" in name:
            parameter *= (parameter.shape[-1] / parameter[0].numel()) ** 0.5
        elif re.search("pos.*emb", name) and parameter.ndim == 2:
            parameter *= parameter.shape[-1] ** 0.5
        elif parameter.numel() == 1:
            parameter -= 0.3


@dataclasses.dataclass(eq=False)
class Sighted:
    tiny: Tiny
    specials: list
    marker: str
    image_processor: object

    @functools.cached_property
    def tokenizer(self):
        inner = tokenizers.Tokenizer(tokenizers.models.BPE(WORDS, [("Ċ", "Ċ"), ("ĊĊ", "Ċ")]))
        inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        inner.decoder = tokenizers.decoders.ByteLevel()
        inner.add_special_tokens(["<turn>", *self.specials])
        template = TEMPLATE.replace("MARKER", self.marker)
        return transformers.TokenizersBackend(tokenizer_object=inner, chat_template=template)

    def save(self, folder, **options):
        self.tiny.save(folder, **options)
        self.tokenizer.save_pretrained(folder)
        self.image_processor.save_pretrained(folder)
        return folder

    def logits(self, inputs):
        with torch.no_grad():
            return self.tiny.model(**inputs).logits[0].numpy()

    def text_gguf(self, architecture, like):
        """The decoder, by the converter of `like`, a case of text alone."""
        config = self.tiny.model.config.text_config
        case = dataclasses.replace(like, config=self.tiny.config["text_config"], architecture=architecture)
        weights = {name.replace("language_model.", ""): value for name, value in self.tiny.model.state_dict().items()}
        assert config.vocab_size == case.model.config.vocab_size
        assert not case.model.load_state_dict(weights, strict=False).missing_keys
        return case.gguf()

    def mmproj(self, projector, keys, rename):
        """As llama.cpp's converter writes it, with the gguf package's names wherever `rename` gives a known one."""
        config = self.tiny.model.config
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, 8)
        tensors = {}
        for name, parameter in self.tiny.model.named_parameters():
            if "language_model" not in name and "lm_head" not in name:
                own = rename(name.removeprefix("model."))
                own = own if own.startswith(("v.", "mm.")) else names.get_name(own, try_suffixes=(".weight", ".bias"))
                tensors[own] = parameter.detach().numpy().copy()
        vision = config.vision_config
        keys = keys | COLOURS | {"patch_size": vision.patch_size, "projection_dim": config.text_config.hidden_size}
        keys |= {"embedding_length": vision.hidden_size, "feed_forward_length": vision.intermediate_size}
        keys = {f"vision.{key}": value for key, value in keys.items()}
        return Gguf("clip", keys | {"projector_type": projector, "has_vision_encoder": True, "use_gelu": True}, tensors)


def interleave(rows, heads):
    return rows.reshape(heads, 2, -1, rows.shape[-1]).swapaxes(1, 2).reshape(rows.shape)


class Mllama(Sighted):
    OLLAMA_NAMES = (
        ("language_model.layers", "blk"),
        ("language_model.embed_tokens", "token_embd"),
        ("language_model.norm", "output_norm"),
        ("lm_head", "output"),
        ("vision_model", "v"),
        ("global_transformer.layers", "global.blk"),
        ("transformer.layers", "blk"),
        ("input_layernorm", "attn_norm"),
        ("post_attention_layernorm", "ffn_norm"),
        ("self_attn.o_proj", "attn_output"),
        (r"self_attn.(.)_proj", r"attn_\1"),
        (r"cross_attn\.", "cross_attn_"),
        (r"mlp.(\w+)_proj", r"ffn_\1"),
        ("mlp.fc1", "ffn_up"),
        ("mlp.fc2", "ffn_down"),
        ("gate_(attn|ffn)", r"\1_gate"),
        ("gated_positional_embedding.tile_embedding", "tile_position_embd"),
        ("gated_positional_embedding.embedding", "position_embd.weight"),
        ("(gated_)?positional_embedding(.embedding)?", "position_embd"),
        ("_embedding", "_embd"),
        ("layernorm_(pre|post)", r"\1_ln"),
        ("multi_modal_projector", "mm.0"),
    )

    def inputs(self, text, images):
        processor = transformers.models.mllama.processing_mllama
        ids = self.tokenizer.encode(text)
        inputs = dict(self.image_processor([images], return_tensors="pt"))
        spans = processor.get_cross_attention_token_mask(ids, self.tiny.config["image_token_index"])
        mask = processor.convert_sparse_cross_attention_mask_to_dense([spans], inputs.pop("num_tiles"), 4, len(ids))
        return inputs | {"input_ids": torch.tensor([ids]), "cross_attention_mask": torch.tensor(mask)}

    def gguf(self, folder):
        """As Ollama's converter writes it."""
        text, vision = self.tiny.model.config.text_config, self.tiny.model.config.vision_config
        tensors = {}
        for name, parameter in self.tiny.model.named_parameters():
            own = functools.reduce(lambda own, row: re.sub(*row, own), self.OLLAMA_NAMES, name.removeprefix("model."))
            values = parameter.detach().numpy()
            if re.search(r"attn_[qk](_proj)?\.weight", own):
                size = vision.hidden_size // vision.attention_heads if own.startswith("v.") else 16
                values = interleave(values, len(values) // size)
            tensors[own] = np.tanh(values) if own.startswith("v.") and own.endswith("gate") else values
        tensors["v.tile_position_embd.gate"] = tensors["v.position_embd.gate"]
        tensors["v.position_embd.gate"] = 1 - tensors["v.position_embd.gate"]
        keys = {key: getattr(text, name) for key, name in KEYS.items() if getattr(text, name, None) is not None}
        keys |= rope_keys(text.rope_parameters) | {"attention.cross_attention_layers": text.cross_attention_layers}
        names = {"block_count": "num_hidden_layers", "global.block_count": "num_global_layers"}
        names |= {"embedding_length": "hidden_size", "feed_forward_length": "intermediate_size"}
        names |= {"attention.head_count": "attention_heads", "attention.layer_norm_epsilon": "norm_eps"}
        names |= {key: key for key in ("image_size", "patch_size", "max_num_tiles", "intermediate_layers_indices")}
        keys |= {f"vision.{key}": getattr(vision, name) for key, name in names.items()}
        return Gguf("mllama", keys, tensors).write(folder / "model.gguf")


def follow_meta(model):
    """Where transformers departs from those who trained the weights: layers' inputs are taken, not their outputs, and
    a token that sees no image skips the cross-attention layers."""
    sharpen(model)
    tower = model.model.vision_model
    tower.intermediate_layers_indices = [index - 1 for index in tower.intermediate_layers_indices]

    def skip(_, arguments, options, output):
        return torch.where(options["full_text_row_masked_out_mask"][:, 0] > 0, output, arguments[0])

    for index in model.config.text_config.cross_attention_layers:
        model.model.language_model.layers[index].register_forward_hook(skip, with_kwargs=True)


class Gemma3(Sighted):
    def inputs(self, text, images):
        names = ["boi_token", "eoi_token", "image_token"]
        tokenizer = transformers.TokenizersBackend(
            tokenizer_object=self.tokenizer.backend_tokenizer,
            extra_special_tokens=dict(zip(names, self.specials, strict=True)),
        )
        processor = transformers.Gemma3Processor(self.image_processor, tokenizer, image_seq_length=16)
        return dict(processor(images=[images], text=text, return_tensors="pt"))

    def encoder(self):
        keys = {"image_size": 56, "block_count": 2, "attention.head_count": 4, "projector.scale_factor": 2}
        keys["attention.layer_norm_epsilon"] = 0.02
        contents = self.mmproj(
            "gemma3",
            keys,
            lambda name: re.sub(r"vision_tower\.(vision_model\.)?", "vision_tower.vision_model.", name).replace(
                "_weight", ".weight"
            ),
        )
        contents.tensors["mm.soft_emb_norm.weight"] += 1
        return contents

    def gguf(self, folder):
        self.encoder().write(folder / "mmproj-F32.gguf")
        return self.text_gguf("gemma3", gemma.gemma("", "gemma3_text", {})).write(folder / "model.gguf")


def adjust_gemma(model):
    sharpen(model)
    gemma.centre_gains(model.model.language_model)
    model.model.multi_modal_projector.mm_soft_emb_norm.weight -= 1


class Qwen35(Sighted):
    def inputs(self, text, images):
        """transformers' own processor needs torchvision, for videos."""
        inputs = dict(self.image_processor(images, return_tensors="pt"))
        counts = iter(inputs["image_grid_thw"].prod(-1) // 4)
        ids = torch.tensor([self.tokenizer.encode(re.sub(r"<\|image_pad\|>", lambda m: m[0] * next(counts), text))])
        return inputs | {"input_ids": ids, "mm_token_type_ids": (ids == self.tiny.config["image_token_id"]).int()}

    def gguf(self, folder):
        def rename(name):
            name = name.replace("visual.merger.linear_fc1", "mm.0").replace("visual.merger.linear_fc2", "mm.2")
            return name.replace("visual.merger.norm", "v.post_ln")

        keys = {"image_size": 35, "block_count": 2, "attention.head_count": 2, "spatial_merge_size": 2}
        keys |= {"attention.layer_norm_epsilon": 1e-6, "image_min_pixels": 28 * 28, "image_max_pixels": 84 * 84}
        contents = self.mmproj("qwen3vl_merger", keys, rename)
        kernel = contents.tensors["v.patch_embd.weight"]
        contents.tensors |= {"v.patch_embd.weight": kernel[:, :, 0], "v.patch_embd.weight.1": kernel[:, :, 1]}
        contents.write(folder / "mmproj-F32.gguf")
        like = qwen35.Qwen35("", "qwen3_5_text", {}, convert=qwen35.convert)
        return self.text_gguf("qwen35", like).write(folder / "model.gguf")


TEXT = SIZES | {"vocab_size": SPECIAL + 4, "max_position_embeddings": 2048, "eos_token_id": SPECIAL, "pad_token_id": 0}
TEXT |= {"bos_token_id": SPECIAL}
TOWER = {"hidden_size": 32, "intermediate_size": 48, "patch_size": 7}

MLLAMA = Mllama(
    Tiny(
        "mllama",
        "mllama",
        {
            "image_token_index": SPECIAL + 4,
            "text_config": TEXT | {"num_hidden_layers": 4, "cross_attention_layers": [1, 3]},
            "vision_config": TOWER
            | {"image_size": 84, "attention_heads": 4, "num_hidden_layers": 3, "num_global_layers": 2}
            | {"intermediate_layers_indices": [1, 2], "vision_output_dim": 96, "norm_eps": 0.02},
        },
        adjust=follow_meta,
    ),
    ["<a>", "<b>", "<c>", "<|image|>"],
    "<|image|>",
    transformers.MllamaImageProcessorPil(
        size={"height": 84, "width": 84},
        image_mean=transformers.image_utils.OPENAI_CLIP_MEAN,
        image_std=transformers.image_utils.OPENAI_CLIP_STD,
    ),
)

GEMMA3 = Gemma3(
    Tiny(
        "gemma3",
        "gemma3",
        {
            "image_token_index": SPECIAL + 3,
            "mm_tokens_per_image": 16,
            "tie_word_embeddings": False,
            "text_config": gemma.GEMMA3 | TEXT | {"num_hidden_layers": 6, "tie_word_embeddings": False},
            "vision_config": TOWER
            | {"image_size": 56, "num_attention_heads": 4, "num_hidden_layers": 2, "layer_norm_eps": 0.02}
            | {"vision_use_head": False},
        },
        adjust=adjust_gemma,
    ),
    ["<start_of_image>", "<end_of_image>", "<image_soft_token>"],
    "<start_of_image>",
    transformers.Gemma3ImageProcessorPil(size={"height": 56, "width": 56}, **COLOURS),
)

QWEN35 = Qwen35(
    qwen35.Qwen35(
        "qwen35",
        "qwen3_5",
        {
            "image_token_id": SPECIAL + 3,
            "text_config": TEXT
            | qwen35.TEXT
            | {"vocab_size": SPECIAL + 4, "max_position_embeddings": 2048}
            | {"rope_parameters": qwen35.ROPE | {"partial_rotary_factor": 0.5, "mrope_section": [4, 3, 1]}},
            "vision_config": TOWER | {"depth": 2, "num_heads": 2, "num_position_embeddings": 25, "out_hidden_size": 64},
        },
        adjust=sharpen,
    ),
    ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>"],
    "<|vision_start|><|image_pad|><|vision_end|>",
    transformers.Qwen2VLImageProcessorPil(
        size={"shortest_edge": 28 * 28, "longest_edge": 84 * 84}, patch_size=7, **COLOURS
    ),
)

SIGHTED = {"mllama": MLLAMA, "gemma3": GEMMA3, "qwen35": QWEN35}
