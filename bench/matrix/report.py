"""The results as Markdown: every case, and then the figures that Inlay aims for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from matrix.cases import BELOW_FOUR_BITS, FLOATS, Case
from matrix.engines import INLAY, LLAMA_CPP, PEERS
from matrix.results import LIMIT, Record, Row

BEST = "the best peer"
NEAR_LIMIT = 0.85
NOISE = 0.05

Test = Callable[[Row], bool]


def is_prompt(least: int, most: int = 1 << 30) -> Test:
    return lambda row: row.case.is_prompt and least <= row.case.tokens <= most


def is_generation(row: Row) -> bool:
    return not row.case.is_prompt


def is_float(row: Row) -> bool:
    return row.record.format in FLOATS


def is_quantised(row: Row) -> bool:
    return bool(row.record.format) and not is_float(row)


def is_narrow(row: Row) -> bool:
    return row.record.format in BELOW_FOUR_BITS


def is_short_of_limit(row: Row) -> bool:
    return (row.over(LIMIT) or 0) < NEAR_LIMIT


def is_case(name: str, case: str) -> Test:
    return lambda row: (row.record.name, row.case) == (name, Case.parse(case))


@dataclass
class Floor:
    title: str
    tests: list[Test]
    against: str
    least: float
    for_each: bool = False  # Or else for their geometric mean.


FLOORS = [
    Floor("Every case", [], BEST, 1 - NOISE, for_each=True),
    Floor("Quantised prompts of 100 or more", [is_quantised, is_prompt(100)], LLAMA_CPP, 2.5),
    Floor("Quantised prompts of 100 or more", [is_quantised, is_prompt(100)], BEST, 1.5),
    Floor("Quantised prompts of 4 to 32", [is_quantised, is_prompt(4, 32)], BEST, 2),
    Floor(
        "Generation at 4 to 8 bits", [is_quantised, is_generation, lambda row: not is_narrow(row)], LIMIT, NEAR_LIMIT
    ),
    Floor("Generation below 4 bits", [is_narrow, is_generation], LLAMA_CPP, 1.7),
    Floor("Each quantised prompt of 100 or more", [is_quantised, is_prompt(100)], LLAMA_CPP, 2, for_each=True),
    Floor("Each shorter quantised prompt", [is_quantised, is_prompt(1, 99)], LLAMA_CPP, 2, for_each=True),
    Floor(
        f"Each quantised generation under {NEAR_LIMIT:.0%} of the limit",
        [is_quantised, is_generation, is_short_of_limit],
        LLAMA_CPP,
        1.5,
        for_each=True,
    ),
    Floor("360M Q8_0, prompt of 4,096", [is_case("360M Q8_0", "p4096")], LLAMA_CPP, 4),
    Floor("360M Q8_0, generation at 4,096", [is_case("360M Q8_0", "g4096")], LLAMA_CPP, 2.3),
    Floor("BF16 and F16 prompts of 100 or more", [is_float, is_prompt(100)], LIMIT, 0.7),
    Floor("BF16 and F16 prompts of 100 or more", [is_float, is_prompt(100)], LLAMA_CPP, 1.3),
    Floor("BF16 and F16 generation", [is_float, is_generation], LLAMA_CPP, 1.2),
]
AVX2_FLOORS = [
    Floor("Prompts of 100 or more", [is_prompt(100)], LLAMA_CPP, 1.5),
    Floor("Shorter prompts", [is_prompt(1, 99)], LLAMA_CPP, 1.5),
    Floor("Generation", [is_generation], LLAMA_CPP, 1),
]


def table(head: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *lines])


def ratio_text(ratio: float | None, against: str = BEST) -> str:
    return "" if ratio is None else f"{ratio:.0%}" if against == LIMIT else f"{ratio:.2f}×"


def rate_text(rate: float | None) -> str:
    return "" if rate is None else f"{rate:,.{int(rate < 100)}f}"


def case_table(rows: list[Row]) -> str:
    engines = [name for name in (INLAY, *PEERS.values()) if any(name in row.rates for row in rows)]
    lines = (
        [row.record.name, row.case.title, *(rate_text(row.rates.get(engine)) for engine in engines)]
        + [ratio_text(row.over_best), ratio_text(row.over(LLAMA_CPP)), ratio_text(row.over(LIMIT), LIMIT)]
        for row in rows
    )
    return table(["File", "Case", *engines, "Over the best", "Over llama.cpp", "Of the limit"], lines)


def judge(floor: Floor, rows: list[Row]) -> list[str] | None:
    figures = [
        (figure, row)
        for row in rows
        if row.case.sequences == 1 and all(test(row) for test in floor.tests)
        if (figure := row.over_best if floor.against == BEST else row.over(floor.against))
    ]
    if not figures:
        return None
    worst, row = min(figures, key=lambda pair: pair[0])
    mean = geometric_mean(figure for figure, _ in figures)
    short = sum(figure < floor.least for figure, _ in figures)
    missed = f"**no**, in {short}" if floor.for_each else "**no**"
    return [
        floor.title,
        "the limit" if floor.against == LIMIT else floor.against,
        str(len(figures)),
        ratio_text(mean, floor.against),
        f"{ratio_text(worst, floor.against)} ({row.record.name}, {row.case.title})",
        ratio_text(floor.least, floor.against),
        "yes" if (worst if floor.for_each else mean) >= floor.least else missed,
    ]


def failure_lines(records: list[Record], rows: list[Row]) -> list[str]:
    timed = {(engine, row.record.name) for row in rows for engine in row.rates}
    failed = {(engine, record.name): None for record in records for engine in record.failures}
    names: dict[str, list[str]] = {}
    for engine, name in failed:
        if (engine, name) not in timed:
            names.setdefault(engine, []).append(name)
    return [f"{engine} could not run {', '.join(files)}." for engine, files in names.items()]


def markdown(records: list[Record], rows: list[Row]) -> str:
    backend, threads = records[0].backend, records[0].threads
    parts = [f"Tokens a second, worst first, on {threads} threads, with Inlay's backend `{backend}`.", case_table(rows)]
    if any(record.is_random for record in records):
        parts.append("† Random blocks of that type in the model's shapes. Other files hold SmolLM2's own weights.")
    parts += failure_lines(records, rows)
    verdicts = [cells for floor in (AVX2_FLOORS if backend == "cpu:avx2" else FLOORS) if (cells := judge(floor, rows))]
    parts.append(table(["Cases", "Against", "Count", "Geometric mean", "Worst", "Floor", "Met"], verdicts))
    return "\n\n".join(parts) + "\n"
