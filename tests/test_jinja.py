"""The Jinja interpreter against Jinja2 as transformers sets it up."""

import itertools
import random

import pytest
from templating import agrees, bracketed, reference, render_all

VARIABLES = {
    "word": " Héllo wörld, 世界 🙂\n",
    "numbers": [3, 1, 2],
    "people": [{"name": "bo", "age": 9, "pet": {"kind": "cat"}}, {"name": "Al", "age": 30}, {"name": "Bo", "age": 9}],
    "schema": {"type": "array", "items": {"type": "string"}, "pop": 1, "é": None, "B": [1.5, True]},
    "tree": [{"name": "a", "kids": [{"name": "b", "kids": [{"name": "c"}]}]}, {"name": "d"}],
    "awkward": "'\"\\\0\b\f\x7f\x85\xa0\u2028<&>\U000e0001",
}


@pytest.fixture(scope="module")
def render(driver):
    def render(*templates, **variables):
        jobs = [{"template": template, "variables": variables or VARIABLES} for template in templates]
        return render_all(driver("jinja"), jobs)

    return render


def differences(render, templates, may_be_unsupported=False):
    found = []
    for template, answer in zip(templates, render(*templates), strict=True):
        expected = reference(template, VARIABLES)
        if not agrees(answer, expected) and not (may_be_unsupported and "not supported" in answer.get("error", "")):
            found.append((template, answer.get("text", answer), expected))
    return found


EXPRESSIONS = r"""
1 + 2 * 3 ** 2 ** 2 - -4, 7 // -2, -7 % 3, 7.5 // 2, -7.5 % 2, 1 / 4, 2 ** -1, -2 ** 2, +true, 1 ~ 2 * 3
1_000, 0x1F, 0o17, 0b11, 1e3, 1.5E-7, 1e16, 1e15, 0.1 + 0.2, -0.0, 1e22, 123456789.125, 5e-324
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0 == true, [1, 2] < [1, 3], 'a' < 'B', (1,) == [1], not 1 in numbers, 4 not in numbers
0 or '' or [] or 'last', 1 and 2, none or missing, 1 if false, 1 if false else 2 if false else 3
'a' "b" 'c\n\t\\\'\x41\u00e9\U0001F642\101\q', "}}", {'a': {'b': 1}}, (), (1,), [1, 2,], {1: 2, 1.0: 3, true: 4,}
word[1], word[-2], word[99], word[2:9], word[::-1], word[-3:], word[9:2:-2], word|length, numbers[::-1][1:], numbers[5:]
people.0.name, people[1]['age'], people[0].pet.kind, people[1].pet, none.x, numbers.x, schema.type, [[1, 2]].0.1
schema['items'], schema.items is callable, schema.pop
schema['pop'], people[0]['keys'] is defined, word.title is defined
schema, awkward, [missing], ["it's", 'say "so"'], schema.keys(), schema.values(), schema.items(), namespace(a=1)
schema.get('type'), schema.get('x'), schema.get('x', 1), schema.get('é', 1), schema.copy() == schema, numbers.index(2)
dict(a=1, **{'b': 2}), dict([('a', 1)], b=2), dict(schema)
range(3)|list, range(9, 0, -4)|list, range(*[2, 9, 3])[1:]|list
[schema, awkward, word]|tojson, [awkward, word]|tojson(true), {1: 2, none: 3, 1.5: (), false: {} }|tojson
schema|tojson(indent=2), schema|tojson(indent='\t', sort_keys=true), schema|tojson(separators=(',', ':'), indent=0)
'straße ǆ ﬁn ŉ'.upper(), 'ΟΔΟΣ Σ İ AΣ.'.lower(), "ßo it's ǆa-b".title(), "it's (a) b-c dE"|title, 'éA ßB'|capitalize
' a  b\tc '.split(), ' a b c '.split(none, 1), ' a b c '.rsplit(none, 1)
'a,b,,c'.split(','), 'aaa'.rsplit('aa', maxsplit=1)
'a\nb\r\nc\x0bd\n'.splitlines(), 'a\r\n\nb'.splitlines(true)
'a=b=c'.partition('='), 'a=b=c'.rpartition('='), 'a'.rpartition('=')
word.strip(), word.lstrip(' Hé'), word.rstrip('🙂\n'), '\xa0\x1c a\u3000'|trim
'xax'|trim('x'), 'ab'.removeprefix('a').removesuffix('c')
word.find('ö'), word.rfind('l'), word.find('l', 5), word.find('', 99)
word.count('l'), word.count(''), word.index('世', -9, -1)
word.startswith(('x', ' H')), word.endswith('\n'), word.startswith('é', 2), 'abc'.startswith('', 2, 1)
'aaa'.replace('a', 'bb', 2), 'aé'.replace('', '-'), ''.replace('', '-'), 'aba'.replace('a', ''), 121|replace(1, none)
'a'.center(4, '*'), 'ab'.center(5), 'é'.ljust(3), 'a'.rjust(3, '0')
'-'.join(['a', 'b']), '12'.isdigit(), 'é1'.isalnum()
'{} {{}} {}'.format(1, 'a'), '{1}{0}{x!r}'.format(1, 2, x='y'), '{:03d} {:.2f}'.format(7, 2.675)
'%s %r %% %03d %.1f' % ('a', 'b', 7, 0.25), '%(a)s' % {'a': 1}, '%s' % numbers, '%s-%s'|format(1, 2)
'a\n\nb\n'|indent, 'a\n\nb'|indent(2, true), 'a\n\nb'|indent('> ', blank=true), ''|indent(first=true)
'<'|safe + '<', '<' + '<'|safe, '<'|safe ~ '<'
('<'|safe|trim|upper|string) + '"', awkward|e|e, ['<'|safe, '>']|join + '<'
'42'|int, ' 4_2 '|int, '4.9'|int, 'x'|int(7), '0x1'|int, '1e2'|float, 'inf'|float, none|float, -2.5|abs, 3.99|int
2.5|round, 2.675|round(2), 7|round, 2.11|round(1, 'ceil'), -0.2|round(0, 'ceil'), 2|round(method='floor')
missing|default('d'), none|default('d'), ''|d('d', true), missing|default, missing|length, missing|list, missing ~ 1
people|map(attribute='name')|join(', '), people|map(attribute='pet.kind', default='-')|list, numbers|map('string')|list
people|selectattr('age', 'gt', 10)|list, people|rejectattr('pet')|list|length
numbers|select('odd')|list, [0, 1]|reject|list
people|sort(attribute='name'), people|sort(true, attribute='age'), people|unique(attribute='name')|list, schema|dictsort
numbers|min, people|max(attribute='age'), numbers|sum, people|sum('age', 1)
people|join('/', 'age'), {'a': 2, 'b': 1}|dictsort(by='value')
'yes' if []|select else 'no', []|select is sequence, none|map('x')|list
numbers|reverse|first, schema|items|list, []|first
1 is divisibleby 1, 1 is not in numbers, none is sameas none, 0 is sameas false, 'a' is lower, 2 is eq(2) and 1 is even
strftime_now('%Y, %-d %B %%%z') is string, strftime_now('%Y')
""".strip().splitlines()

STATEMENTS = [
    "{% for n in numbers %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last,"
    " loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b'), loop.changed(n > 2), loop.depth }}{% endfor %}",
    "{% for n in numbers if n > 1 %}{{ n, loop.index, loop.last }}{% else %}none{% endfor %}",
    "{% set ns = namespace(on=true) %}{% for n in numbers if ns.on %}{{ n }}{% set ns.on = false %}{% endfor %}",
    "{% for n in numbers %}{% if n == 3 %}{% continue %}{% elif n == 2 %}{% break %}{% endif %}{{ n }}{% endfor %}",
    "{% for n in numbers %}{% break %}{% else %}else{% endfor %}{% for n in missing %}{% else %}empty{% endfor %}",
    "{% for k, (a, b) in {'x': (1, 2)}.items() %}{{ k, a, b }}{% endfor %}{% for c in 'é界' %}{{ c }},{% endfor %}",
    "{% for n in tree recursive %}{{ n.name }}{{ loop.depth }}({{ loop(n.kids) }}){{ n.name }}{% endfor %}",
    "{% for a in numbers %}{% for b in numbers if loop.first %}{{ b }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set x = 0 %}{% for n in numbers %}{{ x }}{% set x = x + n %}{{ x }}{% endfor %}{{ x }}{{ n }}",
    "{% for n in numbers %}{% if loop.first %}{% set word = n %}{% endif %}{{ word }}{% endfor %}",
    "{% for n in [1] %}[{{ word }}]{% endfor %}{% set word = 1 %}",
    "{% for n in [1] %}[{{ word }}]{% endfor %}{% if false %}{% set word = 1 %}{% endif %}",
    "{% macro f() %}{{ x }}{% set x = 9 %}{% endmacro %}{% set x = 1 %}{{ f() }}{% set x = 2 %}{{ f() }}{{ x }}",
    "{% macro f() %}[{{ n }}]{% endmacro %}{% for n in numbers %}{{ f() }}{% endfor %}",
    "{% macro f(a, b=a + 1, c=none) %}{{ a, b, c }}{% endmacro %}{{ f(1), f(1, c=2), f(b=1, a=2), f(*numbers) }}",
    "{% macro f(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ f(), f(1, 2, 3, z=4), f(a=1, b=2), f(1, a=2) }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{{ n }}{% endmacro %}{{ f(60)|length }}",
    "{% macro f(a) %}{% macro g() %}{{ a }}{% endmacro %}{{ g() }}{% endmacro %}{{ f(1) + f(2) }}",
    "{% macro f() %}<{{ caller(2) }}>{% endmacro %}{% call(n) f() %}{{ n }}{{ word }}{% endcall %}",
    "{% set a, b = 1, 2 %}{% set c | upper | trim %} x{{ a }}{% set b = 3 %} {% endset %}{{ a, b, c }}",
    "{% filter replace('a', 'b') | upper %}aha{% endfilter %}",
    "{% with a = 1, word = word|length %}{{ a + word }}{% endwith %}",
    "{% set x = 1 %}{% generation %}{{ x }}{% set x = 2 %}{% endgeneration %}{{ x }}",
    "{% set a = 'x' + word %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a, b, c, b + b }}",
    "{% set a = [0] + numbers %}{% set b = a + [1] %}{% set c = a + [2] %}{{ a, b, c, b + b }}",
    "{% set g = numbers|select %}{{ g|first, 1 in g, g|list, g|list }}",
    "{% set ns = namespace(d={}) %}{% for n in range(99) %}{% set ns.d = dict(ns.d, **{n|string: n}) %}{% endfor %}"
    "{{ ns.d['77'], '99' in ns.d, ns.d }}",
    "{% if false %}{{ 1|nonsense }}{% endif %}a\r\nb\rc {{ 'd\r\n' }}{ } %} #}\n\n",
]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_expressions_and_statements(render):
    templates = ["{{ " + expression + " }}" for expression in EXPRESSIONS] + STATEMENTS
    assert [answer for answer in render(*templates) if "error" in answer] == []
    assert differences(render, templates) == []


OPERANDS = [
    "missing",
    "none",
    "true",
    "0",
    "-3",
    "2.5",
    "''",
    "'aB c'",
    "'<'|safe",
    "[]",
    "numbers",
    "(1, 'a')",
    "schema",
]
FILTERS = """
abs capitalize default e first float indent int items|list join last length list lower map('upper')|list max
reverse|list round select|list sort string sum title tojson trim unique|list dictsort
"""
TESTS = """
boolean callable defined escaped false float integer iterable lower mapping none number sequence string true undefined
upper
"""
OPERATORS = ["+", "-", "*", "/", "//", "~", "==", "<", ">=", "in"]


def test_every_kind_of_value_in_every_place(render):
    templates = [f"{{{{ [({value})|{name}] }}}}" for value in OPERANDS for name in FILTERS.split()]
    templates += ["{{ " + ", ".join(f"({value}) is {name}" for name in TESTS.split()) + " }}" for value in OPERANDS]
    pairs = list(itertools.product(OPERANDS, repeat=2))
    templates += [f"{{{{ [({a}) {operator} ({b})] }}}}" for a, b in pairs for operator in OPERATORS]
    templates += [f"{{{{ [({a})[{b}]] }}}}" for a, b in pairs]
    assert differences(render, templates) == []


def test_white_space_control(render):
    chance = random.Random(1)

    def text():
        return "".join(chance.choices(["", " ", "\t", "\n", "\n", "x", "\xa0", "\r\n"], k=3))

    def tag(opening, body, closing):
        signs = ["", "", "-"] + ["+"] * (closing != "}}")
        return text() + opening + chance.choice(["", "", "-", "+"]) + f" {body} " + chance.choice(signs) + closing

    def piece():
        return chance.choice(
            [
                tag("{{", "1", "}}"),
                tag("{#", "note", "#}"),
                tag("{%", "if true", "%}") + tag("{%", "endif", "%}"),
                text() + chance.choice(["{% raw %}", "{%- raw -%}"]) + text() + "{{" + tag("{%", "endraw", "%}"),
            ]
        )

    assert differences(render, [piece() + piece() + text() for _ in range(500)]) == []


def test_scopes_of_random_programs(render):
    chance = random.Random(2)
    blocks = [
        ("{% if NAME %}", "{% endif %}"),
        ("{% if false %}{% else %}", "{% endif %}"),
        ("{% for NAME in [1, 2] %}", "{% endfor %}"),
        ("{% for i in [1, 2] %}", "{% endfor %}"),
        ("{% with NAME = word %}", "{% endwith %}"),
        ("{% set NAME %}", "{% endset %}"),
        ("{% macro f(NAME=7) %}", "{% endmacro %}{{ f() }}"),
    ]

    def statement(depth):
        if depth and chance.random() < 0.5:
            opening, closing = chance.choice(blocks)
            written = opening + program(depth - 1) + closing
        else:
            written = chance.choice(["[{{ NAME }}]", f"{{% set NAME = {chance.randrange(9)} %}}"])
        return written.replace("NAME", chance.choice(["word", "other"]))

    def program(depth):
        return "".join(statement(depth) for _ in range(chance.randint(1, 3)))

    assert differences(render, [program(3) for _ in range(300)]) == []


BROKEN = {
    "{% if x %}\n\n": "'if' has no 'endif'",
    "{% for x in y %}{% endif %}": "expected 'endfor', found 'endif'",
    "{% endfor %}": "'endfor' has nothing to end",
    "{{ 1 + }}": "expected an expression, found the end of the tag",
    "{{ a b }}": "expected the end of the tag, found 'b'",
    "{{ 'a }}\n\n": "a string is not closed",
    "{{ f(1 2) }}": "expected ')', found '2'",
    "{{ f([1": "a bracket is not closed",
    "{{ a\n\n": "a tag is not closed",
    "{# a\n\n": "a comment is not closed",
    "{% raw %}a": "'raw' has no 'endraw'",
    "{{ a ? b }}": "unexpected '?'",
    "{% set 1 = 2 %}": "only names",
    "{% break %}": "belong in a loop",
    "{% include 'other' %}": "the tag 'include'",
    "{{ 1|nonsense }}": "the filter 'nonsense'",
    "{% if 1 is nonsense %}{% endif %}": "the test 'nonsense'",
    "{{ missing.name }}": "'missing' is undefined",
    "{{ 'a' + people[1].pet }}": "'pet' is undefined",
    "{{ 'a' + 1 }}": "expected a string, found an integer",
    "{{ 1 // 0 }}": "division by zero",
    "{{ numbers.append(1) }}": "'append' would change a list",
    "{{ numbers|select|length }}": "found a generator",
    "{% set word.a = 1 %}": "expected a namespace",
    "{{ namespace(_a=1) }}": "may not begin with '_'",
    "{% for a, b in numbers %}{% endfor %}": "found an integer",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}": "the macro 'f'",
    "{{ range(100001) }}": "at most 100000",
    "{{ raise_exception('Roles must alternate') }}": "Roles must alternate",
}
UNSUPPORTED = {
    "{{ 2 ** 64 }}": "beyond 64 bits",
    "{{ numbers|select }}": "printing a generator is not supported",
    "{{ word|wordwrap }}": "the filter 'wordwrap'",
    "{{ word.swapcase() }}": "'swapcase' is not supported",
    "{{ '{:>9}'.format(1) }}": "not supported",
    "{{ '\\N{BULLET}' }}": "not supported",
    "a\0b": "a NUL byte",
}


def test_errors_name_the_line_and_the_cause(render):
    cases = BROKEN | UNSUPPORTED
    answers = render(*("{{ 1 }}\r\n{# a\n #}\n" + template for template in cases))
    for (template, cause), answer in zip(cases.items(), answers, strict=True):
        assert answer["error"].startswith("line 4: ") and cause in answer["error"], template
        assert isinstance(reference(template, VARIABLES), Exception) == (template in BROKEN), template


def test_damaged_templates_agree_or_are_refused(render):
    chance = random.Random(3)
    templates = []
    for template in STATEMENTS * 12:
        cut = chance.randrange(len(template))
        templates.append(template[:cut] + template[cut + chance.choice([1, 1, 3, 999]) :])
    assert differences(render, templates, may_be_unsupported=True) == []


FOREVER = "{% for a in range(99999) %}{% for b in range(99999) %}BODY{% endfor %}{% endfor %}"
GROWING = "{% set ns = namespace(x=START) %}{% for a in range(9999) %}{% set ns.x = STEP %}{% endfor %}{{ ns.x }}"
MANY_KEYWORDS = (
    "{% macro f(" + ",".join(f"p{i}" for i in range(30000)) + ") %}{{ kwargs|length }}{% endmacro %}"
    "{% set named = dict(" + ",".join(f"k{i}=1" for i in range(30000)) + ") %}"
) + FOREVER.replace("BODY", "{{ f(*range(30000), **named) }}")
RUNAWAYS = {
    "loop": (FOREVER.replace("BODY", ""), "steps"),
    "remainders": (FOREVER.replace("BODY", "{% set x = 1e308 % 1e-300 %}"), "steps"),
    "long numbers": (FOREVER.replace("BODY", "{% set x = '%.99f' % 1e308 %}"), "steps"),
    "keywords": (MANY_KEYWORDS, "steps"),
    "branching": ("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(99) }}", "steps|MiB"),
    "shared lists": (GROWING.replace("9999", "99").replace("START", "[]").replace("STEP", "[ns.x, ns.x]"), "steps|MiB"),
    "output": (FOREVER.replace("BODY", "x" * 999), "MiB"),
    "repeat": ("{{ 'many' * 10 ** 15 }}", "steps|MiB"),
    "doubling text": (GROWING.replace("START", "'x'").replace("STEP", "ns.x + ns.x"), "MiB"),
    "doubling list": (GROWING.replace("START", "[1]").replace("STEP", "ns.x + ns.x"), "MiB"),
    "deep list": (GROWING.replace("START", "[]").replace("STEP", "[ns.x]"), "levels deep"),
    "cycle": ("{% set ns = namespace() %}{% set ns.x = ns %}{{ ns }}", "levels deep"),
    "recursion": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "levels deep"),
    "recursive loop": ("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "levels deep"),
    "brackets": ("{{ " + "(" * 50000 + "1" + ")" * 50000 + " }}", "levels deep"),
    "blocks": ("{% if 1 %}" * 50000, "levels deep"),
    "chain": ("{{ 1" + " + 1" * 50000 + " }}", "levels deep"),
    "source": ("x" * (2**20 + 1), "larger than 1 MiB"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_limits(render, name):
    template, causes = RUNAWAYS[name]
    [answer] = render(template)
    assert any(cause in answer["error"] for cause in causes.split("|"))


def test_long_inputs_stay_within_the_limits(render):
    """Copying the string or the lists at each turn would pass the limit on memory many times over."""
    template = (
        "{% set ns = namespace(text='', seen=[]) %}{% for m in messages %}"
        "{% set ns.text = ns.text + m.content|trim ~ messages[loop.index:]|length ~ messages[::-1][0].role %}"
        "{% set ns.seen = ns.seen + [m] %}{% endfor %}{{ ns.text }}{{ ns.seen|length }}"
    )
    [answer] = render(template, messages=[{"role": "r", "content": " é" * 100}] * 20000)
    assert answer["text"] == "".join(f"é{' é' * 99}{left}r" for left in reversed(range(20000))) + "20000"


ORIGINS = {
    "{{ '<s>' + a + '</s>' ~ b }}": "<s>«x <s>é»</s>«1,2»",
    "{{ ('<' + a + '>')[1:4] }}|{{ ('<' + a)[::-1] }}": "«x <»|«é>s< x»<",
    "{{ (' <' + a + ' ')|trim|upper }}": "<«X <S>É»",
    "{{ a.replace('x', '<t>') }}|{{ '[?]'|replace('?', b) }}": "<t>« <s>é»|[«1,2»]",
    "{{ b.split(',')|join('<t>') }}|{{ b.join(['<', '>']) }}": "«1»<t>«2»|<«1,2»>",
    "{{ {'k': d}|tojson(true) }}|{{ d }}": '{"k": {"«<k>»": ["«\\n\\u00e9»"]}}|{\'«<k>»\': [\'«\\né»\']}',
    "{{ '<{}>'.format(b) }}{{ '<%s>' % b }}{{ b.format() }}": "<«1,2»><«1,2»>«1,2»",
    "{% macro f(x) %}<{{ x }}>{% endmacro %}{% set s %}{{ f(b) }}{% endset %}{{ s|indent(1, true) }}": " <«1,2»>",
    "{% for c in b + '>' %}{{ c }}{% endfor %}|{{ a|e }}|{{ strftime_now(a) }}": "«1,2»>|«x &lt;s&gt;é»|«x <s>é»",
}


def test_origins(render):
    answers = render(*ORIGINS, a="x <s>é", b="1,2", d={"<k>": ["\né"]})
    assert [bracketed(answer) for answer in answers] == list(ORIGINS.values())
