"""Embedders and rerankers against sentence-transformers and llama.cpp."""

import json

import numpy as np
import pytest
import transformers
from embedders import add_modules, change_json, llama_cpp_pooled, pooling, save, to_gguf, tokenizer, write_json
from sentence_transformers import CrossEncoder, SentenceTransformer
from tiny import TOLERANCE, distance

TEXTS = ["a cat", "The Keeper counted his steps.", "no", "wind from the north and a calm sea " * 3 + "at dusk"]
QUERY = "who counts"
LONG = "every word of this takes several tokens " * 9
CLASSIFIER = transformers.AutoModelForSequenceClassification
DENSE = {"in_features": 48, "out_features": 20, "bias": True, "activation_function": "torch.nn.modules.activation.Tanh"}
PLAIN = {"in_features": 20, "out_features": 9, "bias": False, "activation_function": "torch.nn.modules.linear.Identity"}
EMBEDDERS = {
    "bert": ("bert", [pooling("mean_tokens"), ("Normalize", None)], "MEAN"),
    "bert without modules": ("bert", [], None),
    "bert with dense": (
        "bert",
        [pooling("max_tokens"), ("Dense", DENSE), ("Dense", PLAIN | {"use_residual": True})],
        None,
    ),
    "xlm-roberta": ("xlm-roberta", [pooling("cls_token")], "CLS"),
    "roberta": ("roberta", [pooling("mean_tokens")], None),
    "nomic": ("nomic_bert", [pooling("mean_tokens")], "MEAN"),
    "qwen3": ("qwen3", [pooling("lasttoken"), ("Normalize", None)], "LAST"),
    "qwen3 by mean": ("qwen3", [pooling("mean_tokens")], "MEAN"),
}


def embed(inlay, model, *options, texts=TEXTS):
    lines = inlay("embed", model, *options, input="\n".join(texts)).splitlines()
    return np.array([json.loads(line) for line in lines], np.float32)


def rerank(inlay, model, *options, query=QUERY, texts=TEXTS):
    ranked = [json.loads(line) for line in inlay("rerank", model, query, *texts, "--json", *options).splitlines()]
    assert [item["score"] for item in ranked] == sorted((item["score"] for item in ranked), reverse=True)
    assert all(item["text"] == texts[item["index"]] for item in ranked)
    return np.array([item["score"] for item in sorted(ranked, key=lambda item: item["index"])], np.float32)


def reference(folder):
    return SentenceTransformer(str(folder), device="cpu")


def reference_scores(folder, query=QUERY, texts=TEXTS, **options):
    return CrossEncoder(str(folder), device="cpu").predict([(query, text) for text in texts], **options)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return add_modules(save(tmp_path_factory.mktemp("bert"), "bert"), *EMBEDDERS["bert"][1])


@pytest.mark.parametrize("name", EMBEDDERS)
def test_embedder(inlay, tmp_path, name):
    model_type, modules, pooling_type = EMBEDDERS[name]
    folder = save(tmp_path / "published", model_type)
    if modules:
        add_modules(folder, *modules)
    model = reference(folder)
    found = embed(inlay, folder)
    assert distance(found, model.encode(TEXTS)) < TOLERANCE
    assert distance(embed(inlay, folder, "--backend", "reference"), found) < TOLERANCE
    crowded = embed(inlay, folder, "--threads", 3, texts=TEXTS[::-1] * 9)
    assert crowded.tobytes() == np.tile(found[::-1], (9, 1)).tobytes()
    assert embed(inlay, folder, "--threads", 1, texts=TEXTS[1:2]).tobytes() == found[1].tobytes()
    model.save(str(tmp_path / "current"), create_model_card=False)
    assert embed(inlay, tmp_path / "current").tobytes() == found.tobytes()
    if pooling_type:
        path = to_gguf(folder, pooling_type)
        raw = embed(inlay, path, "--raw")
        assert distance(raw, llama_cpp_pooled(path, tokenizer()(TEXTS).input_ids, 48)) < TOLERANCE
        assert raw.tobytes() == embed(inlay, folder, "--raw").tobytes()
        assert np.allclose(np.linalg.norm(embed(inlay, path), axis=1), 1)


def test_nomic_as_published(inlay, tmp_path):
    expected = embed(inlay, save(tmp_path, "nomic_bert"))
    config = {"model_type": "nomic_bert", "n_embd": 48, "n_inner": 80, "n_layer": 2, "n_head": 4, "n_positions": 8192}
    write_json(tmp_path / "config.json", config | {"rotary_emb_base": 300, "layer_norm_epsilon": 0.05})
    assert embed(inlay, tmp_path).tobytes() == expected.tobytes()
    assert "holds 2048" in inlay.refuses("embed", tmp_path, "a " * 2047)


def test_texts_longer_than_a_step(inlay, tmp_path):
    texts = ["a", LONG * 3, "b"]
    folder = save(tmp_path, "nomic_bert", max_position_embeddings=1024)
    assert distance(embed(inlay, folder, texts=texts), reference(folder).encode(texts)) < TOLERANCE


@pytest.mark.parametrize("model_type", ["bert", "xlm-roberta"])
def test_classifier(inlay, tmp_path, model_type):
    folder = save(tmp_path / "published", model_type, CLASSIFIER, num_labels=1)
    found = rerank(inlay, folder)
    assert distance(found, reference_scores(folder)) < TOLERANCE
    CrossEncoder(str(folder), device="cpu").save(str(tmp_path / "current"), create_model_card=False)
    assert rerank(inlay, tmp_path / "current").tobytes() == found.tobytes()
    assert "is a reranker" in inlay.refuses("embed", folder, "a")
    path = to_gguf(folder, "RANK")
    if model_type == "bert":
        assert "pooler is missing" in inlay.refuses("rerank", path, "a", "b")
    else:
        expected = llama_cpp_pooled(path, [tokenizer()(QUERY, text).input_ids for text in TEXTS], 1)[:, 0]
        assert np.abs(rerank(inlay, path, "--raw") - expected).max() < TOLERANCE
        assert rerank(inlay, path).tobytes() == found.tobytes()


def test_an_embedder_with_a_chat_template(inlay, tmp_path):
    """It counts only where sentence-transformers has saved that the model takes messages."""
    folder = save(tmp_path / "base", "qwen3")
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.role }}: {{ m.content }} [SEP]{% endfor %}"
    )
    reference(folder).save(str(tmp_path / "current"), create_model_card=False)
    for either in (tmp_path / "current", add_modules(folder, pooling("lasttoken"))):
        expected = reference(either).encode(TEXTS[:3], prompt="be brief")
        assert distance(embed(inlay, either, "--prompt", "be brief", texts=TEXTS[:3]), expected) < TOLERANCE


@pytest.mark.parametrize("kind", [CLASSIFIER, transformers.AutoModelForCausalLM])
def test_qwen3_reranker(inlay, tmp_path, kind):
    folder = save(tmp_path / "base", "qwen3", kind, num_labels=1)
    template = "[CLS] q: {query} d: {document} [SEP] so:"
    contents = {
        role: f'{{{{ (messages | selectattr("role", "eq", "{role}") | first).content }}}}'
        for role in ("query", "document")
    }
    (folder / "chat_template.jinja").write_text(template.format(**contents))
    model = CrossEncoder(str(folder), device="cpu")
    model.save(str(tmp_path / "current"), create_model_card=False)
    found = rerank(inlay, tmp_path / "current")
    assert distance(found, model.predict([(QUERY, text) for text in TEXTS])) < TOLERANCE
    inlay("convert", tmp_path / "current", tmp_path / "converted.gguf", "--type", "F32")
    assert np.array_equal(rerank(inlay, tmp_path / "converted.gguf"), found)
    if kind is CLASSIFIER:
        assert "no template" in inlay.refuses("rerank", folder, "a", "b")
        return
    path = to_gguf(folder, "RANK", template)
    prompts = tokenizer()([template.format(query=QUERY, document=text) for text in TEXTS], add_special_tokens=False)
    assert distance(rerank(inlay, path), llama_cpp_pooled(path, prompts.input_ids, 1)[:, 0]) < TOLERANCE
    for either in (path, tmp_path / "current"):
        cut = rerank(inlay, either, "--truncate", "--context", 23, texts=["a b c d e f g h i j k", "[SEP]"])
        assert cut[0] == rerank(inlay, either, texts=["a b c d e"])[0]
        assert cut[1] == rerank(inlay, either, texts=["[ SEP ]"])[0]


def test_prompts_lowercasing_and_truncation(inlay, tmp_path):
    folder = add_modules(save(tmp_path, "bert", lowercase=False), pooling("mean_tokens"))
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 40, "do_lower_case": True})
    prompts = {"prompts": {"query": "Ask: ", "document": "say: "}, "default_prompt_name": "document"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    model, texts = reference(folder), [*TEXTS, LONG]
    for options, arguments in [
        ([], {}),
        (["--prompt-name", "query"], {"prompt_name": "query"}),
        (["--prompt", "x "], {"prompt": "x "}),
    ]:
        found = embed(inlay, folder, "--truncate", *options, texts=texts)
        assert distance(found, model.encode(texts, **arguments)) < TOLERANCE
    model.max_seq_length = 128
    assert distance(embed(inlay, folder), model.encode(TEXTS)) < TOLERANCE
    assert distance(embed(inlay, folder, "--truncate", "-c", 128, texts=texts), model.encode(texts)) < TOLERANCE
    assert "text 2: it has 303 tokens, but the context holds 128" in inlay.refuses("embed", folder, "a", LONG)
    assert "it has query, document" in inlay.refuses("embed", folder, "a", "--prompt-name", "passage")
    change_json(folder / "1_Pooling" / "config.json", include_prompt=False)
    assert "include_prompt" in inlay.refuses("embed", folder, "a")


def test_dimensions(inlay, bert):
    start = embed(inlay, bert, "--raw")[:, :10]
    assert embed(inlay, bert, "--raw", "--dimensions", 10).tobytes() == start.tobytes()
    assert np.allclose(embed(inlay, bert, "--dimensions", 10), start / np.linalg.norm(start, axis=1, keepdims=True))
    assert "the model has 48" in inlay.refuses("embed", bert, "a", "--dimensions", 49)


def test_files_as_people_save_them(inlay, bert, tmp_path):
    def run(content):
        (tmp_path / "in.txt").write_bytes(content)
        return "embed", bert, "--file", tmp_path / "in.txt", "-o", tmp_path / "out.npy"

    expected = embed(inlay, bert, texts=["a b", "c"])
    for content in (b"a b\nc\n", b"a b\nc", b"\xef\xbb\xbfa b\r\nc\r\n", b"a b\rc\r", b"a b\nc\n\n \n"):
        inlay(*run(content))
        assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    assert "the first at line 2" in inlay.run(*run(b"a b\n\nc\n")).stderr
    for content, cause in [
        (b"", "no text"),
        (b"a\n\xe9\n", "line 2"),
        ("a".encode("utf-16"), "UTF-16"),
        (b"a\0", "NUL"),
    ]:
        assert cause in inlay.refuses(*run(content))
    assert np.array_equal(np.load(tmp_path / "out.npy")[[0, 2]], expected)


def test_the_wrong_kind_of_model(inlay, bert, tmp_path):
    assert "is an embedder" in inlay.refuses("run", bert, "Hello")
    assert "is an embedder" in inlay.refuses("rerank", bert, "a", "b")
    assert json.loads(inlay("inspect", bert, "--json")).items() >= {"task": "embed", "dimensions": 48}.items()
    assert "no pooling" in inlay.refuses("embed", save(tmp_path / "a", "qwen3", transformers.AutoModelForCausalLM), "a")
    assert "3 labels" in inlay.refuses("rerank", save(tmp_path / "b", "bert", CLASSIFIER, num_labels=3), "a", "b")


def test_what_is_not_supported_is_named(inlay, tmp_path):
    folder = save(tmp_path, "bert")
    for modules, cause in [
        ([pooling("weightedmean_tokens")], "weightedmean"),
        ([pooling("mean_tokens"), ("LSTM", None)], "module 2 (LSTM)"),
        ([pooling("mean_tokens"), ("Normalize", None), ("Dense", DENSE)], "only as the last"),
        ([("Dense", DENSE)], "no Pooling"),
    ]:
        assert cause in inlay.refuses("embed", add_modules(folder, *modules), "a")
    change_json(folder / "config.json", position_embedding_type="relative_key")
    assert "relative_key" in inlay.refuses("embed", folder, "a")


def test_tokens_progress_and_cancelling(inlay, driver, bert):
    first, summary, cause = driver("batch")(bert, *tokenizer()("a b").input_ids).splitlines()
    assert np.float32(first) == embed(inlay, bert, texts=["a b"])[0, 0]
    counts = {"texts": 300, "tokens": 1200, "truncated_texts": 0, "done_texts": 128, "done_tokens": 512}
    assert (json.loads(summary), cause) == ({"dimensions": 48, **counts}, "cancelled")
    assert "outside the vocabulary" in driver("batch").refuses(bert, 5000)
    assert "empty" in driver("batch").refuses(bert)


SENTENCES = [
    "How many people live in Berlin?",
    "Berlin has a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometres.",
    "Der Leuchtturmwärter zählte 214 Stufen; 灯台守は階段を数えた。",
    "ok",
    "The ferry leaves at dawn, unless the fog has not lifted from the harbour by then. " * 40,
]


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"])
def test_real_embedder(inlay, real_model, name):
    folder = real_model(f"sentence-transformers/{name}")
    found, expected = embed(inlay, folder, "--truncate", texts=SENTENCES), reference(folder).encode(SENTENCES)
    lengths = np.linalg.norm(found, axis=1), np.linalg.norm(expected, axis=1)
    assert ((found * expected).sum(axis=1) / lengths[0] / lengths[1]).min() > 0.9999
    assert np.allclose(*lengths, rtol=1e-4)


def test_real_reranker(inlay, real_model):
    folder = real_model("cross-encoder/ms-marco-MiniLM-L6-v2")
    found = rerank(inlay, folder, "--truncate", query=SENTENCES[0], texts=SENTENCES)
    assert np.abs(found - reference_scores(folder, SENTENCES[0], SENTENCES)).max() < 0.01
    assert inlay("rerank", folder, SENTENCES[0], *SENTENCES[1:4], "--top", 1).endswith(f"\t1\t{SENTENCES[1]}\n")
