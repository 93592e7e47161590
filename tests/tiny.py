"""Tiny models with every parameter random, as safetensors folders and as GGUF files, and their reference logits.

An architecture is tested by a module in architectures/ that lists its CASES.
"""

import contextlib
import ctypes
import dataclasses
import functools
import json
import tempfile
from collections.abc import Callable

import gguf
import llama_cpp
import numpy as np
import torch
import transformers
from random_model import TYPES

VOCABULARY = 101
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=70).tolist()

# With an f16 cache, a right engine stays within this share of the logits' standard deviation.
TOLERANCE = 0.006
# That allows for keys and values of 11 bits. An 8-bit cache's errors are up to 32 times as large.
EIGHT_BIT_TOLERANCE = 32 * TOLERANCE

SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "rms_norm_eps": 0.05,
    "rope_theta": 300.0,
}

# GGUF's keys, and the attributes of a transformers config that hold them.
KEYS = {
    "vocab_size": "vocab_size",
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.value_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.layer_norm_epsilon": "layer_norm_epsilon",
}

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
_silence = llama_cpp.llama_log_callback(lambda *_: None)
llama_cpp.llama_log_set(_silence, None)


@dataclasses.dataclass
class Gguf:
    """A GGUF file's contents, for a test to change. Keys other than general.* and tokenizer.* lack the architecture."""

    architecture: str
    keys: dict
    tensors: dict

    def write(self, path, kind="F32", **options):
        """Stores the matrices as `kind`, which may be a function of the name, and passes `options` to the writer."""
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        for key, value in ({"tokenizer.ggml.model": "none"} | self.keys).items():
            if key == "general.alignment":
                writer.data_alignment = value  # add_custom_alignment takes less than the specification does.
                writer.add_uint32(key, value)
            else:
                value_type = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
                is_global = key.startswith(("general.", "tokenizer."))
                writer.add_key_value(key if is_global else f"{self.architecture}.{key}", value, value_type)
        for name, values in self.tensors.items():
            own = kind(name) if callable(kind) else kind
            if values.dtype == np.uint8:  # Blocks already.
                writer.add_tensor(name, values, raw_dtype=TYPES[own])
            elif values.ndim > 1 and own != "F32":
                writer.add_tensor(name, quantise(values, own), raw_dtype=TYPES[own])
            else:
                writer.add_tensor(name, np.ascontiguousarray(values))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


@dataclasses.dataclass(eq=False)
class Tiny:
    name: str
    model_type: str
    config: dict  # As published files spell it.
    architecture: str | None = None  # GGUF's. None where GGUF cannot express the case.
    convert: Callable | None = None  # Changes a Gguf, given the transformers config, as llama.cpp's converter does.
    in_llama_cpp: bool = True  # Whether llama.cpp is a reference for the GGUF file.
    adjust: Callable | None = None  # Changes the transformers model once its parameters are random.

    def create(self):
        """The transformers model, with any parameters."""
        config = transformers.AutoConfig.for_model(self.model_type, **json.loads(json.dumps(self.config)))
        kind = (
            transformers.AutoModelForImageTextToText
            if "text_config" in self.config
            else transformers.AutoModelForCausalLM
        )
        return kind.from_config(config, attn_implementation="eager")

    def build(self):
        model = self.create().eval()
        generator = torch.Generator().manual_seed(1)
        for name, parameter in model.named_parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            if parameter.ndim > 1:
                parameter.data = noise / parameter.shape[-1] ** 0.5
            else:
                parameter.data = 0.3 * noise + (not name.endswith("bias"))
        if self.adjust:
            with torch.no_grad():
                self.adjust(model)
        return model

    @functools.cached_property
    def model(self):
        return self.build()

    def save(self, folder, published=True, **options):
        """Writes config.json as the case spells it, or else as today's transformers does."""
        self.model.save_pretrained(folder, **options)
        if published:
            (folder / "config.json").write_text(json.dumps({"model_type": self.model_type, **self.config}))
        return folder

    def named_tensors(self):
        return [(name, parameter.detach().numpy().copy()) for name, parameter in self.model.named_parameters()]

    def unconverted(self):
        config = self.model.config
        architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == self.architecture)
        names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
        tensors = {
            names.get_name(name, try_suffixes=(".weight", ".bias")): values for name, values in self.named_tensors()
        }
        keys = {key: getattr(config, name) for key, name in KEYS.items() if getattr(config, name, None) is not None}
        return Gguf(self.architecture, keys | rope_keys(getattr(config, "rope_parameters", None)), tensors)

    def gguf(self):
        contents = self.unconverted()
        if self.convert:
            self.convert(contents, self.model.config)
        return contents


def rope_keys(rope):
    if not rope:
        return {}
    if "full_attention" in rope:
        return rope_keys(rope["full_attention"]) | {
            "rope.freq_base_swa": float(rope["sliding_attention"]["rope_theta"])
        }
    keys = {"rope.freq_base": float(rope["rope_theta"])}
    if rope["rope_type"] in ("linear", "yarn", "longrope"):
        keys["rope.scaling.type"] = rope["rope_type"]
    if rope["rope_type"] in ("linear", "yarn"):
        keys["rope.scaling.factor"] = rope["factor"]
    if rope["rope_type"] in ("yarn", "longrope"):
        keys["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    return keys


GGML = llama_cpp.llama_cpp._lib


def quantise(matrix, kind):
    """The matrix's bytes in a GGUF type, by ggml's own quantiser."""
    type_id = TYPES[kind]
    matrix = np.ascontiguousarray(matrix, np.float32)
    stored = np.empty(gguf.quant_shape_to_byte_shape(matrix.shape, type_id), np.uint8)
    quantise_rows = GGML.ggml_quantize_chunk
    quantise_rows.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p]
    columns = matrix.shape[-1]
    quantise_rows(type_id, matrix.ctypes.data, stored.ctypes.data, 0, matrix.size // columns, columns, None)
    return stored


def dequantise(stored, kind):
    """By the gguf package, or by ggml where the package cannot."""
    if kind not in ("Q1_0", "Q2_0"):
        return gguf.dequantize(stored, TYPES[kind])
    values = np.empty(gguf.quant_shape_from_byte_shape(stored.shape, TYPES[kind]), np.float32)
    dequantise_row = getattr(GGML, f"dequantize_row_{kind.lower()}")
    dequantise_row.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
    dequantise_row(stored.ctypes.data, values.ctypes.data, values.size)
    return values


def to_int8_and_back(x):
    groups = x.unflatten(-1, (-1, 32))
    scales = groups.abs().amax(-1, keepdim=True).clamp(min=1e-30) / 127
    return (torch.round(groups / scales) * scales).flatten(-2)


def transformers_logits(model, tokens=TOKENS):
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].float().numpy()


@contextlib.contextmanager
def llama_cpp_context(path):
    model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
    assert model, f"llama.cpp cannot load {path}"
    options = llama_cpp.llama_context_default_params()
    options.n_ctx, options.n_threads, options.n_threads_batch, options.flash_attn_type = 0, 1, 1, 0
    options.type_k = options.type_v = gguf.GGMLQuantizationType.F32
    context = llama_cpp.llama_init_from_model(model, options)
    try:
        yield model, context
    finally:
        llama_cpp.llama_free(context)
        llama_cpp.llama_model_free(model)


def llama_cpp_rows(model, logits, count):
    vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    return np.ctypeslib.as_array(logits, (count, vocabulary)).copy()


def llama_cpp_logits(path, tokens=TOKENS):
    with llama_cpp_context(path) as (model, context):
        batch = llama_cpp.llama_batch_init(len(tokens), 0, 1)
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i], batch.logits[i], batch.n_seq_id[i], batch.seq_id[i][0] = token, i, 1, 1, 0
        assert llama_cpp.llama_decode(context, batch) == 0
        llama_cpp.llama_batch_free(batch)
        return llama_cpp_rows(model, llama_cpp.llama_get_logits(context), len(tokens))


def logits_command(path, out, tokens=TOKENS):
    return "logits", path, "--tokens", ",".join(map(str, tokens)), "-o", out


def inlay_logits(inlay, path, *options, tokens=TOKENS):
    with tempfile.TemporaryDirectory() as folder:
        inlay(*logits_command(path, f"{folder}/logits.npy", tokens), *options)
        return np.load(f"{folder}/logits.npy")


def distance(found, expected):
    """The largest difference, in standard deviations of the expected logits."""
    assert found.shape == expected.shape
    return np.abs(found - expected).max() / expected.std()
