"""Schemas as libraries and agents write them, and random ones that combine every keyword."""

import datetime
import decimal
import enum
import ipaddress
import pathlib
import uuid
from typing import Annotated, Any, Literal

from pydantic import AnyUrl, BaseModel, ConfigDict, Field


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    model_config = ConfigDict(extra="forbid")
    kind: Literal["dog"]
    weight: float = Field(gt=0, lt=120.5)


class Tree(BaseModel):
    label: str = Field(min_length=1, max_length=8)
    children: list["Tree"] = Field(default=[], max_length=2)


class Everything(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    colours: set[Colour]
    pair: tuple[int, str]
    counts: dict[Colour, int]
    tree: Tree | None = None
    code: str = Field(pattern=r"^[A-Z]{2}-\d{3,5}$")
    even: int = Field(multiple_of=2, gt=-7)
    anything: Any = None


class Formats(BaseModel):
    day: datetime.date
    moment: datetime.datetime
    time: datetime.time
    span: datetime.timedelta
    id: uuid.UUID
    link: AnyUrl
    old: ipaddress.IPv4Address
    new: ipaddress.IPv6Address
    price: decimal.Decimal = Field(max_digits=5, decimal_places=2)
    file: pathlib.Path


def record(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def string(**keywords):
    return {"type": "string", **keywords}


def operation(sign):
    return record(left={"$ref": "#"}, sign={"const": sign})


SAFE_INTEGER = {"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1}
# Alternatives that cannot be told apart until after a recursive member.
EXPRESSION = {"anyOf": [{"type": "integer"}, operation("+"), operation("-"), operation("*")]}
SCHEMAS = {
    "pydantic": Everything.model_json_schema(),
    "pydantic formats": Formats.model_json_schema(),
    "zod": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **record(
            email=string(format="email", pattern=r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([a-z\d][a-z\d-]*\.)+[a-z]{2,}$"),
            prefixed=string(format="starts_with", pattern="^id_.*"),
            count=SAFE_INTEGER,
            scores={"type": "object", "propertyNames": string(), "additionalProperties": {"type": "number"}},
            maybe={"anyOf": [{"not": {}}, {"type": ["string", "null"]}]},
            both={"allOf": [string(minLength=2), string(maxLength=3)]},
        ),
    },
    "search tool": record(
        ["pattern"],
        pattern=string(description="What to look for"),
        mode=string(enum=["content", "files", "count"], default="files"),
        **{"-i": {"type": "boolean"}, "-C": {"type": "number"}},
        limit={"type": "integer", "format": "uint32", "exclusiveMinimum": 0},
        edits={"type": "array", "minItems": 1, "items": record(old=string(minLength=1), new=string())},
    ),
    "expression": EXPRESSION,
    "anything": {},
    "formats": record(**{name: string(format=name) for name in ["email", "hostname", "uri-reference", "json-pointer"]}),
    "lengths": {"type": "array", "minItems": 2, "maxItems": 4, "items": string(minLength=20, maxLength=30)},
    "length and pattern": string(pattern="^(ab|é😀c)+$", minLength=7, maxLength=8),
    "words": record(a=string(pattern="^[a-z ]{3,30}$"), b=string(pattern=r"^[\w.]+$"), c=string(pattern="^[^<>]{9}$")),
    "search": string(pattern='"\\\\\n', maxLength=6),
    "keys": {
        "type": "object",
        "properties": {"a": {"type": "null"}, 'q"\n': {"const": 1.5}},
        "patternProperties": {"^a": {"type": ["null", "boolean"]}, "b$": {"type": ["boolean", "integer"]}},
        "additionalProperties": string(),
        "minProperties": 1,
        "maxProperties": 3,
    },
    "conditions": {
        **record([], kind={"enum": ["a", "b"]}, size={"type": "integer"}, unit=string()),
        "if": {"properties": {"kind": {"const": "a"}}},
        "then": {"properties": {"size": {"minimum": 10}}},
        "else": {"required": ["size"]},
        "dependentRequired": {"size": ["unit"]},
        "oneOf": [{"required": ["kind"]}, {"required": ["unit"], "properties": {"unit": {"maxLength": 1}}}],
    },
}

NAMES = ["a", "b", "ab"]
NUMBERS = [-10, -1.5, -1, 0, 0.25, 1, 2, 3, 7.5, 12, 100]
SCALARS = [None, True, False, "", "a", "b", "ab", "é", "aab", *NUMBERS]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_value(generator, depth=2):
    kind = generator.randrange(4) if depth else 2
    if kind == 0:
        return [random_value(generator, depth - 1) for _ in range(generator.randrange(3))]
    if kind == 1:
        return {name: random_value(generator, depth - 1) for name in NAMES if generator.random() < 0.4}
    return generator.choice(SCALARS)


def random_schema(generator, depth=3):
    def inner():
        return random_schema(generator, depth - 1) if generator.random() < 0.9 else generator.random() < 0.5

    def several():
        return [inner() for _ in range(generator.randint(1, 3))]

    def names():
        return generator.sample(NAMES, generator.randint(1, 2))

    counts = [limit + what for limit in ("min", "max") for what in ("Length", "Items", "Properties")]
    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    makers = {
        "const": lambda: random_value(generator),
        "enum": lambda: [random_value(generator, 1) for _ in range(4)],
        "pattern": lambda: generator.choice(["^a", "b$", "^[ab]*$", "a.b", "^(ab)+$", "^(?!a)"]),
        "multipleOf": lambda: generator.choice([2, 3, 0.25, 1.5]),
        "uniqueItems": lambda: generator.random() < 0.5,
        "required": names,
        **dict.fromkeys(counts, lambda: generator.randrange(3)),
        **dict.fromkeys(bounds, lambda: generator.choice(NUMBERS)),
    }
    if depth and generator.random() < 0.7:
        makers = {
            "required": names,
            "properties": lambda: {name: inner() for name in names()},
            "patternProperties": lambda: {generator.choice(["^a", "b"]): inner()},
            "dependentSchemas": lambda: {"a": inner()},
            **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], several),
            **dict.fromkeys(["not", "if", "then", "else", "items", "additionalProperties", "propertyNames"], inner),
        }
    schema = {name: makers[name]() for name in generator.sample(list(makers), generator.randint(1, 3))}
    return {**schema, "type": generator.sample(TYPES, generator.randint(1, 3))} if generator.random() < 0.5 else schema
