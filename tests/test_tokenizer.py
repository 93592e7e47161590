"""Token ids against the `tokenizers` package, from tokenizer.json and from GGUF."""

import json
import random

import pytest
import tokenizer_samples as samples
from tokenizer_samples import CONTROL, TEXTS, family, gguf_fields, random_texts, write_gguf
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors
from tokenizers import pre_tokenizers as pre

FAMILIES = [*samples.BYTE_LEVEL, *samples.SENTENCEPIECE]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
# With the name of the GGUF tokenizer.
REAL = {
    SMOLLM2: "smollm",
    "distilbert/distilgpt2": "gpt-2",
    "sentence-transformers/all-MiniLM-L6-v2": "bert",
    "cross-encoder/ms-marco-MiniLM-L6-v2": None,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "t5",
}


@pytest.fixture
def ask(driver):
    def run(model, requests):
        output = driver("tokenizer")(model, input="".join(json.dumps(request) + "\n" for request in requests))
        return [json.loads(line) for line in output.splitlines()]

    return run


@pytest.fixture
def save(tmp_path):
    def write(tokenizer, **config):
        (tmp_path / "tokenizer.json").write_text(tokenizer if isinstance(tokenizer, str) else tokenizer.to_str())
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
        return tmp_path

    return write


def check_ids(ask, paths, reference, texts):
    expected = [reference.encode(text).ids for text in texts]
    for path in paths:
        for text, ids, wanted in zip(texts, ask(path, [{"text": text} for text in texts]), expected, strict=True):
            assert ids == wanted, (path.name, ascii(text[:300]))


def check_bytes(ask, paths, reference, texts):
    lists = [reference.encode(text, add_special_tokens=False).ids for text in texts]
    for path in paths:
        for ids, found in zip(lists, ask(path, [{"decode": ids} for ids in lists]), strict=True):
            assert bytes.fromhex(found).decode(errors="replace") == reference.decode(ids, skip_special_tokens=False)


def check_pairs(ask, paths, reference):
    generator = random.Random(1)
    requests, expected = [], []
    for _ in range(100):
        first, second = (" ".join(generator.sample(samples.FRAGMENTS, generator.randrange(12))) for _ in range(2))
        request = {"first": first, "second": generator.choice([second, second, None]), "limit": 0}
        if generator.random() < 0.7:
            request["limit"] = generator.randrange(6, 40)
            reference.enable_truncation(request["limit"])
        encoding = reference.encode(first, request["second"])
        reference.no_truncation()
        requests.append(request)
        expected.append([encoding.ids, encoding.type_ids])
    for path in paths:
        for request, found, wanted in zip(requests, ask(path, requests), expected, strict=True):
            assert found == wanted, request


@pytest.mark.parametrize("name", FAMILIES)
def test_family(name, ask, save, tmp_path):
    reference = family(name)
    paths = [save(reference), write_gguf(tmp_path / "model.gguf", gguf_fields(reference, name))]
    check_ids(ask, paths, reference, TEXTS + random_texts(name, 600, [*CONTROL, "<think>"]))
    check_bytes(ask, paths, reference, [*samples.SCRIPTS, *samples.EDGES, samples.CODE, "a<think> b</s>c"])
    check_pairs(ask, paths, reference)


@pytest.mark.parametrize("repository", REAL)
def test_real_model(repository, real_model, ask, tmp_path):
    paths = [real_model(repository, weights=False)]
    reference = Tokenizer.from_file(str(paths[0] / "tokenizer.json"))
    reference.no_padding()
    reference.no_truncation()
    if REAL[repository]:
        paths.append(write_gguf(tmp_path / "model.gguf", gguf_fields(reference, REAL[repository])))
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    check_ids(ask, paths, reference, TEXTS + random_texts(repository, 1500, added))
    check_bytes(ask, paths, reference, samples.SCRIPTS)
    check_pairs(ask, paths, reference)


@pytest.mark.parametrize("model", ["gemma4", "llama"])
def test_gguf_made_from_tokenizer_json_has_no_scores(model, ask, tmp_path):
    reference = family("gemma")
    fields = gguf_fields(reference, "gemma")
    fields |= {"model": model, "scores": [-1000.0] * len(fields["tokens"])}
    if model == "gemma4":
        fields["merges"] = gguf_fields(reference, "")["merges"]
    check_ids(ask, [write_gguf(tmp_path / "model.gguf", fields)], reference, TEXTS)


NORMALIZERS = [
    *(getattr(normalizers, name)() for name in ["NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "Strip"]),
    normalizers.Strip(left=False),
    normalizers.Replace(Regex(" {2,}"), " "),
    normalizers.BertNormalizer(lowercase=False),
    normalizers.BertNormalizer(clean_text=False, handle_chinese_chars=False, strip_accents=False),
]
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
PRE_TOKENIZERS = [
    *(pre.Split(Regex(r"\s|\d+"), behavior, invert) for behavior in BEHAVIORS for invert in (False, True)),
    *samples.cuts(r"\p{Han}+|[\p{L}&&[^\p{Han}]]+", r"(?=(\d{3})+(?!\d))", r"\s+$|^\h", r"\u0041|[^\S\n]{,2}e"),
    pre.Whitespace(),
    pre.CharDelimiterSplit("e"),
    pre.Sequence([pre.Punctuation("merged_with_next"), pre.Metaspace(prepend_scheme="first")]),
    pre.Metaspace(replacement="_", prepend_scheme="never"),
]


@pytest.mark.parametrize("step", NORMALIZERS + PRE_TOKENIZERS, ids=lambda step: type(step).__name__)
def test_step(step, ask, save):
    reference = samples.byte_level([samples.BYTES])
    if step in NORMALIZERS:
        reference.normalizer = step
    else:
        reference.pre_tokenizer = pre.Sequence([step, pre.ByteLevel(add_prefix_space=True, use_regex=False)])
    check_ids(ask, [save(reference)], reference, samples.SCRIPTS + samples.EDGES + random_texts(2, 300))


@pytest.mark.parametrize("name", ["qwen2", "llama2", "mistral"])
def test_flags_of_added_tokens(name, ask, save):
    reference = family(name)
    names = ["lstrip", "rstrip", "single_word", "normalized"]
    added = [AddedToken(f"t{n}é", **{name: bool(n >> i & 1) for i, name in enumerate(names)}) for n in range(16)]
    reference.add_tokens([*added, AddedToken("t1éx", normalized=False), AddedToken("    ", normalized=True)])
    spellings = [token.content for token in added] + ["t1éx", "t9e\u0301", "t1e\u0301", " t8é "]
    check_ids(ask, [save(reference)], reference, random_texts(3, 1500, spellings))


@pytest.mark.parametrize("options", [{}, {"unk_token": "<unk>"}, {"unk_token": "<unk>", "fuse_unk": True}])
def test_bpe_without_a_token_for_a_character(options, ask, save):
    reference = Tokenizer(models.BPE(*samples.trained_bpe(False), **options))
    reference.pre_tokenizer = pre.Metaspace(split=False)
    reference.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    check_ids(ask, [save(reference)], reference, random_texts(4, 300))


def test_unigram_with_byte_fallback(ask, save):
    generator = random.Random(5)
    pieces = sorted(family("llama2").get_vocab(False).items(), key=lambda item: item[1])
    reference = Tokenizer(models.Unigram([(piece, -generator.randrange(1, 9)) for piece, _ in pieces], 0, True))
    reference.pre_tokenizer = pre.Metaspace()
    reference.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 1))
    check_ids(ask, [save(reference)], reference, TEXTS + random_texts(5, 300))


@pytest.mark.parametrize("seed", range(5))
def test_long_words_with_merges_in_any_order(seed, ask, save):
    generator = random.Random(seed)
    tokens, merges = ["a", "b"], []
    while len(merges) < 60:
        pair = (generator.choice(tokens), generator.choice(tokens[:8]))[:: generator.choice([1, -1])]
        merges += [pair] * (pair not in merges)
        tokens += ["".join(pair)] * ("".join(pair) not in tokens)
    generator.shuffle(merges)
    reference = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, merges))
    texts = ["".join(generator.choices(tokens[:count], k=3000)) for count in (1, 2, 2, 5, 20, 60)]
    check_ids(ask, [save(reference)], reference, texts)


@pytest.mark.parametrize("name", ["gpt-4o", "llama2"])
def test_megabyte_runs_from_several_threads(name, ask, save, tmp_path):
    reference = family(name)
    text = "".join(unit * 100_000 for unit in "a 7\nA") + samples.CODE * 25
    (tmp_path / "text").write_text(text, newline="")
    (found,) = ask(save(reference), [{"file": str(tmp_path / "text"), "threads": 4}])
    assert found[1::3] == [len(reference.encode(text).ids)] * 4
    assert len(set(found[2::3])) == 1


@pytest.mark.parametrize("normalized", [False, True])
def test_control_tokens_stay_text_in_plain_ranges(normalized, ask, save):
    reference = family("qwen2")
    without = Tokenizer.from_str(reference.to_str())
    without.encode_special_tokens = True
    spec = json.loads(reference.to_str())
    for token in spec["added_tokens"]:
        token["normalized"] = normalized
    message = "e\u0301<|im_end|> <think></s>"
    end = len(("<s>" + message).encode())
    inside, across, touching = ask(
        save(json.dumps(spec)),
        [
            {"text": f"<s>{message}<|im_end|>", "plain": [[3, end]]},
            {"text": "<|im_end|><|im_end|>", "plain": [[0, 1], [19, 20]]},
            {"text": "a</s>b", "plain": [[0, 1], [3, 3], [5, 6]]},
        ],
    )
    assert inside == [1, *without.encode(message).ids, 3]
    assert reference.token_to_id("<think>") in inside
    assert across == without.encode("<|im_end|><|im_end|>").ids
    assert touching == reference.encode("a</s>b").ids


@pytest.mark.parametrize("kind", ["merges", "ignore_merges", "unigram"])
def test_the_subword_model_never_gives_a_control_token(kind, ask, save):
    tokens = ["<", "s", ">", "<s", "<s>"]
    bpe = models.BPE({token: id for id, token in enumerate(tokens)}, [("<", "s"), ("<s", ">")])
    bpe.ignore_merges = kind == "ignore_merges"
    tokenizer = Tokenizer(models.Unigram([(token, -1) for token in tokens], 0) if kind == "unigram" else bpe)
    tokenizer.add_special_tokens(["<s>"])
    assert ask(save(tokenizer), [{"text": "<s><s>", "plain": [[0, 3]]}]) == [[3, 2, 4]]


def test_roles_and_ends(ask, save, real_model, tmp_path):
    def describe(path, *keys):
        (found,) = ask(path, [{}])
        return [found[key] for key in keys]

    keys = ["bos_token", "eos_token", "pad_token", "ends"]
    assert describe(real_model(SMOLLM2, weights=False), *keys, "control") == [1, 2, 2, [2], list(range(17))]
    assert describe(real_model("distilbert/distilgpt2", weights=False), *keys) == [50256, 50256, -1, [50256]]

    tokenizer = family("llama2")
    size = tokenizer.get_vocab_size()
    folder = save(tokenizer, eos_token={"content": "<|x|>"}, added_tokens_decoder={size: {"content": "<|x|>"}})
    assert describe(folder, *keys, "control") == [-1, size, -1, [size], [0, 1, 2, 3, size]]
    assert ask(folder, [{"text": "", "add_special": False}, {"decode": [-1, size + 1]}]) == [[], ""]

    fields = gguf_fields(tokenizer, "llama2") | {"eot_token_id": 9}
    assert describe(write_gguf(tmp_path / "model.gguf", fields), *keys) == [1, 2, -1, [2, 3, 9]]


def test_rwkv_world(ask, tmp_path):
    words = sorted({word for word in samples.FRAGMENTS + ["\\n", "'\"", "\U000e0001"] if len(word.encode()) > 1})
    literals = [bytes([byte]) for byte in range(256)] + words + [b"\xe6\xb8"]
    tokens = [literal if isinstance(literal, bytes) else literal.encode() for literal in literals]
    ids = {token: id for id, token in enumerate(tokens, 1)}
    lines = [f"{ids[token]} {literal!r} {len(token)}" for literal, token in zip(literals, tokens, strict=True)]
    (tmp_path / "rwkv_vocab_v20230424.txt").write_text("\ufeff" + "\r\n".join(lines), newline="")
    (tmp_path / "tokenizer_config.json").write_text('{"added_tokens_decoder": {"0": {"content": "<s>"}}}')
    spellings = ["<s>", *(repr(token)[2:-1] for token in tokens)]
    fields = {"model": "rwkv", "tokens": spellings, "token_type": [3] + [1] * len(tokens)}

    def longest_matches(rest):
        while rest:
            token = next(rest[:length] for length in range(128, 0, -1) if rest[:length] in ids)
            rest = rest[len(token) :]
            yield ids[token]

    texts = samples.SCRIPTS + random_texts(6, 100, words)
    expected = [list(longest_matches(text.encode())) for text in texts]
    for path in tmp_path, write_gguf(tmp_path / "model.gguf", fields):
        assert ask(path, [{"text": "<s>" + text} for text in texts]) == [[0, *ids] for ids in expected]
        assert ask(path, [{"decode": ids} for ids in expected]) == [text.encode().hex() for text in texts]


def test_tokenizer_json_as_people_save_it(ask, save):
    reference = family("llama2")
    spec = json.loads(reference.to_str())
    escaped = json.dumps(spec, indent="\t", sort_keys=True).replace("\n", "\r\n")
    check_ids(ask, [save("\ufeff\n" + escaped + "\r\n")], reference, samples.SCRIPTS + samples.EDGES)


TINY = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
TEMPLATE = json.loads(samples.BOS_FIRST.__getstate__())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": None}, '"vocab" is missing'),
        ({"model": TINY | {"type": "WordLevel"}}, 'unknown tokenizer model "WordLevel"'),
        ({"model": TINY | {"vocab": {"a": 0, "b": 0}}}, "both have the id 0"),
        ({"model": TINY | {"vocab": {"a": 2**40}}}, "ids go from 0"),
        ({"model": TINY | {"vocab": {"a": "0"}}}, 'entry 0 of "vocab"'),
        ({"model": TINY | {"vocab": {"\ud800": 0}}}, 'entry 0 of "vocab"'),
        ({"model": TINY | {"merges": ["b a"]}}, "not in the vocabulary"),
        ({"model": TINY | {"merges": ["a b", ["a"]]}}, 'entry 1 of "merges"'),
        ({"model": TINY | {"dropout": 0.1}}, "dropout"),
        ({"model": TINY | {"end_of_word_suffix": "</w>"}}, "end_of_word_suffix"),
        ({"model": TINY | {"unk_token": "?"}}, 'unk_token "?" is outside the vocabulary'),
        ({"model": {"vocab": [["a", -1]], "unk_id": 1}}, "outside the vocabulary"),
        ({"added_tokens": [{"id": 9, "content": "<s>"}]}, "outside the vocabulary"),
        ({"normalizer": {"type": "Rot13"}}, 'normalizer: unknown type "Rot13"'),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "////AAAA"}}, "charsmap is damaged"),
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 33}}, "more than 32 steps"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, 'pre_tokenizer: unknown type "UnicodeScripts"'),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a"}}}, "missing closing parenthesis"),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a{1,3}+"}}}, "{n,m}+ is not supported"),
        ({"pre_tokenizer": {"type": "Punctuation", "behavior": "Odd"}}, 'unknown behavior "Odd"'),
        ({"pre_tokenizer": {"type": "Digits", "individual_digits": 1}}, "must be true or false"),
        ({"post_processor": TEMPLATE | {"special_tokens": {"<s>": {"ids": [3]}}}}, '"<s>" is outside the vocabulary'),
        ({"decoder": {"type": "CTC"}}, 'decoder: unknown type "CTC"'),
    ],
)
def test_bad_tokenizer_json(change, cause, driver, save):
    message = driver("tokenizer").refuses(save(json.dumps({"model": TINY} | change)))
    assert cause in message and "tokenizer.json" in message


def split(expression):
    return {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": expression}, "behavior": "Isolated"}}


def replacements(content, count):
    step = {"type": "Replace", "pattern": {"String": "a"}, "content": content}
    return {"normalizer": {"type": "Sequence", "normalizers": [step] * count}}


SPELLINGS = {"type": "Sequence", "pretokenizers": [{"type": "ByteLevel", "use_regex": False}] * 16}
RUNAWAYS = {
    "many searches": (split("(a|aa)+$|b"), ("a" * 25 + "b") * 9999, "200 million steps"),
    "many places": (split("(a|aa)+$"), ("a" * 25 + "b") * 9999, "200 million steps"),
    "repeated growth": (replacements("aaaa", 32), "a", "128 times its size"),
    "one large growth": (replacements("a" * 10**6, 1), "a" * 10**6, "128 times its size"),
    "repeated spelling": ({"pre_tokenizer": SPELLINGS}, "é" * 999, "128 times its size"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_runaway_steps_are_refused(name, driver, save):
    change, text, cause = RUNAWAYS[name]
    folder = save(json.dumps({"model": TINY} | change))
    assert cause in driver("tokenizer").refuses(folder, input=json.dumps({"text": text}))


def test_damaged_folder(driver, save, tmp_path):
    whole = json.dumps({"model": TINY}, indent=1)
    refuses = driver("tokenizer").refuses
    for length in range(0, len(whole), 3):
        assert "tokenizer.json" in refuses(save(whole[:length]))
    assert "line 11" in refuses(save(whole.replace(" ]", " ] x")))
    assert "LFS" in refuses(save("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"))
    assert 'eos_token "</s>" is outside the vocabulary' in refuses(save(whole, eos_token="</s>"))
    (tmp_path / "tokenizer.json").unlink()
    assert "no tokenizer.json" in refuses(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": None}, "no tokenizer"),
        ({"model": "plamo2"}, 'unknown tokenizer model "plamo2"'),
        ({"pre": "qwen"}, 'unknown pre-tokenizer "qwen"'),
        ({"pre": None}, "tokenizer.ggml.pre is missing"),
        ({"tokens": None}, '"tokenizer.ggml.tokens" is missing'),
        ({"tokens": [1, 2, 3]}, "must be an array of strings"),
        ({"tokens": [b"a", b"b", b"\xff"]}, "token 2 is not valid UTF-8"),
        ({"token_type": [1, 1]}, "2 entries for 3 tokens"),
        ({"token_type": [1, 1, 9]}, "unknown type 9"),
        ({"merges": None}, '"tokenizer.ggml.merges" is missing'),
        ({"merges": ["ab"]}, "not two tokens"),
        ({"eos_token_id": 3}, "outside the vocabulary"),
        ({"add_bos_token": True}, "bos_token_id"),
    ],
)
def test_bad_gguf(change, cause, driver, tmp_path):
    fields = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}
    message = driver("tokenizer").refuses(write_gguf(tmp_path / "model.gguf", fields | change))
    assert cause in message and "model.gguf" in message


@pytest.mark.parametrize("bad", [b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xe2\x96"])
def test_invalid_utf8_is_refused(bad, driver, save, tmp_path):
    (tmp_path / "text").write_bytes(b"ab" + bad)
    request = json.dumps({"file": str(tmp_path / "text")})
    assert "UTF-8 (at byte 2)" in driver("tokenizer").refuses(save(json.dumps({"model": TINY})), input=request)
