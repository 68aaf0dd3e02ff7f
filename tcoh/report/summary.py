"""Means over runs with their 95 % intervals, and the table of them."""

import numpy as np
import pandas as pd
from scipy import stats
from tabulate import tabulate


def half_width(values: pd.Series) -> float:
    """Half the width of the 95 % Student t interval of the mean. NaN for a single value."""
    return float(stats.t.ppf(0.975, len(values) - 1) * values.sem()) if len(values) > 1 else np.nan


def summary_table(curves: pd.DataFrame) -> str:
    """Accuracy after the first and last batches, and the gain, as a Markdown table in percent."""
    rows = []
    for test_set, tested in curves.groupby("test_set", sort=False):
        for method, curve in tested.groupby(["model", "strategy"], sort=False):
            by_run = 100 * curve.pivot(index="run", columns="batch", values="accuracy")
            start, end = by_run.iloc[:, 0], by_run.iloc[:, -1]
            rows.append(
                [test_set, *method, f"{start.mean():.1f}", mean_text(end), mean_text(end - start, "+")]
            )
    headers = ["test set", "model", "strategy", "start", "end", "gain"]
    return tabulate(rows, headers, tablefmt="github", disable_numparse=True)


def caption(curves: pd.DataFrame, descriptions: list[str]) -> str:
    """Says what the data and the figures are."""
    runs = curves.run.nunique()
    figures = f"means of {runs} runs, with 95 % intervals" if runs > 1 else "one run"
    return f"{'; '.join(dict.fromkeys(descriptions))}. Accuracy in %: {figures}."


def guard_report(batches: pd.DataFrame) -> str:
    """A line for each method whose guard took a batch back, or one saying that none did."""
    guarded = batches[batches.guard != "off"]
    lines = []
    for names, log in guarded.groupby(["case", "model", "strategy"], sort=False):
        drift, collapse = ((log.guard == verdict).sum() for verdict in ("drift", "collapse"))
        if drift or collapse:
            counts = f"{drift} for drift and {collapse} for collapse, of {len(log)}"
            lines.append(
                f"\nBatches that the guard took back from {'/'.join(filter(None, names))}: {counts}.\n"
            )
    return "".join(lines) or ("\nThe guard took back no batch.\n" if len(guarded) else "")


def mean_text(values: pd.Series, sign: str = "") -> str:
    """The mean with its interval, as in `91.8 ± 0.3`."""
    interval = f" ± {half_width(values):.1f}" if len(values) > 1 else ""
    return f"{values.mean():{sign}.1f}{interval}"
