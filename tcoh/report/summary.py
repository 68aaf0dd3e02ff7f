"""Means over runs with their spread, and the tables of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit  # Student's quantile. scipy.stats takes most of a second to import.
from tabulate import tabulate

from tcoh.report.results import KEYS

_CURVE = ["test_set", "model", "strategy"]
_NAMES = ["test set", "model", "strategy"]
FEWEST_FOR_INTERVAL = 5  # With fewer values an interval is too wide to tell anything, so the range is given.
SPREAD = "with 95 % intervals or, for fewer than five, the range"
ONE_START = "The runs share one start, so the spread leaves out that of the start. Sweep `seed` to cover it."


def half_width(values: pd.Series) -> float:
    """Half the width of the 95 % Student t interval of the mean. NaN for a single value."""
    return float(stdtrit(len(values) - 1, 0.975) * values.sem()) if len(values) > 1 else np.nan


def gain_table(curves: pd.DataFrame) -> str:
    """Accuracy after the first and last batches, and the gain, in percent."""
    rows = []
    for names, curve in _each_curve(curves):
        start, end = _ends(curve, "accuracy")
        rows.append([*names, start_text(start), mean_text(end), mean_text(end - start, "+")])
    return _table(rows, [*_NAMES, "start", "end", "gain"])


def split_table(curves: pd.DataFrame) -> str:
    """The same for footage, with the worst split, and paired differences from SST-P or the first method."""
    rows = []
    for _, tested in curves.groupby("test_set", sort=False):
        methods = dict(_each_curve(tested))
        against = next((names for names in methods if names[1:] == ("kernel", "sst_p")), next(iter(methods)))
        for names, curve in methods.items():
            (start, end), odd = _ends(curve, "accuracy"), curve.run[curve.validation == 0].unique()
            difference = (end - _ends(methods[against], "accuracy")[1]).dropna()
            figures = [
                start_text(start),
                mean_text(end),
                mean_text(end - start, "+"),
                _number((end - start).min(), "+"),
            ]
            rows.append(
                [
                    *names,
                    len(end),
                    *figures,
                    mean_text(end[odd]),
                    mean_text(difference, "+") * (names != against),
                ]
            )
    return _table(
        rows,
        [*_NAMES, "splits", "start", "end", "gain", "worst gain", "end, odd splits", "paired difference"],
    )


def footage_table(curves: pd.DataFrame) -> str:
    """The other measures on footage: of segments at the end, online, and what the labelled place lost."""
    if "edit" not in curves:
        return ""
    rows = []
    for names, curve in _each_curve(curves):
        f1 = " / ".join(f"{_ends(curve, f'f1_{overlap}')[1].mean():.1f}" for overlap in (10, 25, 50))
        online = mean_text(_ends(curve, "online_accuracy")[1].dropna()) if "online_accuracy" in curve else ""
        before, after = _ends(curve, "home_accuracy")
        rows.append([*names, f1, mean_text(_ends(curve, "edit")[1]), online, mean_text(before - after, "+")])
    return _table(rows, [*_NAMES, "segmental F1 at 10 / 25 / 50", "edit score", "online", "forgetting"])


def measure_table(curves: pd.DataFrame) -> str:
    """A tuning's other measures at its start and end, and the spread of its accuracy across runs."""
    if "sequence_accuracy" not in curves:
        return ""
    rows = []
    for names, curve in _each_curve(curves):
        start, end = (curve[curve.batch == batch] for batch in (curve.batch.min(), curve.batch.max()))
        spread = 100 * curve[curve.batch > 1].groupby("batch").accuracy.std().mean()
        clips, first = (
            f"{100 * start[name].mean():.1f} → {mean_text(100 * end[name])}"
            for name in ("sequence_accuracy", "first_batch_accuracy")
        )
        entropy = f"{start.entropy.mean():.2f} → {end.entropy.mean():.2f}"
        rows.append([*names, clips, first, entropy, "" if np.isnan(spread) else f"{spread:.2f}"])
    return _table(rows, [*_NAMES, "whole clips", "first batch", "entropy, bits", "spread"])


def error_table(curves: pd.DataFrame) -> str:
    """Accuracy and error at the last evaluation, in percent."""
    rows = []
    for names, curve in _each_curve(curves):
        last = 100 * curve[curve.batch == curve.batch.max()].accuracy
        rows.append([*names, mean_text(last), mean_text(100 - last)])
    return _table(rows, [*_NAMES, "accuracy", "error"])


def search_table(search: pd.DataFrame) -> str:
    """The settings that each method was given."""
    rows = [
        {"case": case, "model": model, "strategy": strategy, "tried": len(tried)}
        | {"best on the even splits": ", ".join(tried.settings[tried.chosen == 1])}
        for (case, model, strategy), tried in search.groupby(["case", "model", "strategy"], sort=False)
    ]
    return _table(
        [{k: v for k, v in row.items() if k != "case" or search.case.any()} for row in rows], "keys"
    )


def missing_report(missing: list[str]) -> str:
    """Says what a job that was stopped has still to run."""
    return f"Not finished. Missing: {'; '.join(missing)}." if missing else ""


def without_folds(curves: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Makes a baseline's `test_set` its case, and says what its `run` now counts.

    Folds are averaged within each run. With only one run, they stand in for runs.
    """
    case, _, fold = (part for _, part in curves.test_set.str.rpartition("/").items())
    if curves.run.nunique() == 1:
        return curves.assign(test_set=case, run=fold), "folds of one training"
    return curves.assign(test_set=case).groupby(KEYS, sort=False).accuracy.mean().reset_index(), "trainings"


def size_table(curves: pd.DataFrame) -> str:
    """A row for each training size and a column for each model."""
    rows = [
        {"patterns a class": size, **({} if case in ("", str(size)) else {"case": case})}
        | {
            model: mean_text(100 * of_model.accuracy)
            for model, of_model in sized.groupby("model", sort=False)
        }
        for (case, size), sized in curves.groupby(["test_set", "batch"], sort=False)
    ]
    return _table(rows, "keys")


def caption(
    curves: pd.DataFrame, descriptions: list[str], repeats: str = "runs", score: str = "Accuracy"
) -> str:
    """Says what the data and the figures are."""
    counts = curves.groupby(_CURVE).run.nunique()
    runs = " to ".join(dict.fromkeys(map(str, (counts.min(), counts.max()))))
    figures = f"one {repeats[:-1]}" if runs == "1" else f"means of {runs} {repeats}, {SPREAD}"
    return f"{'; '.join(dict.fromkeys(descriptions))}. {score} in %: {figures}."


def divergence_report(curves: pd.DataFrame) -> str:
    """A line for each method whose outputs stopped being finite."""
    broken = curves[curves.entropy.isna()] if "entropy" in curves else curves[:0]
    return "\n\n".join(
        f"{model}/{strategy} diverged in {curve.run.nunique()} of its runs on {test_set}, so its accuracy "
        "there means nothing. Lower its learning rate."
        for (test_set, model, strategy), curve in _each_curve(broken)
    )


def guard_report(batches: pd.DataFrame) -> str:
    """A line for each method whose guard took a batch back, or one saying that none did."""
    guarded = batches[batches.guard != "off"]
    lines = []
    for names, log in guarded.groupby(["case", "model", "strategy"], sort=False):
        drift, collapse = ((log.guard == verdict).sum() for verdict in ("drift", "collapse"))
        if drift or collapse:
            counts = f"{drift} for drift and {collapse} for collapse, of {len(log)}"
            lines.append(f"Batches that the guard took back from {'/'.join(filter(None, names))}: {counts}.")
    return "\n\n".join(lines) or ("The guard took back no batch." if len(guarded) else "")


def mean_text(values: pd.Series, sign: str = "") -> str:
    """The mean with its spread, as in `91.8 ± 0.3` or `91.8 (91.5 to 92.0)`."""
    return figure_text(values.mean(), half_width(values), values.min(), values.max(), len(values), sign)


def figure_text(mean: float, interval: float, low: float, high: float, count: int, sign: str = "") -> str:
    """A mean of `count` values, which lie from `low` to `high`."""
    if count < 2:
        return _number(mean, sign) * count
    if count < FEWEST_FOR_INTERVAL:
        return f"{_number(mean, sign)} ({_number(low, sign)} to {_number(high, sign)})"
    return f"{_number(mean, sign)} ± {interval:.1f}"


def start_text(values: pd.Series) -> str:
    """A start that all the runs share has no spread."""
    return mean_text(values if values.nunique() > 1 else values[:1])


def _number(value: float, sign: str) -> str:
    return f"{round(value, 1) + 0:{sign}.1f}"


def _ends(curve: pd.DataFrame, measure: str) -> tuple[pd.Series, pd.Series]:
    """Each run's value after the first batch and after the last, in percent."""
    by_run = 100 * curve.pivot(index="run", columns="batch", values=measure)
    return by_run.iloc[:, 0], by_run.iloc[:, -1]


def _each_curve(curves: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Each method's rows on each test set, a test set at a time."""
    for _, tested in curves.groupby("test_set", sort=False):
        yield from tested.groupby(_CURVE, sort=False)


def _table(rows: list[Any], headers: list[str] | str) -> str:
    def cell(value: Any) -> str:
        return " ".join(str(value).split()).replace("|", r"\|")

    safe = [{k: cell(v) for k, v in row.items()} if isinstance(row, dict) else map(cell, row) for row in rows]
    return tabulate(safe, headers, tablefmt="github", disable_numparse=True)
