"""The results as SVG: a line for each file, worst first, and a dot for each case."""

import math
from html import escape

from matrix.engines import LLAMA_CPP
from matrix.report import is_generation, is_prompt
from matrix.results import Row

PANELS = {"Prompts of 1 to 32": is_prompt(1, 99), "Prompts of 100 or more": is_prompt(100), "Generation": is_generation}
LABELS, PANEL, GAP, TOP, LINE = 112, 208, 40, 96, 18

# A page's theme need not be the system's, so the colours of either scheme can be read on the other's background.
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #656d76 }
.strong { font-weight: 600; font-size: 13px }
line { stroke: #888; stroke-opacity: .2 }
.even { stroke-opacity: 1 }
.ahead { fill: #2f81f7 }
.behind { fill: #e8590c }
.llama { fill: none; stroke: #888 }
@media (prefers-color-scheme: dark) { text { fill: #9198a1 } }
"""


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" class="{style}">{escape(words)}</text>'


def dot(x: float, y: float, style: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4" class="{style}"/>'


def panel(title: str, rows: list[Row], left: int, heights: dict[str, int], powers: range) -> list[str]:
    def place(ratio: float) -> float:
        return left + PANEL * (math.log2(ratio) - powers[0]) / (len(powers) - 1)

    parts = [text(left + PANEL / 2, TOP - 32, title, "middle", "strong")]
    for power in powers:
        x, style = place(2**power), "" if power else "even"
        parts.append(
            f'<line x1="{x:.0f}" x2="{x:.0f}" y1="{TOP - 8}" y2="{max(heights.values()) + 8}" class="{style}"/>'
        )
        parts.append(text(x, TOP - 14, f"{2**power:g}×", "middle"))
    parts += [f'<line x1="{left}" x2="{left + PANEL}" y1="{y}" y2="{y}"/>' for y in heights.values()]
    parts += [dot(place(ratio), heights[row.record.name], "llama") for row in rows if (ratio := row.over(LLAMA_CPP))]
    for row in rows:
        if ratio := row.over_best:
            parts.append(dot(place(ratio), heights[row.record.name], "ahead" if ratio >= 1 else "behind"))
    return parts


def svg(rows: list[Row]) -> str:
    """Some row has a peer's figure."""
    heights = {name: TOP + 4 + LINE * i for i, name in enumerate(dict.fromkeys(row.record.name for row in rows))}
    ratios = [ratio for row in rows for ratio in (row.over_best, row.over(LLAMA_CPP)) if ratio]
    powers = range(math.floor(math.log2(min(0.5, *ratios))), math.ceil(math.log2(max(4, *ratios))) + 1)
    labels = max(LABELS, 7 * max(map(len, heights)) + 16)
    width, height = labels + len(PANELS) * (PANEL + GAP), max(heights.values()) + 16
    parts = [text(4, 16, "Inlay's speed over its peers', for each file and case", style="strong")]
    legend = {"ahead": (10, "over the best peer"), "behind": (150, "behind it"), "llama": (240, "over llama.cpp")}
    for style, (x, words) in legend.items():
        parts += [dot(x, 34, style), text(x + 10, 38, words)]
    if any(row.record.is_random for row in rows):
        parts.append(text(366, 38, "† random weights in the real shapes"))
    parts += [text(labels - 12, y + 4, name, "end") for name, y in heights.items()]
    for i, (title, test) in enumerate(PANELS.items()):
        parts += panel(title, list(filter(test, rows)), labels + i * (PANEL + GAP), heights, powers)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
    )
    return "\n".join([opening, f"<style>{STYLE}</style>", *parts, "</svg>\n"])
