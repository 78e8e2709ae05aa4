#!/usr/bin/env python3
"""Draws the charts of docs/performance.md from that page's tables. It needs matplotlib."""

import importlib
import re
from pathlib import Path
from typing import Any

plt: Any = importlib.import_module("matplotlib.pyplot")
DOCS = Path(__file__).resolve().parent.parent / "docs"


def table(first_heading: str) -> list[list[str]]:
    """The cells of the table whose first column has this heading, without its rule."""
    text = (DOCS / "performance.md").read_text()
    (lines,) = re.findall(rf"^\| {first_heading} \|.*\n(?:\|.*\n)+", text, re.MULTILINE)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines.splitlines()]
    return [rows[0], *rows[2:]]


def save(axes: Any, name: str) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(DOCS / name, bbox_inches="tight", metadata={"Date": None, "Creator": None})


def draw_speeds() -> None:
    heading, *rows = table("model")
    ratios = [float(row[heading.index("ratio")].rstrip("×")) for row in rows]
    _, axes = plt.subplots(figsize=(6, 4))
    axes.bar_label(axes.barh([row[0] for row in rows], ratios), fmt="%.2f×", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set_xlabel("Gestalt's speed over PyTorch's best, for a training step")
    save(axes, "speeds.svg")


def draw_curves() -> None:
    heading, *rows = table("step")
    _, axes = plt.subplots(figsize=(6, 3.2))
    for row, style in zip(rows, ("-o", "--s", ":^"), strict=True):
        axes.plot([*map(int, heading[1:])], [*map(float, row[1:])], style, label=row[0], ms=3)
    axes.set(xlabel="step", ylabel="validation loss")
    axes.legend(frameon=False)
    save(axes, "fp8-curves.svg")


if __name__ == "__main__":
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gestalt"})
    draw_speeds()
    draw_curves()
