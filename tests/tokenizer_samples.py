"""Texts to tokenize, tokenizers trained in each family's configuration, and their conversion to GGUF."""

import base64
import functools
import inspect
import json
import random
import textwrap
import unicodedata

import gguf
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

SCRIPTS = [
    "The ferry didn't leave at 7:45, so we'll wait. \"It's fine,\" I'd said; THEY'RE late, I'M not… Cost: $1,234.56!",
    "Über den Fluß fährt eine größere Fähre. L'été dernier, où étais-tu ? ¿Mañana? İstanbul'da ışık yandı.",
    "Паром ушёл в семь утра, и мы ждали следующего. Їжак з'їв яблуко.",
    "Το πλοίο έφυγε νωρίς. ΟΔΟΣ ΑΘΗΝΑΣ 12",
    "غادرت العبّارة في الساعة ٧:٤٥ صباحًا، فانتظرنا.",
    "הַמַּעְבֹּרֶת יצאה בשבע בבוקר.",
    "नौका सुबह ७ बजे चली गई, इसलिए हमने इंतज़ार किया।",
    "ফেরি সকাল ৭টায় ছেড়ে গেছে। படகு காலையில் புறப்பட்டது.",
    "เรือข้ามฟากออกตอนเจ็ดโมงเช้า น้ำขึ้นแล้ว",
    "渡轮早上七点就开走了，我们只好等下一班。𠮷野家",
    "フェリーは朝７時に出てしまったので、ﾊﾟﾝを食べて待ちました。",
    "여객선이 아침 일곱 시에 떠났다. \u1112\u1161\u11ab\u1100\u1173\u11af",
    "ბორანი დილით წავიდა. Լաստանավը մեկնեց։ ጀልባው ጠዋት ሄደ።",
    "Chuyến phà đã rời bến. Chuye\u0302\u0301n pha\u0300 q\u0307\u0323 ½ x² Ⅻ ﬁn Å ǅ",
    "👩‍👩‍👧‍👦 family, 👍🏽 ok, 🇧🇷🇯🇵 flags, ❤️ and 1️⃣ 🙂🙂🙂",
]
CODE = inspect.getsource(textwrap) + '\nif (a->b[0] != 0x1F) {\r\n\treturn "//path/to";\r\n}\n'
RUNS = [unit * count for unit in " \t\n7a!é字" for count in (1, 2, 3, 4, 7, 31, 130, 1500)]
EDGES = ["", " a", "a ", "  a  b  ", "a\n\n b", " \n \n", "\r\n\r\n", "a\0b", "\x04a\x06", "▁a▁ b", "\ufeffa", "a\xa0b"]
TEXTS = [*SCRIPTS, CODE, *RUNS, *EDGES, "".join(CODE.split()), "".join(filter(str.isalpha, CODE)).lower()]

FRAGMENTS = [
    *" ".join(SCRIPTS).split(),
    *["'s", "'S", "'t", "'re", "'LL", "'ſ", "1", "12", "12345", "A", "Bc", "DEF", "##", "<0x41>", "|>"],
    *"'٣²g_/.,!#<▁\u0301\u0323\u200d\ufffd",
    *[" "] * 40,
    *["  ", "\n", "\n\n", "\r\n", "\r", "\t", "\x0b", "\x1c", "\x85", "\xa0", "\u180e", "\u2028", "\u3000", "\0"] * 2,
]


@functools.cache
def settled_characters():
    """Those whose category has stood since Unicode 3.2. For newer ones the libraries' tables differ in age."""
    old = unicodedata.ucd_3_2_0
    characters = map(chr, range(0x20400))
    return [c for c in characters if old.category(c) == unicodedata.category(c) and old.category(c) not in ("Cn", "Cs")]


def random_texts(seed, count, extra=()):
    generator = random.Random(seed)
    characters = settled_characters()
    pools = [FRAGMENTS, FRAGMENTS, FRAGMENTS, characters[:128], characters[:6000], characters, list(extra) or [" "]]
    lengths = (generator.randrange(1, 30) for _ in range(count))
    return ["".join(generator.choice(generator.choice(pools)) for _ in range(length)) for length in lengths]


CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + SPACES
CASED = [
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
]
TEKKEN = "|".join(CASED) + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACES
O200K = "".join(word + CONTRACTIONS + "?|" for word in CASED) + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACES
DEEPSEEK3 = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*"""
    + SPACES,
]
DEEPSEEK_CODER = ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[一-龥ࠀ-一가-\ud7ff]+"]


def cuts(*expressions):
    return [pre.Split(Regex(expression), "isolated") for expression in expressions]


WORDS, BYTES = pre.ByteLevel(add_prefix_space=False), pre.ByteLevel(add_prefix_space=False, use_regex=False)
DIGITS = pre.Digits(individual_digits=True)
# By the name that GGUF gives them.
BYTE_LEVEL = {
    "gpt-2": {"steps": [WORDS]},
    "olmo": {"steps": [WORDS], "nfc": True},
    "refact": {"steps": [DIGITS, WORDS]},
    "falcon": {"steps": [pre.Punctuation("contiguous"), WORDS, pre.Digits(), *cuts("[0-9][0-9][0-9]")]},
    "llama-bpe": {"steps": [*cuts(LLAMA3), BYTES], "ignore_merges": True, "bos": True},
    "dbrx": {"steps": [pre.Split(Regex(LLAMA3), "removed", invert=True), BYTES]},
    "qwen2": {"steps": [*cuts(QWEN2), BYTES], "nfc": True},
    "qwen35": {"steps": [*cuts(QWEN35), BYTES], "nfc": True},
    "tekken": {"steps": [*cuts(TEKKEN), BYTES], "ignore_merges": True, "bos": True},
    "gpt-4o": {"steps": [*cuts(O200K), BYTES]},
    "deepseek-v3": {"steps": [*cuts(*DEEPSEEK3), BYTES]},
    "deepseek-coder": {"steps": [*cuts(*DEEPSEEK_CODER), DIGITS, BYTES]},
}
SENTENCEPIECE = ["llama2", "mistral", "gemma"]
CONTROL = ["<unk>", "<s>", "</s>", "<|im_end|>"]
BOS_FIRST = processors.TemplateProcessing(single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=[("<s>", 1)])


@functools.cache
def trained_bpe(is_byte_level):
    """Its merges cross the borders of words, so that a cut in the wrong place changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = BYTES if is_byte_level else pre.Metaspace(split=False)
    alphabet = pre.ByteLevel.alphabet() if is_byte_level else []
    trainer = trainers.BpeTrainer(
        vocab_size=6000, special_tokens=CONTROL, initial_alphabet=alphabet, limit_alphabet=400, max_token_length=24
    )
    runs = [run for run in RUNS if len(run) < 40]
    tokenizer.train_from_iterator([*SCRIPTS, *CODE.splitlines(True), *runs * 5, *random_texts(0, 2000)], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def byte_level(steps, nfc=False, ignore_merges=False, bos=False):
    vocabulary, merges = trained_bpe(True)
    # No merge leads to this token: only ignore_merges can give it.
    tokenizer = Tokenizer(models.BPE({**vocabulary, "Ġdedent": vocabulary.get("Ġdedent", len(vocabulary))}, merges))
    tokenizer.model.ignore_merges = ignore_merges
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    if nfc:
        tokenizer.normalizer = normalizers.NFC()
    if bos:
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), BOS_FIRST])
    return tokenizer


def sentencepiece(name):
    """As transformers converts one: every way to spell a piece from two others is a merge, in the order of the ids."""
    pieces = sorted(trained_bpe(False)[0], key=trained_bpe(False)[0].get)
    pieces = [piece for piece in pieces if "<0x" not in piece] + [f"<0x{byte:02X}>" for byte in range(256)]
    vocabulary = {piece: id for id, piece in enumerate(pieces)}
    halves = ((piece[:cut], piece[cut:]) for piece in pieces[len(CONTROL) :] for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in halves if left in vocabulary and right in vocabulary]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if name == "llama2":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    elif name == "mistral":
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(steps if name == "gemma" else [*steps, decoders.Strip(" ", 1, 0)])
    tokenizer.post_processor = BOS_FIRST
    return tokenizer


def family(name):
    tokenizer = byte_level(**BYTE_LEVEL[name]) if name in BYTE_LEVEL else sentencepiece(name)
    tokenizer.add_special_tokens(CONTROL)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    return tokenizer


def write_gguf(path, fields):
    """`fields` are named without their "tokenizer.ggml."; None leaves one out."""
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in fields.items():
        if isinstance(value, bytes):
            writer.add_array(f"tokenizer.ggml.{key}", value)
        elif value is not None:
            writer.add_key_value(f"tokenizer.ggml.{key}", value, gguf.GGUFValueType.get_type(value))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def gguf_fields(tokenizer, name):
    """What llama.cpp's converter keeps of a tokenizer."""
    spec = json.loads(tokenizer.to_str())
    tokens = [tokenizer.id_to_token(id) for id in range(tokenizer.get_vocab_size())]
    types = [6 if len(token) == 6 and token.startswith("<0x") and name in SENTENCEPIECE else 1 for token in tokens]
    for added in spec["added_tokens"]:
        types[added["id"]] = 2 if added["content"] == "<unk>" else 3 if added["special"] else 4
    fields = {"tokens": tokens, "token_type": types}
    if name == "bert":
        marked = [token[2:] if token.startswith("##") else "▁" + token for token in tokens]
        return fields | {
            "model": name,
            "tokens": [tokens[i] if types[i] == 3 else marked[i] for i in range(len(types))],
        }
    fields |= {"bos_token_id": tokenizer.token_to_id("<s>"), "eos_token_id": tokenizer.token_to_id("</s>")}
    if name == "t5":
        return fields | {
            "model": name,
            "scores": [score for _, score in spec["model"]["vocab"]],
            "precompiled_charsmap": base64.b64decode(spec["normalizer"]["precompiled_charsmap"]),
            "seperator_token_id": fields["eos_token_id"],
            **dict.fromkeys(["add_space_prefix", "remove_extra_whitespaces", "add_bos_token"], True),
        }
    if name not in SENTENCEPIECE:
        return fields | {"model": "gpt2", "pre": name, "merges": [" ".join(pair) for pair in spec["model"]["merges"]]}
    return fields | {
        "model": "llama",
        "scores": [-float(id) for id in range(len(tokens))],
        "add_space_prefix": name != "gemma",
        "metaspace.prepend_scheme": "first" if name == "mistral" else None,
    }
