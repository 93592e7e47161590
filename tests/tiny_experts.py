"""Tiny models with experts, which transformers holds fused and llama.cpp's converter stacks."""

import dataclasses

import torch
from tiny import Tiny

KEYS = {
    "expert_count": ("num_local_experts", "num_experts", "n_routed_experts"),
    "expert_used_count": ("num_experts_per_tok",),
    "expert_feed_forward_length": ("moe_intermediate_size",),
    "expert_shared_feed_forward_length": ("shared_expert_intermediate_size",),
    "expert_group_count": ("n_group",),
    "expert_group_used_count": ("topk_group",),
}


def stacks(experts):
    """The tensors of transformers' experts, by GGUF's names."""
    tensors = {name: parameter.detach().numpy().copy() for name, parameter in experts.named_parameters()}
    both, down = tensors["gate_up_proj"], tensors["down_proj"]
    if "down_proj_bias" not in tensors:
        half = both.shape[1] // 2
        return {
            "ffn_gate_exps.weight": both[:, :half],
            "ffn_up_exps.weight": both[:, half:],
            "ffn_down_exps.weight": down,
        }
    found = {"ffn_down_exps.weight": down.swapaxes(1, 2), "ffn_down_exps.bias": tensors["down_proj_bias"]}
    for first, name in enumerate(("gate", "up")):
        found[f"ffn_{name}_exps.weight"] = both.swapaxes(1, 2)[:, first::2]
        found[f"ffn_{name}_exps.bias"] = tensors["gate_up_proj_bias"][:, first::2]
    return found


@dataclasses.dataclass(eq=False)
class TinyExperts(Tiny):
    seed: int = 0  # Of the routers. Choose another if some token's choice of experts is a near tie.
    gain: float = 1  # Of what the experts' gates see, for a clamp to act on.

    def build(self):
        model, generator = super().build(), torch.Generator().manual_seed(self.seed)
        for name, values in model.state_dict().items():
            if name.endswith(("mlp.gate.weight", "router.weight")):
                values.copy_(torch.randn(values.shape, generator=generator) / values.shape[-1] ** 0.5)
            elif name.endswith("e_score_correction_bias"):
                values.copy_(0.2 * torch.randn(values.shape, generator=generator))
            elif name.endswith("experts.gate_up_proj"):
                values *= self.gain
            elif name.endswith("experts.down_proj"):
                values /= self.gain**2
        return model

    def unconverted(self):
        contents, config = super().unconverted(), self.model.config
        contents.tensors = {name: values for name, values in contents.tensors.items() if name and "_exps" not in name}
        for index, layer in enumerate(self.model.model.layers):
            block = layer.mlp if hasattr(layer, "mlp") else layer.block_sparse_moe
            if not hasattr(block, "experts"):
                continue
            router = block.router if hasattr(block, "router") else block.gate
            tensors = stacks(block.experts) | {"ffn_gate_inp.weight": router.weight.detach().numpy()}
            if hasattr(router, "e_score_correction_bias"):
                tensors["exp_probs_b.bias"] = router.e_score_correction_bias.numpy()
            contents.tensors |= {f"blk.{index}.{name}": values for name, values in tensors.items()}
        settings = vars(config)
        contents.keys |= {key: settings[name] for key, names in KEYS.items() for name in names if settings.get(name)}
        return contents
