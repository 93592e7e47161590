"""Constrained decoding, against the `jsonschema` package, Python's `re` and exact arithmetic."""

import itertools
import json
import random
import re
from decimal import Decimal
from fractions import Fraction

import pytest
from jsonschema import Draft202012Validator as Validator
from schema_samples import EXPRESSION, SCHEMAS, random_schema, random_value, record, string
from tokenizer_samples import family

START, END = 1, 2  # SmolLM2's <|im_start|> and <|im_end|>.


@pytest.fixture(scope="module")
def real(real_model):
    return real_model("HuggingFaceTB/SmolLM2-135M-Instruct", weights=False)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A SentencePiece vocabulary, in which most characters have both a token and a byte's token."""
    folder = tmp_path_factory.mktemp("vocabulary")
    (folder / "tokenizer.json").write_text(family("llama2").to_str())
    return folder


@pytest.fixture
def ask(driver, small):
    def run(jobs, model=small):
        output = driver("grammar")(model, input="".join(json.dumps(job) + "\n" for job in jobs))
        return [json.loads(line) for line in output.split("\n")[:-1]]

    return run


@pytest.fixture
def check(ask, real):
    """check(job, whole=[...], start=[...], refused=[...]) asserts the verdict on each text."""

    def run(job, **texts):
        [answer] = ask([{**job, "texts": [text for group in texts.values() for text in group]}], real)
        assert "error" not in answer, answer["error"]
        expected = [(text, verdict) for verdict, group in texts.items() for text in group]
        assert [(text, found) for (text, _), found in zip(expected, answer["verdicts"], strict=True)] == expected

    return run


def replies(answer):
    assert "error" not in answer, answer["error"]
    return [bytes.fromhex(reply).decode() for reply in answer["replies"] if reply is not None]


def exact(text):
    """Doubles would make "multipleOf" a matter of rounding."""

    def number(spelling):
        value = Fraction(spelling)
        return int(value) if value.denominator == 1 else value

    return json.loads(text, parse_float=number)


@pytest.mark.parametrize("name", SCHEMAS)
def test_random_replies_are_valid(ask, real, small, name):
    validator = Validator(SCHEMAS[name], format_checker=Validator.FORMAT_CHECKER)
    assert {"date-time", "duration", "uri", "hostname"} <= validator.format_checker.checkers.keys()
    for model in (real, small):
        texts = replies(*ask([{"schema": SCHEMAS[name], "walks": 40}], model))
        assert len(texts) >= 20
        for text in texts:
            validator.validate(json.loads(text))
            json.dumps(json.loads(text), ensure_ascii=False).encode()  # No lone surrogates.


def test_masks_equal_single_checks(ask, real, small):
    xml = {"schema": SCHEMAS["words"], "before_key": "<p=", "after_key": ">\n", "after_value": "\n</p>\n"}
    jobs = [{"schema": schema} for schema in SCHEMAS.values()]
    jobs += [{"grammar": xml}, {"grammar": [{"until": "end"}, END]}, {"grammar": [{"until": ""}, START, "a"]}]
    for model, walks in ((real, 1), (small, 6)):
        for answer in ask([{**job, "walks": walks, "compare": True} for job in jobs], model):
            replies(answer)


def test_random_schemas(ask):
    generator = random.Random(1)
    schemas = [random_schema(generator) for _ in range(1500)]
    values = [json.dumps(random_value(generator)) for _ in range(60)]
    enforced = valid = accepted = 0
    answers = ask([{"schema": schema, "walks": 6, "texts": values} for schema in schemas])
    for schema, answer in zip(schemas, answers, strict=True):
        is_valid = Validator(exact(json.dumps(schema))).is_valid
        if "satisfies" in answer.get("error", ""):
            assert not any(is_valid(exact(text)) for text in values), schema
        elif "error" in answer:
            assert "supported" in answer["error"] or "too complex" in answer["error"], schema
        else:
            taken = [text for text, verdict in zip(values, answer["verdicts"], strict=True) if verdict == "whole"]
            for text in replies(answer) + taken:
                assert is_valid(exact(text)), (schema, text)
            enforced += 1
            accepted += len(taken)
            valid += sum(is_valid(exact(text)) for text in values)
    assert enforced > 1100
    assert accepted > 0.9 * valid


def test_numbers_are_exactly_those_in_range(ask):
    generator = random.Random(2)
    marks = [Decimal(generator.randint(-1200, 1200)).scaleb(-generator.randrange(4)) for _ in range(40)] + [0, 1, -1]
    texts = {f"{mark + Decimal(offset):f}" for mark in marks for offset in ("0", "1", "-1", "0.001", "-0.001", "0.0")}
    texts = sorted(text for text in texts if not re.fullmatch(r"-0(\.0*)?", text))
    schemas = []
    for _ in range(300):
        low, high = sorted(map(float, generator.sample(marks, 2)))
        bounds = {generator.choice(["minimum", "exclusiveMinimum", "x"]): low}
        bounds[generator.choice(["maximum", "exclusiveMaximum", "y"])] = high
        bounds[generator.choice(["multipleOf", "z", "z"])] = generator.choice([0.01, 0.125, 2.5, 7, 60])
        schemas.append({"type": generator.choice(["integer", "number"]), **bounds})
    answers = ask([{"schema": schema, "texts": texts, "walks": 10} for schema in schemas])
    for schema, answer in zip(schemas, answers, strict=True):
        is_valid = Validator(exact(json.dumps(schema))).is_valid
        if "error" in answer:
            assert "satisfies" in answer["error"] and not any(is_valid(exact(text)) for text in texts), schema
            continue
        has_step = schema["type"] == "integer" or "multipleOf" in schema
        for text, verdict in zip(texts, answer["verdicts"], strict=True):
            if verdict == "whole" or not (has_step and re.search(r"\.\d*0$", text)):
                assert (verdict == "whole") == is_valid(exact(text)), (schema, text)
        assert all(is_valid(exact(text)) for text in replies(answer)), schema


def test_numbers_stay_in_range_as_doubles(check):
    schema = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}
    check({"schema": schema}, whole=["0.999999999999999", "0.5e-7"], start=["0.0"], refused=["0." + "9" * 17, "0.5e1"])
    check({"schema": {"type": "number"}}, whole=["-1.5E+30", "6e23"], refused=["01", "1e400", "9" * 30, "+1", ".5"])
    check({"schema": {"type": "integer", "minimum": 1, "exclusiveMinimum": True}}, whole=["2"], start=["1"])


PATTERNS = [
    *[r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", "(?!^)a", "(?=^a|b).1", "^a(?!^)"],
    *["a", "^a*$", "^(a|b1)+$", "a{2}", "^.{2,3}$", "^[^a]?b", r"^\d\w?$", r"\s$", r"^[\D]+$", "(^a|b$)", "^$", "$^"],
    *["^(a*)*b$", "^(?:a|)b??$", "^[a-b1-]+$", r"^\x61\u00e9", r"\.", "^(?P<n>a)b{0}1{1,}$", "a{", r"^[^\W\d]+$"],
    *["^(?!a)", "^(?=.*1)(?=.*a).{3}$", "^((?!ab).)*$", "a(?=b$)", "^(?!.*(?=b)b1)[ab1]+$", "^(a(?!1)|b)+1?$"],
]


def test_patterns_match_as_in_re(ask):
    words = ["".join(word) for length in range(5) for word in itertools.product("ab1 é.", repeat=length)]
    texts = [json.dumps(word, ensure_ascii=False) for word in words]
    for pattern, answer in zip(
        PATTERNS, ask([{"schema": string(pattern=p), "texts": texts} for p in PATTERNS]), strict=True
    ):
        found = {word for word, verdict in zip(words, answer["verdicts"], strict=True) if verdict == "whole"}
        assert found == {word for word in words if re.search(pattern, word, re.ASCII)}, pattern


def test_escapes_and_lengths_count_characters(check):
    check(
        {"schema": string(minLength=2, maxLength=2)},
        whole=['"é😀"', r'"\u00e9\ud83d\uDE00"', r'"\n\/"'],
        start=[r'"\ud83d'],
        refused=['"a"', '"abc', '"\n', r'"\ud83da', r'"\ud83d\u0', r'"\udc', r'"\x', '"ab\\'],
    )
    check({"schema": string(pattern=r"^\p{Lu}\P{L}$")}, whole=['"Ж1"', r'"\u0416 "'], refused=['"ж', '"ЖЖ'])


def test_white_space_is_bounded(check):
    value = {"a": [1, {"b": []}, {}], "c": None}
    whole = [json.dumps(value, indent=indent) for indent in (None, 2, 4, "\t")] + ['{"a":1,"b":2}', " {}"]
    check({}, whole=whole, refused=["[", "1", "{  ", "{\n\n\n", "{\n" + " " * 65, "{} ", '{"a":1,}', '{"a":  '])


def test_order_of_keys(check):
    schema = {"type": "object", "properties": dict.fromkeys("abxy", {"const": 1}), "required": ["b", "a"]}
    common = ['{"a":1,"a', '{"x":1,"x', '{"a":1}', '{"a":1,"b":1,"z', '{"a":1,"b":1,"x":1,"y":1,']
    check({"schema": schema}, whole=['{"a":1,"b":1}', '{"y":1,"a":1,"x":1,"b":1}'], refused=['{"b', *common])
    check({"grammar": {"schema": schema, "is_object": True}}, whole=['{"b":1,"y":1,"a":1}'], refused=common)
    many = record(["k99"], **{f"k{i}": {"const": 1} for i in range(100)})
    check({"schema": many}, whole=['{"k70":1,"k3":1,"k99":1}'], refused=['{"k70":1,"k70', '{"k70":1}'])


def test_what_clients_send(check):
    check({"schema": string(format="time", pattern=r"^\d\d:\d\d$")}, whole=['"08:30"'], refused=['"08:30:'])
    check({"schema": string(format="date", pattern="^20")}, whole=['"2024-02-29"'], refused=['"19', '"2023-02-29'])
    nulls = {"type": "object", "required": None, "properties": {"a": {"enum": None, "items": None, "const": None}}}
    check({"schema": nulls}, whole=["{}", '{"a":null}'], refused=['{"a":1'])


def test_large_enum(check):
    values = [1, *(f"é{i}" for i in range(100)), None, "", ["é1"]]
    whole = [json.dumps(value, ensure_ascii=False) for value in values]
    check({"schema": {"enum": values}}, whole=whole, start=['"é'], refused=['"é100', '"1', "é", '"null'])


def test_long_and_ambiguous_replies(check):
    check({"schema": EXPRESSION}, whole=['{"left":' * 300 + "1" + ',"sign":"*"},"sign":"+"}' * 150])
    schema = {"type": "array", "items": record(text=string(maxLength=50_000))}
    check({"schema": schema}, whole=[json.dumps([{"text": "é" * 50_000}] * 2)], refused=['[{"text":"' + "a" * 50_001])


def test_composition(check):
    call = [START, {"choice": ["f", "g"]}, {"schema": record(n={"type": "integer"})}, {"marker": "<|im_end|>"}]
    once = [START, 'f{"n":1}', END]
    check(
        {"grammar": [{"until": "</think>"}, {"repeat": call, "least": 1, "most": 2}]},
        whole=[["a</thin</think>", once], ["</think>", once, once]],
        start=["é<|im_start|>", "</think>"],
        refused=[[START], [END], "</think>a", "</think><", ["</think>", once, once, START]],
    )
    check({"grammar": {"until": "aba"}}, whole=["aba", "abbaba"], refused=["abab"])


ARGUMENTS = record(["s"], s=string(maxLength=20), n={"type": "integer"}, o=record(k={"enum": ["x", "y"]}))


def test_xml_parameters(check):
    style = {"before_key": "<parameter=", "after_key": ">\n", "after_value": "\n</parameter>\n"}
    s, n, o = (f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in [("s", '"\\\n</p'), ("n", 7), ("o", '{"k": "x"}')])
    refused = [s + s, "<parameter=n>\nx", "<parameter=s>\n" + "a" * 21, s + "a"]
    check({"grammar": {"schema": ARGUMENTS, **style}}, whole=[s, o + s + n], start=["", n], refused=refused)


def test_strings_between_markers(check):
    check(
        {"grammar": {"schema": ARGUMENTS, "quote": "<|im_start|>"}},
        whole=[["{n:1,o:{k:", START, "y", START, "},s:", START, '"\n', START, "}"]],
        refused=['{"', '{s:"', "{ ", ["{s:", START, "<|im_start|>"]],
    )


def nested(depth):
    links = {f"d{i}": record(next={"$ref": f"#/$defs/d{i + 1}"}) for i in range(depth)}
    return {"$ref": "#/$defs/d0", "$defs": {**links, f"d{depth}": {}}}


REFUSALS = [
    (record(tags={"type": "array", "contains": {}}), 'tags: "contains" is not supported'),
    ({"unevaluatedProperties": False}, '"unevaluatedProperties" is not supported'),
    ({"max_length": 3}, '"maxLength" is'),
    ({"type": "text"}, '"type" must be'),
    ({"minLength": -1}, '"minLength" must be'),
    ({"required": True}, '"required" must be'),
    ({"multipleOf": 0}, '"multipleOf" must be'),
    ({"multipleOf": 86400}, '"multipleOf" is supported up to'),
    ({"minimum": 10**30}, '"minimum" has more than 19 digits'),
    ({"properties": {"a": 1}}, "a: a schema must be"),
    ({"not": {"multipleOf": 2}}, '"multipleOf" is not supported inside "not"'),
    (string(format="regex"), '"format" regex is not supported'),
    *[(string(pattern=pattern), '"pattern"') for pattern in ["(", "[a", "a)", "*", r"(a)\1", r"\b", "(?<=a)", "(?i)a"]],
    *[(string(pattern=pattern), '"pattern"') for pattern in ["\\", "[b-a]", "a{2,1}", r"\u{110000}", r"\p{Han}"]],
    (string(pattern="a" * 8193), "8192 bytes"),
    (string(pattern="(" * 65 + ")" * 65), "64 deep"),
    (string(pattern="((a{999}){999}){999}"), "repetitions"),
    (string(pattern="^[ab]*a[ab]{40}$"), "too complex"),
    (string(minLength=10**9), "too complex"),
    ({"$ref": "#/$defs/missing"}, "points to nothing"),
    ({"$ref": "other.json"}, "must point into the schema"),
    *[(schema, "circle") for schema in [{"$ref": "#"}, {"anyOf": [{"$ref": "#"}]}, {"not": {"$ref": "#"}}]],
    (nested(600), "nested more than"),
    ({"enum": list(range(200_001))}, "200000 values"),
    ({"allOf": [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(40)]}, "too complex"),
    ({"oneOf": [{"required": [f"a{i}"]} for i in range(3000)]}, "too complex"),
    *[
        (schema, "no value satisfies")
        for schema in [
            False,
            {"enum": []},
            record(next={"$ref": "#"}),
            string(pattern="^(aa)+$", minLength=3, maxLength=3),
            {"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2},
            {"oneOf": [string(), string()]},
            {"oneOf": [{"const": "a"}, {"const": "a", "title": "Again"}]},
            {"oneOf": [{"const": 1}, {"const": 1.0}]},
        ]
    ],
]


def doubling(keyword, last):
    links = {str(i): {keyword: [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(40)}
    return {"$ref": "#/$defs/0", "$defs": {**links, "40": last}}


LONG = "a" * 10**6
LENGTHS = {"anyOf": [{"maxLength": i} for i in range(20_000)]}
# Most of these make the compiler read one long text again and again.
RUNAWAYS = {
    "references": doubling("allOf", {}),
    "long name": doubling("allOf", {"required": [LONG]}),
    "long constant": {"const": LONG} | LENGTHS,
    "long key": {"const": {LONG: 1}, "enum": [{LONG: 2}]} | LENGTHS,
    "many exclusions": string(**{"not": {"enum": ["a" * 30] * 50_000}}) | LENGTHS,
    "empty repetitions": string(pattern="(){2000000000}"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_runaway_schemas_are_refused(ask, name):
    assert "more than 40 million steps" in ask([{"schema": RUNAWAYS[name]}])[0]["error"]


def test_refusals_name_their_cause(ask):
    for (_, cause), answer in zip(REFUSALS, ask([{"schema": schema} for schema, _ in REFUSALS]), strict=True):
        assert cause in answer.get("error", ""), (cause, answer)
    assert "empty text" in ask([{"grammar": {"repeat": {"until": ""}}}])[0]["error"]


def test_large_schemas_are_within_the_limits(ask):
    kinds = [
        record(kind={"const": f"k{i}"}, **{f"p{j}": string(maxLength=i + j) for j in range(10)}) for i in range(100)
    ]
    cases = [{"if": record(kind={"const": i}), "then": {"required": ["kind"]}} for i in range(30)]
    cases = [{**case, "if": {"properties": case["if"]["properties"], "required": ["kind"]}} for case in cases]
    schemas = [
        nested(100),
        {"oneOf": kinds},
        {"oneOf": [{"const": f"name {i}" if i % 2 else i, "title": f"Name {i}"} for i in range(2000)]},
        {"type": "object", "allOf": cases},
        {"enum": [f"name {i}" for i in range(20_000)]},
        record([], **{f"key{i}": string(minLength=1, maxLength=i + 1) for i in range(5000)}),
        string(pattern=r"^[\p{L} ]{1,200}$"),
        string(pattern="^.{1,5000}$", minLength=10),
    ]
    for answer in ask([{"schema": schema, "walks": 1} for schema in schemas]):
        replies(answer)
