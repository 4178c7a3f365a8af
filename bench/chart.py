#!/usr/bin/env python3
"""Draw docs/speed.svg from the ratios in the tables of docs/benchmarks.md.

python3 bench/chart.py
"""

import math
from collections.abc import Iterator
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
# What each of a cell's ratios stands for, by their number.
PASSES = {1: [""], 2: ["forward", "backward"], 3: ["block", "row-wise", "bf16"]}
ROW, PARITY, DOUBLING, WIDTH = 14, 170, 100, 660  # pixels


def ratios(page: str) -> Iterator[tuple[str, str]]:
    column = None
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if cells[0] == "Case":
            headed = (i for i, cell in enumerate(cells) if cell.startswith("Ratio"))
            column = next(headed, None)
        elif not line.startswith("|"):
            column = None
        elif column and cells[column].strip("-"):
            values = cells[column].replace(",", " ").replace("/", " ").split()
            for name, value in zip(PASSES[len(values)], values):
                yield f"{cells[0]} {name}".strip(), value


def bar(index: int, name: str, ratio: str) -> str:
    top, length = (index + 2) * ROW, DOUBLING * math.log2(float(ratio))
    colour = "#2a7ab0" if length >= 0 else "#d0602a"
    return (
        f'<text x="10" y="{top + 9}">{name}</text>'
        f'<rect x="{PARITY + min(length, 0):.0f}" y="{top}" width="{abs(length):.0f}" height="10" fill="{colour}"/>'
        f'<text x="{PARITY + max(length, 0) + 5:.0f}" y="{top + 9}">{ratio}</text>'
    )


def main() -> None:
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    bars = [bar(i, *row) for i, row in enumerate(ratios(page))]
    height = (len(bars) + 3) * ROW
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="16">The fastest peer\'s time over ours, on a logarithmic scale</text>',
        f'<path d="M{PARITY} {2 * ROW - 4}V{height - ROW}" stroke="gray"/>',
        *bars,
        "</svg>\n",
    ]
    (DOCS / "speed.svg").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
