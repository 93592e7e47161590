"""What is timed: the whole matrix, and the sample of it that fits in about twenty minutes on two cores."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

SIZES = ("135M", "360M", "1.7B")
FLOATS = ("BF16", "F16")
BELOW_FOUR_BITS = (
    *("Q3_K", "Q2_K", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"),
    *("TQ2_0", "TQ1_0", "Q2_0", "Q1_0"),
)
FORMATS = (
    *FLOATS,
    *("Q8_0", "Q6_K", "Q5_K", "Q5_1", "Q5_0", "Q4_K_M", "Q4_1", "Q4_0", "IQ4_XS", "IQ4_NL", "MXFP4", "NVFP4"),
    *BELOW_FOUR_BITS,
)
SHORT = "p1 p2 p4 p8 p16 p32"
EVERY_CASE = f"{SHORT} p100 p512 p4096 g0 g4096 g8000"

# What most people run comes first, so that a run can be stopped early. Only the 1.7B has widths that 256 divides.
SAMPLE = {
    ("1.7B", "Q4_K_M"): f"{SHORT} p512 g0",
    ("360M", "Q8_0"): f"{SHORT} p100 p512 p4096 g0 g4096",
    ("135M", "Q8_0"): EVERY_CASE,
    ("1.7B", "Q4_0"): "p4 p16 p100 g0",
    ("1.7B", "Q8_0"): "p8 p100 g0",
    ("360M", "Q4_K_M"): "p2 p16 p512 g0",
    ("135M", "Q4_K_M"): "p4 p32 p512 g0",
    ("360M", "BF16"): "p4 p32 p512 g0",
    ("360M", "F16"): "p8 p512 g0",
    ("1.7B", "Q6_K"): "p4 p100 g0",
    ("1.7B", "Q5_K"): "p8 p100 g0",
    ("1.7B", "IQ4_XS"): "p16 p100 g0",
    ("1.7B", "Q3_K"): "p4 p100 g0",
    ("1.7B", "Q2_K"): "p8 p100 g0",
    ("360M", "IQ4_NL"): "p4 p100 g0",
    ("360M", "MXFP4"): "p8 p100 g0",
    ("360M", "Q5_0"): "p32 p100 g0",
    ("360M", "Q5_1"): "p16 p100 g0",
    ("360M", "Q4_1"): "p8 p100 g0",
    ("360M", "NVFP4"): "p16 p100 g0",
    ("360M", "Q2_0"): "p4 p100 g0",
    ("1.7B", "IQ3_S"): "p8 p100 g0",
    ("1.7B", "IQ3_XXS"): "p4 p100 g0",
    ("1.7B", "IQ2_S"): "p16 p100 g0",
    ("1.7B", "IQ2_XS"): "p8 p100 g0",
    ("1.7B", "IQ2_XXS"): "p4 p100 g0",
    ("1.7B", "IQ1_M"): "p8 p100 g0",
    ("1.7B", "IQ1_S"): "p16 p100 g0",
    ("1.7B", "TQ2_0"): "p8 p100 g0",
    ("1.7B", "TQ1_0"): "p4 p100 g0",
    ("1.7B", "Q1_0"): "p8 p100 g0",
}


@dataclass(frozen=True)
class Case:
    """p512 is a prompt of 512 tokens, g4096 is generation after 4,096, and 8xg32 is eight sequences at once."""

    is_prompt: bool
    tokens: int
    sequences: int = 1

    @staticmethod
    def parse(name: str) -> "Case":
        match = re.fullmatch(r"(?:([1-9]\d*)x)?(p(?!0)|g)(\d+)", name)
        if not match:
            raise ValueError(f"{name} is not a case such as p512, g4096 or 8xg32")
        return Case(match[2] == "p", int(match[3]), int(match[1] or 1))

    def __str__(self) -> str:
        return f"{self.sequences}x" * (self.sequences > 1) + "gp"[self.is_prompt] + str(self.tokens)

    @property
    def title(self) -> str:
        what = f"prompt of {self.tokens:,}" if self.is_prompt else f"generation at {self.tokens:,}"
        return what if self.sequences == 1 else f"{self.sequences} × {what}"


@dataclass(frozen=True)
class Trial:
    """A prompt and then some steps of generation. It serves two cases where it can, since long prompts are slow."""

    prompt: int
    steps: int
    sequences: int
    times_prompt: bool

    def rates(self, prompt_seconds: float, generate_seconds: float) -> dict[Case, float]:
        rates = {}
        if self.times_prompt:
            rates[Case(True, self.prompt, self.sequences)] = self.sequences * self.prompt / prompt_seconds
        if self.steps:
            rates[Case(False, self.prompt, self.sequences)] = self.sequences * self.steps / generate_seconds
        return rates


def plan(cases: Iterable[Case], steps: int) -> list[Trial]:
    """Generation at depth is not repeated, so it gets twice the steps."""
    wanted = set(cases)
    return [
        Trial(
            tokens,
            steps * (2 if tokens else 1) * (Case(False, tokens, sequences) in wanted),
            sequences,
            Case(True, tokens, sequences) in wanted,
        )
        for sequences, tokens in sorted({(case.sequences, case.tokens) for case in wanted})
    ]
