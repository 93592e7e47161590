"""Writes a GGUF file with random weights in a real model's shapes, to measure speed with.

    python bench/random_model.py gemma3-1b OUT.gguf [--type Q8_0] [--layers N]

Nothing is quantised: blocks are random codes under a fixed scale, so a gigabyte takes seconds. The file has no
tokenizer. A type is Q4_K_M's mix, or else any GGUF type, for every matrix whose rows are whole blocks of it.
To add a model, write a function that describes it, under @model.
"""

import argparse
import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import gguf
import numpy as np
from numpy.typing import ArrayLike, NDArray

Type = gguf.GGMLQuantizationType


class LaterType(enum.IntEnum):
    """What ggml has and the gguf package lacks."""

    Q2_0 = 42


Q2_0 = cast(Type, LaterType.Q2_0)
gguf.GGML_QUANT_SIZES.setdefault(Q2_0, (64, 18))

# Where a block's f16 scale lies.
SCALE_PLACES = dict.fromkeys([Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q4_K, Type.Q5_K], 0)
SCALE_PLACES |= {Type.Q2_K: 80, Type.Q3_K: 108, Type.Q6_K: 208, Type.TQ1_0: 52, Type.TQ2_0: 64, Type.Q1_0: 0, Q2_0: 0}
SCALE_PLACES |= {kind: 0 for kind in Type if kind.name.startswith("IQ") and kind != Type.IQ1_M}
# The min that follows it, as the multiple of it that centres the weights.
MIN_RATIOS = {Type.Q4_1: -7.5, Type.Q5_1: -15.5, Type.Q2_K: 1.5, Type.Q4_K: 7.5, Type.Q5_K: 15.5}
FLOAT_TYPES = (Type.F32, Type.F16, Type.BF16)
TYPES = {kind.name: kind for kind in (*FLOAT_TYPES, *SCALE_PLACES, Type.IQ1_M, Type.MXFP4, Type.NVFP4)}

Setting = int | float | bool | str | list[int] | list[bool]


@dataclass
class Matrix:
    shape: tuple[int, ...]  # Outermost first.
    type: Type
    deviation: float


@dataclass
class Model:
    mix: str
    layer_limit: int | None
    architecture: str = ""
    keys: dict[str, Setting] = field(default_factory=dict)  # Without the architecture.
    tensors: dict[str, Matrix | NDArray[np.float32]] = field(default_factory=dict)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def begin(self, architecture: str, layers: int, width: int, vocabulary: int, tied: bool = True) -> range:
        """Adds what lies outside the layers, and gives the layers to describe."""
        self.architecture = architecture
        layers = min(layers, self.layer_limit or layers)
        self.keys |= {"block_count": layers, "embedding_length": width, "vocab_size": vocabulary}
        self.matrix("token_embd.weight", vocabulary, width, precise=tied)
        self.norm("output_norm.weight", width)
        if not tied:
            self.matrix("output.weight", vocabulary, width, precise=True)
        return range(layers)

    def is_precise(self, layer: int) -> bool:
        """Whether Q4_K_M gives the layer's attn_v and ffn_down more bits: both ends do, and every third between."""
        count = self.keys["block_count"]
        assert isinstance(count, int)
        return not count // 8 <= layer < 7 * count // 8 or (layer - count // 8) % 3 == 2

    def matrix(self, name: str, *shape: int, precise: bool = False, gain: float = 1) -> None:
        """A quantised matrix, or a stack of them, whose outputs are `gain` times as large as its inputs."""
        columns = shape[-1]
        if columns % 32:
            kind = Type.F16
        elif self.mix in TYPES:
            whole = columns % gguf.GGML_QUANT_SIZES[TYPES[self.mix]][0] == 0
            kind = TYPES[self.mix] if whole else Type.IQ4_NL
        elif columns % 256:
            kind = Type.Q8_0 if precise else Type.Q5_0
        else:
            kind = Type.Q6_K if precise else Type.Q4_K
        self.tensors[name] = Matrix(shape, kind, gain / math.sqrt(columns))

    def floats(self, name: str, *shape: int, mean: float = 0, deviation: float = 0.1) -> None:
        self.values(name, self.random.normal(mean, deviation, shape))

    def values(self, name: str, values: ArrayLike) -> None:
        self.tensors[name] = np.asarray(values, np.float32)

    def norm(self, name: str, width: int) -> None:
        self.floats(name, width, mean=1)

    def attention(self, layer: int, width: int, heads: int, kv_heads: int, head_size: int) -> None:
        self.norm(f"blk.{layer}.attn_norm.weight", width)
        self.matrix(f"blk.{layer}.attn_q.weight", heads * head_size, width)
        self.matrix(f"blk.{layer}.attn_k.weight", kv_heads * head_size, width)
        self.matrix(f"blk.{layer}.attn_v.weight", kv_heads * head_size, width, precise=self.is_precise(layer))
        self.matrix(f"blk.{layer}.attn_output.weight", width, heads * head_size)

    def gated_ffn(self, layer: int, width: int, ffn_width: int) -> None:
        self.matrix(f"blk.{layer}.ffn_gate.weight", ffn_width, width)
        self.matrix(f"blk.{layer}.ffn_up.weight", ffn_width, width)
        self.matrix(f"blk.{layer}.ffn_down.weight", width, ffn_width, precise=self.is_precise(layer))


MODELS: dict[str, Callable[[Model], None]] = {}


def model(name: str) -> Callable[[Callable[[Model], None]], None]:
    return lambda describe: MODELS.update({name: describe})


def smollm2(m: Model, layers: int, width: int, ffn_width: int, heads: int, kv_heads: int) -> None:
    m.keys |= {
        "context_length": 8192,
        "feed_forward_length": ffn_width,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 1e5,
    }
    for i in m.begin("llama", layers=layers, width=width, vocabulary=49152):
        m.attention(i, width, heads, kv_heads, width // heads)
        m.norm(f"blk.{i}.ffn_norm.weight", width)
        m.gated_ffn(i, width, ffn_width)


MODELS["smollm2-135m"] = lambda m: smollm2(m, layers=30, width=576, ffn_width=1536, heads=9, kv_heads=3)
MODELS["smollm2-360m"] = lambda m: smollm2(m, layers=32, width=960, ffn_width=2560, heads=15, kv_heads=5)
MODELS["smollm2-1.7b"] = lambda m: smollm2(m, layers=24, width=2048, ffn_width=8192, heads=32, kv_heads=32)


@model("gemma3-1b")
def gemma3(m: Model) -> None:
    width, ffn_width, heads, kv_heads, head_size = 1152, 6912, 4, 1, 256
    m.keys |= {
        "context_length": 32768,
        "feed_forward_length": ffn_width,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.sliding_window": 512,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
    }
    for i in m.begin("gemma3", layers=26, width=width, vocabulary=262144):
        m.attention(i, width, heads, kv_heads, head_size)
        m.gated_ffn(i, width, ffn_width)
        for name in ("attn_q_norm", "attn_k_norm"):
            m.norm(f"blk.{i}.{name}.weight", head_size)
        for name in ("post_attention_norm", "ffn_norm", "post_ffw_norm"):
            m.norm(f"blk.{i}.{name}.weight", width)


@model("qwen3moe-7b")
def qwen3_moe(m: Model) -> None:
    """Qwen3-30B-A3B's experts, but fewer and in fewer layers: 7B parameters, of which a token takes 1.2B."""
    width, expert_width, experts, heads, kv_heads, head_size = 2048, 768, 64, 16, 4, 128
    m.keys |= {
        "context_length": 32768,
        "feed_forward_length": 3 * width,
        "expert_feed_forward_length": expert_width,
        "expert_count": experts,
        "expert_used_count": 8,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
    }
    for i in m.begin("qwen3moe", layers=22, width=width, vocabulary=50304):
        m.attention(i, width, heads, kv_heads, head_size)
        for name in ("attn_q_norm", "attn_k_norm"):
            m.norm(f"blk.{i}.{name}.weight", head_size)
        m.norm(f"blk.{i}.ffn_norm.weight", width)
        m.floats(f"blk.{i}.ffn_gate_inp.weight", experts, width, deviation=width**-0.5)
        m.matrix(f"blk.{i}.ffn_gate_exps.weight", experts, expert_width, width)
        m.matrix(f"blk.{i}.ffn_up_exps.weight", experts, expert_width, width)
        m.matrix(f"blk.{i}.ffn_down_exps.weight", experts, width, expert_width, precise=m.is_precise(i))


@model("qwen3.5-0.8b")
def qwen35(m: Model) -> None:
    width, ffn_width, heads, kv_heads, head_size, linear_heads, linear_size = 1024, 3584, 8, 2, 256, 16, 128
    inner = linear_heads * linear_size
    m.keys |= {
        "context_length": 262144,
        "feed_forward_length": ffn_width,
        "full_attention_interval": 4,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e7,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": linear_size,
        "ssm.group_count": linear_heads,
        "ssm.time_step_rank": linear_heads,
        "ssm.inner_size": inner,
    }
    for i in m.begin("qwen35", layers=24, width=width, vocabulary=248320):
        m.norm(f"blk.{i}.post_attention_norm.weight", width)
        m.gated_ffn(i, width, ffn_width)
        if i % 4 == 3:
            m.attention(i, width, heads, kv_heads, head_size)
            m.matrix(f"blk.{i}.attn_q.weight", 2 * heads * head_size, width)
            for name in ("attn_q_norm", "attn_k_norm"):
                m.norm(f"blk.{i}.{name}.weight", head_size)
            continue
        m.norm(f"blk.{i}.attn_norm.weight", width)
        m.matrix(f"blk.{i}.attn_qkv.weight", 3 * inner, width, precise=m.is_precise(i))
        for name, rows in (("attn_gate", inner), ("ssm_alpha", linear_heads), ("ssm_beta", linear_heads)):
            m.matrix(f"blk.{i}.{name}.weight", rows, width)
        m.floats(f"blk.{i}.ssm_conv1d.weight", 3 * inner, 4, deviation=0.5)
        m.floats(f"blk.{i}.ssm_dt.bias", linear_heads, mean=-3)
        m.floats(f"blk.{i}.ssm_a", linear_heads, mean=-1)
        m.norm(f"blk.{i}.ssm_norm.weight", linear_size)
        m.matrix(f"blk.{i}.ssm_out.weight", width, inner)


@model("rwkv7-0.4b")
def rwkv7(m: Model) -> None:
    width, ffn_width = 1024, 4096
    ranks = {"w": ("decay", 64), "a": ("iclr", 64), "v": ("value_residual_mix", 32), "g": ("gate", 128)}
    m.keys |= {
        "context_length": 1 << 20,
        "feed_forward_length": ffn_width,
        "attention.head_count": 0,
        "attention.layer_norm_epsilon": 1e-5,
        "wkv.head_size": 64,
    }
    m.keys |= {f"attention.{use}_lora_rank": rank for use, rank in ranks.values()}
    norms = ["token_embd_norm", "output_norm"]
    for i in m.begin("rwkv7", layers=24, width=width, vocabulary=65536, tied=False):
        time, channel = f"blk.{i}.time_mix", f"blk.{i}.channel_mix"
        norms += [f"blk.{i}.attn_norm", f"blk.{i}.attn_norm_2", f"{time}_ln"]
        m.floats(f"{time}_lerp_fused.weight", 6, 1, 1, width, mean=0.5)
        for name in ("w0", "a0", "v0", "k_k", "k_a", "r_k"):
            m.floats(f"{time}_{name}.weight", width)
        for letter, (_, stated) in ranks.items():
            # Low-rank matrices are never quantised, and the first layer's unused ones are copies of its rates'.
            rank = ranks["a"][1] if (i, letter) == (0, "v") else stated
            for part, shape in ((1, (rank, width)), (2, (width, rank))):
                kind = Type.F32 if letter == "w" else Type.F16
                m.tensors[f"{time}_{letter}{part}.weight"] = Matrix(shape, kind, shape[1] ** -0.5)
        for name in ("receptance", "key", "value", "output"):
            m.matrix(f"{time}_{name}.weight", width, width)
        m.floats(f"{channel}_lerp_k.weight", width, mean=0.5)
        m.matrix(f"{channel}_key.weight", ffn_width, width)
        m.matrix(f"{channel}_value.weight", width, ffn_width)
    for name in norms:
        m.norm(f"{name}.weight", width)
        m.floats(f"{name}.bias", width)


@model("mamba2-370m")
def mamba2(m: Model) -> None:
    width, inner, heads, state, taps = 1024, 2048, 32, 128, 4
    m.keys |= {
        "context_length": 2**20,
        "feed_forward_length": 0,
        "attention.head_count": 0,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "ssm.conv_kernel": taps,
        "ssm.inner_size": inner,
        "ssm.state_size": state,
        "ssm.time_step_rank": heads,
        "ssm.group_count": 1,
    }
    for i in m.begin("mamba2", layers=48, width=width, vocabulary=50288):
        m.norm(f"blk.{i}.attn_norm.weight", width)
        m.matrix(f"blk.{i}.ssm_in.weight", 2 * (inner + state) + heads, width)
        m.floats(f"blk.{i}.ssm_conv1d.weight", inner + 2 * state, taps, deviation=0.5)
        m.floats(f"blk.{i}.ssm_conv1d.bias", inner + 2 * state)
        # Steps and rates lie where training starts them.
        m.values(f"blk.{i}.ssm_dt.bias", m.random.uniform(math.log(0.001), math.log(0.1), heads))
        m.values(f"blk.{i}.ssm_a", -m.random.uniform(1, 16, (heads, 1)))
        m.floats(f"blk.{i}.ssm_d", heads, 1, mean=1)
        m.floats(f"blk.{i}.ssm_norm.weight", 1, inner, mean=1)
        m.matrix(f"blk.{i}.ssm_out.weight", width, inner)


def set_scales(blocks: NDArray[np.uint8], kind: Type, scale: float) -> None:
    if kind == Type.MXFP4:
        blocks[:, 0] = 128 + round(math.log2(scale))
    elif kind == Type.NVFP4:
        blocks[:, :4] = max(1, 64 + round(8 * math.log2(scale)))
    elif kind == Type.IQ1_M:
        nibbles = int(np.float16(scale).view(np.uint16)) >> np.array([0, 4, 8, 12]) & 15
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | (nibbles << 4).astype(np.uint8)
    else:
        blocks.view(np.float16)[:, SCALE_PLACES[kind] // 2] = scale
        if kind in MIN_RATIOS:
            blocks.view(np.float16)[:, SCALE_PLACES[kind] // 2 + 1] = scale * MIN_RATIOS[kind]


def random_blocks(random: np.random.Generator, kind: Type, count: int, scale: float) -> NDArray[np.uint8]:
    size = gguf.GGML_QUANT_SIZES[kind][1]
    words = random.bit_generator.random_raw(-(-count * size // 8))
    blocks = words.view(np.uint8)[: count * size].reshape(count, size)
    set_scales(blocks, kind, scale)
    return blocks


def random_matrix(random: np.random.Generator, matrix: Matrix) -> NDArray[np.uint8]:
    count = math.prod(matrix.shape)
    if matrix.type in FLOAT_TYPES:
        values = random.standard_normal(count, np.float32) * np.float32(matrix.deviation)
        return gguf.quantize(values, matrix.type).view(np.uint8)
    scale = matrix.deviation
    if matrix.type not in (Type.Q1_0, Q2_0):  # Their codes are about 1 already.
        scale /= float(gguf.dequantize(random_blocks(random, matrix.type, 64, 1), matrix.type).std())
    return random_blocks(random, matrix.type, count // gguf.GGML_QUANT_SIZES[matrix.type][0], scale)


def write(m: Model, path: Path) -> None:
    writer = gguf.GGUFWriter(path, m.architecture)
    writer.add_tokenizer_model("none")
    for key, value in m.keys.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(f"{m.architecture}.{key}", value, kind)
    write_tensors(m, writer)


def write_tensors(m: Model, writer: gguf.GGUFWriter) -> None:
    """Holds one matrix in memory at a time."""
    for name, tensor in m.tensors.items():
        if isinstance(tensor, Matrix):
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, tensor.type)
            writer.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), tensor.type)
        else:
            writer.add_tensor_info(name, tensor.shape, tensor.dtype, tensor.nbytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in m.tensors.values():
        writer.write_tensor_data(random_matrix(m.random, tensor) if isinstance(tensor, Matrix) else tensor)
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("out", type=Path)
    parser.add_argument("--type", choices=["Q4_K_M", *TYPES], default="Q4_K_M")
    parser.add_argument("--layers", type=int, help="keep only this many, for a quick profile")
    arguments = parser.parse_args()
    described = Model(arguments.type, arguments.layers)
    MODELS[arguments.model](described)
    write(described, arguments.out)


if __name__ == "__main__":
    main()
