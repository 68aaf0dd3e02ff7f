"""Writes a comparison as LaTeX, Markdown or CSV."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from tabulate import tabulate

from tcoh.io.text import csv_text, latex_safe, markdown_safe
from tcoh.report.comparison import FIGURES, NAMES
from tcoh.report.summary import ONE_START, SPREAD, figure_text

_HEADERS = {"test_set": "test set", "held_out": "odd splits"}
_SIGNED = ("gain", "difference")


def as_csv(table: pd.DataFrame) -> str:
    """Numbers only, each with half the width of its interval in the next column. The ranges come last."""
    figures = [column for name in FIGURES for column in (name, f"{name}_interval")]
    ranges = [f"{name}_{part}" for name in FIGURES for part in ("low", "high", "count")]
    table = table.reindex(columns=[*NAMES, "seeds", "runs", *figures, "against", "pairs", *ranges])
    counts = {name: table[name].map("{:.0f}".format, na_action="ignore") for name in ("pairs", *ranges[2::3])}
    return csv_text(table.assign(**counts), float_format="%.3f")


def as_markdown(table: pd.DataFrame, notes: Sequence[str]) -> str:
    """The notes follow the table."""
    cells = _cells(table, markdown_safe, str)
    text = tabulate(cells, "keys", tablefmt="github", disable_numparse=True)
    return "\n\n".join([text, *map(markdown_safe, notes)]) + "\n"


def as_latex(table: pd.DataFrame, notes: Sequence[str]) -> str:
    """A `tabular` that needs no package. The notes are comments before it."""
    cells = _cells(table, latex_safe, _as_maths)
    aligned = ["left" if name in (_HEADERS.get(name, name) for name in NAMES) else "right" for name in cells]
    text = tabulate(cells, "keys", tablefmt="latex_raw", disable_numparse=True, colalign=aligned)
    return "".join(f"% {' '.join(note.split())}\n" for note in notes) + text + "\n"


def caption(table: pd.DataFrame, experiment: str, measure: str = "accuracy") -> str:
    """Says what the data and the figures are."""
    score, runs = ("Balanced accuracy", "splits") if experiment == "places" else ("Accuracy", "runs")
    score, seeds = score if measure == "accuracy" else measure, table.seeds.max()
    units = f"{runs}, pooled from up to {seeds} seeds" if seeds > 1 else runs
    if experiment == "incremental" and seeds > 1:
        units = f"up to {seeds} seeds, each with its own start"
    text = f"{'; '.join(table.data.unique())}. {score} in %: means over {units}, {SPREAD}."
    if experiment == "incremental" and seeds == 1:
        text += f" {ONE_START.replace('`', '')}"
    if "held_out" in table:
        text += " Settings were chosen on the even splits."
    if "against" in table:
        text += f" Differences are paired, run by run, with {' or '.join(table.against.dropna().unique())}."
    return text


def _as_maths(figure: str) -> str:
    return re.sub(r"[+-]?\d[\d.]*( ± [\d.]+)?", r"$\g<0>$", figure).replace("±", r"\pm")


def _cells(
    table: pd.DataFrame, escape: Callable[[str], str], number: Callable[[str], str]
) -> dict[str, list[str]]:
    def figure(name: str, row: Any) -> str:
        mean, interval, low, high, count = (
            row[name + part] for part in ("", "_interval", "_low", "_high", "_count")
        )
        count = 1 if name == "start" and low == high else count
        return (
            ""
            if pd.isna(mean)
            else number(figure_text(mean, interval, low, high, int(count), "+" * (name in _SIGNED)))
        )

    shown = [name for name in NAMES if name in ("test_set", "model", "strategy") or table[name].nunique() > 1]
    cells = {name: [escape(cell) for cell in table[name]] for name in shown} | {
        "runs": list(map(str, table.runs))
    }
    for name in (figure for figure in FIGURES if figure in table and table[figure].notna().any()):
        cells[name] = [figure(name, row) for _, row in table.iterrows()]
    return {_HEADERS.get(name, name): column for name, column in cells.items()}
