"""Tiny models with Mamba or convolution layers, and their GGUF files as llama.cpp's converter writes them."""

import dataclasses
import re

import gguf
import numpy as np
import torch
from tiny import KEYS, Gguf, Tiny


@dataclasses.dataclass(eq=False)
class TinyMamba(Tiny):
    def build(self):
        """Rates range from forgetting within a token to remembering them all."""
        model, generator = super().build(), torch.Generator().manual_seed(2)
        for name, values in model.state_dict().items():
            if name.endswith("A_log"):
                values.uniform_(-4, 2, generator=generator)
            elif name.endswith("e_score_correction_bias"):
                values.normal_(0, 0.2, generator=generator)
        return model

    def stored(self, name, values):
        """The names and values that the converter looks up in its table for one of transformers' tensors."""
        layer, config = re.search(r"\d+", name), self.model.config
        experts = f"model.layers.{layer and layer[0]}.mlp.experts"
        if name.endswith("A_log"):
            values = -np.exp(values)
        if name.endswith(("A_log", ".D")) and hasattr(config, "time_step_limit"):
            values = values[:, None]
        if name.endswith(("mixer.norm.weight", "mamba.norm.weight")):
            values = values.reshape(getattr(config, "n_groups", None) or config.mamba_n_groups, -1)
        if name.endswith("experts.gate_up_proj"):
            return dict(
                zip((f"{experts}.{n}_proj.weight" for n in ("gate", "up")), np.split(values, 2, 1), strict=True)
            )
        if ".experts." in name:
            return {f"{experts}.{name.split('.')[-1]}.weight": values}
        if "shared_mlp" in name:
            owner = f"model.layers.{layer[0]}.mlp{'.shared_expert' * bool(config.num_local_experts)}"
            parts = ("gate", "up") if "input" in name else ("down",)
            return dict(zip((f"{owner}.{n}_proj.weight" for n in parts), np.split(values, len(parts)), strict=True))
        if config.model_type == "nemotron_h":
            name = name.replace("model.", "backbone.").replace("correction_bias", "correction.bias")
        name = name.replace("dt_bias", "dt_proj.bias").replace("moe.router", "moe.router.layer")
        return {name: values.squeeze(1) if values.ndim == 3 else values}

    def gguf(self):
        config = self.model.config
        architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == self.architecture)
        names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
        buffers = {name: values for name, values in self.model.named_buffers() if name.endswith("bias")}
        tensors = {
            names.get_name(stored, try_suffixes=(".weight", ".bias")): values
            for name, parameter in (dict(self.model.named_parameters()) | buffers).items()
            for stored, values in self.stored(name, parameter.detach().numpy().copy()).items()
        }
        keys = {key: getattr(config, name) for key, name in KEYS.items() if getattr(config, name, None) is not None}
        contents = Gguf(self.architecture, keys, tensors)
        self.convert(contents, config)
        return contents


def ssm_keys(*sizes):
    names = ("conv_kernel", "inner_size", "state_size", "time_step_rank", "group_count")
    return {f"ssm.{name}": size for name, size in zip(names, sizes, strict=False)}


def kv_heads(config):
    counts = [config.num_key_value_heads * (kind == "full_attention") for kind in config.layer_types]
    return {"attention.head_count_kv": counts}
