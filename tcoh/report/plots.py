"""Plots of accuracy, with its spread."""

import io
import itertools
import textwrap
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tcoh.report.summary import FEWEST_FOR_INTERVAL, half_width

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#000000", "#999999", "#56B4E9", "#D55E00", "#009E73", "#CC79A7", "#0072B2", "#E69F00")
_LINES = {"o": "-", "s": "--", "^": ":"}
PLAIN_TEXT: Any = {"text.parse_math": False}


def png(figure: Figure) -> bytes:
    """A figure as the bytes of a PNG file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _grid(panels: int) -> tuple[int, int]:
    columns = 2 if panels == 4 else min(panels, 3)
    return -(-panels // columns), columns


@mpl.rc_context(PLAIN_TEXT)
def plot_curves(curves: pd.DataFrame, title: str, across: str, *, log: bool = False) -> bytes:
    """One panel for each test set, and one line for each method or, if there is only one, for each case."""
    case, _, test_set = (part for _, part in curves.test_set.str.rpartition("/").items())
    if case.nunique() > 1 and len(curves.groupby(["model", "strategy"])) == 1:
        curves = curves.assign(strategy=case, test_set=curves.strategy + " on " + test_set)
    panels = curves.groupby("test_set", sort=False)
    rows, columns = _grid(len(panels))
    figure = Figure(figsize=(4.4 * columns + 2.2, 3.2 * rows + 0.9), layout="constrained")
    methods = list(dict.fromkeys(zip(curves.model, curves.strategy, strict=True)))
    styles = dict(zip(methods, itertools.cycle(itertools.product("os^", _COLOURS))))
    legend = {}
    for place, (test_set, tested) in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, place, title=test_set, xlabel=across, ylabel="accuracy, %")
        for method, curve in tested.groupby(["model", "strategy"], sort=False):
            by_batch = (100 * curve.accuracy).groupby(curve.batch)
            mean, margin = by_batch.mean(), by_batch.agg(half_width)
            is_few = by_batch.size().max() < FEWEST_FOR_INTERVAL
            edges = (by_batch.min(), by_batch.max()) if is_few else (mean - margin, mean + margin)
            marker, colour = styles[method]
            label = " ".join(method) if curves.model.nunique() > 1 else method[1]
            (legend[label],) = axes.plot(
                mean, color=colour, marker=marker, markersize=3, linestyle=_LINES[marker]
            )
            axes.fill_between(
                mean.index,
                *(edge.clip(0, 100) for edge in edges),
                color=colour,
                alpha=0.18,
                linewidth=0,
            )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if log:
            axes.set_xscale("log")
            axes.set_xticks(sizes := tested.batch.unique(), map(str, sizes))
            axes.minorticks_off()
        axes.grid(alpha=0.25)
    figure.legend(list(legend.values()), list(legend), loc="outside right center", frameon=False)
    figure.suptitle(textwrap.fill(title, int(12 * figure.get_figwidth())), fontsize=10)
    return png(figure)


@mpl.rc_context(PLAIN_TEXT)
def plot_splits(curves: pd.DataFrame, title: str) -> bytes:
    """A panel for each test set, and a row for each method: its start, its end, and each split's end."""
    panels, methods = curves.groupby("test_set", sort=False), len(curves.groupby(["model", "strategy"]))
    rows, columns = _grid(len(panels))
    figure = Figure(figsize=(5.2 * columns + 1, (0.28 * methods + 1) * rows + 1), layout="constrained")
    for place, (test_set, tested) in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, place, title=test_set, xlabel="balanced accuracy, %")
        names = tested.model + "/" + tested.strategy
        heights, percent = pd.Series(pd.factorize(names)[0], tested.index), 100 * tested.accuracy
        is_end = tested.batch == tested.batch.max()
        starts, ends = (percent[chosen].groupby(heights).mean() for chosen in (~is_end, is_end))
        axes.hlines(ends.index, starts, ends, color=_COLOURS[1], linewidth=1)
        marks = [
            *axes.plot(starts, starts.index, "o", color=_COLOURS[1], markerfacecolor="white", label="start"),
            *axes.plot(percent[is_end], heights[is_end], "|", color=_COLOURS[6], label="end of a split"),
            *axes.plot(ends, ends.index, "o", color=_COLOURS[3], label="mean end"),
        ]
        axes.set_yticks(ends.index, names.unique())
        axes.set_ylim(len(ends) - 0.5, -0.5)
        axes.grid(axis="x", alpha=0.25)
    figure.legend(handles=marks, loc="outside lower center", ncols=len(marks), frameon=False)
    figure.suptitle(textwrap.fill(title, int(12 * figure.get_figwidth())), fontsize=10)
    return png(figure)
