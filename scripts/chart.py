#!/usr/bin/env python3
"""Draw the first table of docs/benchmarks.md that has a floor, as shares of that floor.

scripts/chart.py docs/benchmarks.md > docs/benchmarks.svg
"""

import argparse
from collections.abc import Iterator
from html import escape
from itertools import takewhile
from pathlib import Path

COLOURS = {"Keel": "#0b6e99", "llama.cpp": "#e0a030", "PyTorch": "#9aa5b1"}
WIDTH, LEFT, FLOOR, TOP = 760, 270, 730, 56
BAR, GAP = 11, 12
BAND = len(COLOURS) * BAR + GAP

Row = dict[str, str]


def read_table(page: str) -> list[Row]:
    lines = iter(page.splitlines())
    heading = next(line for line in lines if line.startswith("| tok/s") and "| Floor |" in line)
    body = list(takewhile(lambda line: line.startswith("|"), lines))[1:]
    names, *rows = ([cell.strip(" *") for cell in line.split("|")] for line in [heading, *body])
    return [dict(zip(names, row, strict=True)) for row in rows]


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}"'
    return f'<text {place} text-anchor="{anchor}" font-size="{size}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def shapes(rows: list[Row], bottom: int) -> Iterator[str]:
    yield text(10, 22, "Tokens a second on one H100", size=15)
    for index, (engine, colour) in enumerate(COLOURS.items()):
        yield box(LEFT + 100 * index, 12, BAR, BAR, colour)
        yield text(LEFT + 100 * index + 16, 22, engine)
    for percent in range(0, 101, 25):
        x = LEFT + (FLOOR - LEFT) * percent / 100
        yield box(x, TOP - 6, 1, bottom - TOP, "#ddd")
        yield text(x, TOP - 11, "floor" if percent == 100 else f"{percent}%", "middle", 11)
    for index, row in enumerate(rows):
        top = TOP + index * BAND
        yield text(LEFT - 8, top + 20, row["tok/s"], "end")
        for place, (engine, colour) in enumerate(COLOURS.items()):
            if not row[engine]:
                continue
            rate, floor = (float(row[name].replace(",", "")) for name in (engine, "Floor"))
            length = (FLOOR - LEFT) * rate / floor
            yield box(LEFT, top + place * BAR, length, BAR - 1, colour)
            yield text(LEFT + length + 4, top + place * BAR + 9, row[engine], size=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    rows = read_table(parser.parse_args().page.read_text())
    height = TOP + len(rows) * BAND
    size = f'width="{WIDTH}" height="{height}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">')
    print(box(0, 0, WIDTH, height, "white"), *shapes(rows, height), "</svg>", sep="\n")


if __name__ == "__main__":
    main()
