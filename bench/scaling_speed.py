"""Times each feature through each interface, at a usual size and at ten times that, and lists the worst first.

    python bench/scaling_speed.py [WORD]... [--through C Python] [--scale 10]

Words choose the cases whose names hold one. Figures are the processor time of the process that does the work, and
how far its peak memory lies above that of a job of size 1. A row is the worse for the time by which the large job
exceeds either C's or ten usual jobs. Linux only.
"""

import argparse
import contextlib
import functools
import os
import sys
from dataclasses import dataclass
from random import Random
from unittest import mock

from locations import BUILD
from scaling.cases import CASES, Case
from scaling.interfaces import INTERFACES, Cost, Meter, NotOffered

QUICK_SECONDS = 0.05
REPEATS = 3


@dataclass
class Row:
    case: Case
    interface: str
    usual: Cost
    large: Cost
    c_seconds: float = 0

    @property
    def excess(self) -> float:
        return self.large.seconds - min(10 * self.usual.seconds, self.c_seconds or self.large.seconds)

    def text(self, scale: int) -> str:
        costs = (self.usual, self.large)
        cells = [self.case.name, f"{self.case.usual * scale:,}", self.interface]
        cells += [f"{1e3 * cost.seconds:.1f}" for cost in costs]
        cells.append(f"{self.large.seconds / self.usual.seconds:.1f}×" if self.usual.seconds > 2e-4 else "")
        cells.append(f"{self.large.seconds / self.c_seconds:.2f}×" if self.c_seconds else "")
        return f"| {' | '.join(cells + [f'{cost.peak / 1e6:.1f}' for cost in costs])} |"


@functools.lru_cache(maxsize=3 * REPEATS)
def items_of(case: Case, size: int, turn: int) -> list[str]:
    return case.make(size, Random(f"{size} {turn}"))


def best_cost(meter: Meter, case: Case, size: int) -> Cost:
    """A quick job is repeated. Its peak is the first one's, since later ones find a fuller cache."""
    costs: list[Cost] = []
    while len(costs) < REPEATS and sum(cost.seconds for cost in costs) < QUICK_SECONDS:
        costs.append(meter(items_of(case, size, len(costs))))
    return Cost(min(cost.seconds for cost in costs), costs[0].peak)


def measure(case: Case, interface: str, scale: int) -> Row:
    sizes = (case.least, case.usual * scale, 10 * case.usual * scale)
    # Listing points the environment at a store of its own.
    with mock.patch.dict(os.environ), INTERFACES[interface](case.kind, case.model and case.model()) as meter:
        least, *costs = (best_cost(meter, case, size) for size in sizes)
    starts = interface == "command" or (interface, case.kind) == ("HTTP whole", "open")
    usual, large = (
        Cost(max(0, seconds - starts * least.seconds), max(0, peak - least.peak)) for seconds, peak in costs
    )
    return Row(case, interface, usual, large)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--scale", type=int, default=1, help="multiplies both sizes")
    options = parser.parse_args()
    (BUILD / "scaling").mkdir(exist_ok=True)
    os.chdir(BUILD / "scaling")
    rows = []
    for case in CASES:
        own = []
        for interface in options.through if any(word in case.name for word in options.words) else ():
            try:
                with contextlib.suppress(NotOffered):
                    own.append(measure(case, interface, options.scale))
            except SystemExit as refusal:
                print(f"{case.name}, through {interface}: {str(refusal).strip()}", flush=True)
        for row in own:
            row.c_seconds = own[0].large.seconds if own[0].interface == "C" != row.interface else 0
            print(row.text(options.scale), file=sys.stderr)
        rows += own
    print("| Feature | Usual size | Through | Usual, ms | 10×, ms | Growth | Beside C | Usual, MB | 10×, MB |")
    print("|---" * 9 + "|")
    for row in sorted(rows, key=lambda row: -row.excess):
        print(row.text(options.scale))


if __name__ == "__main__":
    main()
