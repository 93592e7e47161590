"""A tiny random model with SmolLM2's tokenizer and template. Its logits are small, so a bias can script a reply."""

import json
import shutil

import tokenizers
import torch
import transformers

CONTEXT = 8192


class Talker:
    def __init__(self, folder):
        self.folder = folder
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def script(self, *spellings):
        """Settings under which the reply is these tokens, which are distinct, in order."""
        biases = {self.tokenizer.token_to_id(spelling): 100 - 0.2 * i for i, spelling in enumerate(spellings)}
        return {"logit_bias": biases, "presence_penalty": 2, "temperature": 0, "max_tokens": len(spellings)}

    def changed(self, folder, **files):
        """A copy in which each named JSON file has these keys changed, or is gone if they are None."""
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        for name, keys in files.items():
            path = folder / f"{name}.json"
            if keys is None:
                path.unlink()
            else:
                path.write_text(json.dumps(json.loads(path.read_text()) | keys))
        return folder


def as_options(settings):
    return [word for key, value in settings.items() for word in (f"--{key.replace('_', '-')}", json.dumps(value))]


def build_talker(folder, smollm2):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=49152, max_position_embeddings=CONTEXT, initializer_range=0.3, eos_token_id=2, **sizes
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config)
    model.model.norm.weight.data.fill_(0.005)
    model.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(smollm2 / name, folder / name)
    return Talker(folder)
