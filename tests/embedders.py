"""Tiny embedders and rerankers with every parameter random, as sentence-transformers' folders and as GGUF files."""

import json
import string

import gguf
import llama_cpp
import numpy as np
import tiny
import torch
import transformers
from safetensors.torch import load_file, save_file

SPECIAL = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = SPECIAL + ["yes", "no", *string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *":.0"]
SIZES = {
    "vocab_size": len(WORDS),
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "pad_token_id": 1,
}
CONFIGS = {
    "bert": {"layer_norm_eps": 0.05},
    "xlm-roberta": {"layer_norm_eps": 0.05, "type_vocab_size": 1},
    "roberta": {"layer_norm_eps": 0.05, "type_vocab_size": 1, "hidden_act": "relu"},
    "nomic_bert": {"layer_norm_eps": 0.05, "rope_theta": 300.0},
    "qwen3": {"rms_norm_eps": 0.05, "rope_theta": 300.0, "num_key_value_heads": 2, "head_dim": 16},
}
ARCHITECTURES = {"bert": "bert", "xlm-roberta": "bert", "nomic_bert": "nomic-bert", "qwen3": "qwen3"}


def tokenizer(model_type="bert", lowercase=True):
    made = transformers.BertTokenizer({word: i for i, word in enumerate(WORDS)}, do_lower_case=lowercase)
    if model_type in ("roberta", "xlm-roberta", "qwen3"):
        made.model_input_names = made.init_kwargs["model_input_names"] = ["input_ids", "attention_mask"]
    return made


def save(folder, model_type, kind=transformers.AutoModel, lowercase=True, **settings):
    config = transformers.AutoConfig.for_model(model_type, **SIZES | CONFIGS[model_type] | settings)
    model = kind.from_config(config)
    generator = torch.Generator().manual_seed(1)
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        parameter.data = noise / noise.shape[-1] ** 0.5 if noise.ndim > 1 else 0.3 * noise + (not name.endswith("bias"))
    model.save_pretrained(folder)
    tokenizer(model_type, lowercase).save_pretrained(folder)
    return folder


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def change_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)


def add_modules(folder, *modules):
    """Each module is a class's name and its settings, in the layout that published models have."""
    listed = [{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}]
    for i, (name, settings) in enumerate(modules, 1):
        listed.append({"idx": i, "name": str(i), "path": f"{i}_{name}", "type": f"sentence_transformers.models.{name}"})
        if settings:
            write_json(folder / f"{i}_{name}" / "config.json", settings)
        if name == "Dense":
            generator, shape = torch.Generator().manual_seed(i), (settings["out_features"], settings["in_features"])
            weights = {"linear.weight": torch.randn(shape, generator=generator) / 7}
            if settings["bias"]:
                weights["linear.bias"] = torch.randn(shape[0], generator=generator)
            if settings.get("use_residual"):
                weights["residual.weight"] = torch.randn(shape, generator=generator) / 7
            save_file(weights, folder / f"{i}_{name}" / "model.safetensors")
    write_json(folder / "modules.json", listed)
    return folder


def pooling(mode):
    return "Pooling", {"word_embedding_dimension": SIZES["hidden_size"], f"pooling_mode_{mode}": True}


def gguf_tensors(folder, config, architecture):
    """Named and changed as llama.cpp's converter does it."""
    names = gguf.get_tensor_name_map(
        next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture), config.num_hidden_layers
    )
    for name, tensor in load_file(folder / "model.safetensors").items():
        name, values = name.removeprefix("bert.").removeprefix("roberta."), tensor.numpy()
        if name == "lm_head.weight":
            yield "cls.output.weight", values[[WORDS.index("yes"), WORDS.index("no")]]
        if name in ("classifier.weight", "classifier.bias"):
            name = name.replace("classifier", "classifier.out_proj")
        if config.model_type == "xlm-roberta" and "position_embeddings" in name:
            values = values[config.pad_token_id + 1 :]
        if not name.startswith(("pooler.", "lm_head.")):
            yield names.get_name(name, try_suffixes=(".weight", ".bias")), np.ascontiguousarray(values)


def to_gguf(folder, pooling_type, template=None):
    config = transformers.AutoConfig.from_pretrained(folder)
    architecture = ARCHITECTURES[config.model_type]
    writer = gguf.GGUFWriter(folder / "model.gguf", architecture)
    tensors = dict(gguf_tensors(folder, config, architecture))
    keys = {key: getattr(config, name) for key, name in tiny.KEYS.items() if getattr(config, name, None) is not None}
    keys |= tiny.rope_keys(getattr(config, "rope_parameters", None))
    if "position_embd.weight" in tensors:
        keys["context_length"] = len(tensors["position_embd.weight"])
    for key, value in keys.items():
        (writer.add_uint32 if isinstance(value, int) else writer.add_float32)(f"{architecture}.{key}", value)
    if architecture != "qwen3":
        writer.add_layer_norm_eps(config.layer_norm_eps)
        writer.add_causal_attention(False)
        writer.add_token_type_count(config.type_vocab_size)
    writer.add_pooling_type(gguf.PoolingType[pooling_type])
    if template:
        writer.add_classifier_output_labels(["yes", "no"])
        writer.add_chat_template([{"name": "rerank", "template": template}])
    writer.add_tokenizer_model("bert")
    writer.add_token_list([w if w in SPECIAL else w[2:] if w.startswith("##") else f"▁{w}" for w in WORDS])
    writer.add_token_types([gguf.TokenType.CONTROL if word in SPECIAL else gguf.TokenType.NORMAL for word in WORDS])
    for role, word in zip(("unk", "pad", "bos", "sep", "mask"), SPECIAL, strict=True):
        getattr(writer, f"add_{role}_token_id")(WORDS.index(word))
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "model.gguf"


def llama_cpp_pooled(path, inputs, width):
    """A row for each list of tokens."""
    model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
    assert model, f"llama.cpp cannot load {path}"
    options = llama_cpp.llama_context_default_params()
    options.n_ctx, options.n_threads, options.n_threads_batch, options.flash_attn_type = 0, 1, 1, 0
    options.embeddings = True
    rows = []
    for tokens in inputs:
        context = llama_cpp.llama_init_from_model(model, options)
        batch = llama_cpp.llama_batch_init(len(tokens), 0, 1)
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i], batch.logits[i], batch.n_seq_id[i], batch.seq_id[i][0] = token, i, 1, 1, 0
        assert llama_cpp.llama_decode(context, batch) == 0
        rows.append(llama_cpp.llama_get_embeddings_seq(context, 0)[:width])
        llama_cpp.llama_batch_free(batch)
        llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return np.array(rows, np.float32)
