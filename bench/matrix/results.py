"""Results on disk: a line of JSON for each file, written as soon as it is timed."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from matrix.cases import Case
from matrix.engines import INLAY, PEERS

LIMIT = "limit"


@dataclass
class Record:
    model: str  # A size of SmolLM2, or a file's name.
    format: str  # Empty for a file that was given.
    is_random: bool
    backend: str
    threads: int
    rates: dict[str, dict[str, float]] = field(default_factory=dict)  # By engine or LIMIT, and then by case.
    failures: dict[str, str] = field(default_factory=dict)  # By engine.

    @property
    def name(self) -> str:
        return f"{self.model} {self.format}".strip() + "†" * self.is_random


@dataclass
class Row:
    record: Record
    case: Case
    rates: dict[str, float]  # By engine or LIMIT.

    def over(self, engine: str) -> float | None:
        return self.rates[INLAY] / self.rates[engine] if engine in self.rates else None

    @property
    def over_best(self) -> float | None:
        return min((ratio for peer in PEERS.values() if (ratio := self.over(peer))), default=None)


def append(path: Path, record: Record) -> None:
    with path.open("a") as file:
        print(json.dumps(asdict(record)), file=file)


def read(paths: Iterable[Path]) -> list[Record]:
    return [Record(**json.loads(line)) for path in paths for line in path.read_text().splitlines() if line.strip()]


def rows_of(records: Iterable[Record]) -> list[Row]:
    """Worst first. A later figure replaces an earlier one of the same file, case and engine."""
    rows: dict[tuple[str, str], Row] = {}
    for record in records:
        for engine, rates in record.rates.items():
            for case, rate in rates.items():
                rows.setdefault((record.name, case), Row(record, Case.parse(case), {})).rates[engine] = rate
    return sorted((row for row in rows.values() if INLAY in row.rates), key=lambda row: row.over_best or float("inf"))
