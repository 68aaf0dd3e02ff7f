"""One table for a paper: pools jobs that differ only in seeds, and pairs the runs of two methods."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tcoh.errors import unknown_choice
from tcoh.report.record import Line
from tcoh.report.results import Job, cases_of
from tcoh.report.summary import half_width

NAMES = ["data", "test_set", "workdir", "model", "strategy"]
FIGURES = ["start", "accuracy", "gain", "held_out", "difference"]
# What footage has besides accuracy. The forgetting is the loss of `home_accuracy`.
MEASURES = ["f1_10", "f1_25", "f1_50", "edit", "online_accuracy", "home_accuracy", "frame_accuracy"]


@dataclasses.dataclass
class _Pool:
    """The lines of one method that differ only in their seeds."""

    job: Job
    names: tuple[str, str, str]
    lines: list[Line]
    runs: list[pd.DataFrame]

    def takes(self, job: Job, line: Line) -> bool:
        ours, theirs = self.lines[0].settings, line.settings
        # A format 1 job lacks the later keys, but a user's own arguments have no default to stand in.
        keys = {
            key
            for key in ours | theirs
            if key.startswith(("arguments.", "search.")) or (key in ours and key in theirs)
        }
        return (
            (_names(line), _data(job)) == (self.names, _data(self.job))
            and all(ours.get(key) == theirs.get(key) for key in keys - {"seed"})
            and all(line.settings["seed"] != theirs["seed"] for line in self.lines)
        )


def compare(jobs: Sequence[Job], against: str | None = None, measure: str = "accuracy") -> pd.DataFrame:
    """A row for each test set and method, with the mean of each of `FIGURES` in percent, and its spread.

    `difference` is the mean, over the runs that both have, of its final accuracy less that of the method
    `against`. By default that is the first method on the same test set or, with one method, the first case
    on the same data set. Another `measure` takes the place of the accuracy.
    """
    pools, rows = _pools(jobs, measure), []
    repeated = pd.Series([pool.names for pool in pools]).duplicated(keep=False).any()
    for pool in pools:
        case, model, strategy = pool.names
        for test_set, runs in pd.concat(pool.runs).groupby("test_set", sort=False):
            names = "; ".join(pool.job.results.descriptions), "/".join(filter(None, [case, test_set]))
            rows.append(
                dict(zip(NAMES, (*names, pool.job.name if repeated else "", model, strategy), strict=True))
                | {
                    "fingerprints": _data(pool.job),
                    "base": (*_data_set(pool.job, pool.lines[0]), test_set),
                    "by_run": runs.set_index(["seed", "run"]),
                    "by_split": pool.job.results.experiment == "places",
                }
            )
    table = pd.DataFrame(rows)
    one_method = len(table.groupby(["workdir", "model", "strategy"])) == 1
    table["label"] = table.test_set if one_method else table.model + "/" + table.strategy
    choices = [table.label, table.strategy, table.workdir, table.test_set.str.rpartition("/")[0]][
        : 4 if one_method else 3
    ]
    table["chosen"] = True if against is None else pd.concat(choices, axis=1).eq(against).any(axis=1)
    if not table.chosen.any():
        raise unknown_choice("--against", str(against), table.label.unique())
    panels = table.groupby(["fingerprints", "base" if one_method else "test_set"], sort=False)
    return pd.DataFrame([_row(row, panel[panel.chosen]) for _, panel in panels for row in panel.itertuples()])


def _row(row: Any, references: pd.DataFrame) -> dict[str, Any]:
    runs, figures = row.by_run, {}
    values = {"accuracy": runs.accuracy}
    if "start" in runs:
        values |= {"start": runs.start, "gain": runs.accuracy - runs.start}
    if "validation" in runs:
        values["held_out"] = runs.accuracy[runs.validation == 0]
    if len(references) and references.index[0] != row.Index:
        reference = references.iloc[0]
        values["difference"] = (runs.accuracy - reference.by_run.accuracy).dropna()
        figures = {"against": f"{reference.workdir}: ".removeprefix(": ") + reference.label}
    seeds = runs.index.get_level_values("seed").nunique()
    counts = {
        "seeds": seeds,
        "runs": runs.index.get_level_values("run").nunique() if row.by_split else len(runs),
    }
    # A split is the same footage under every seed, and the runs of a seed have one start. Each counts once.
    if row.by_split or (seeds > 1 and "start" in runs):
        values = {
            name: series.groupby(level="run" if row.by_split else "seed").mean()
            for name, series in values.items()
        }
    if "difference" in values:
        figures["pairs"] = len(values["difference"])
    for name, series in values.items():
        spread = {"interval": half_width(series), "low": series.min(), "high": series.max()}
        figures |= {name: 100 * series.mean(), f"{name}_count": len(series)}
        figures |= {f"{name}_{part}": 100 * value for part, value in spread.items()}
    return {name: getattr(row, name) for name in NAMES} | counts | figures


def _pools(jobs: Sequence[Job], measure: str) -> list[_Pool]:
    pools: list[_Pool] = []
    for job in jobs:
        curves = job.results.curves
        if measure not in (choices := [name for name in ("accuracy", *MEASURES) if name in curves]):
            raise unknown_choice("--measure", measure, choices)
        curves = curves.assign(accuracy=curves[measure])
        groups = dict(list(curves.groupby([cases_of(curves), "model", "strategy"])))
        for line in (line for line in job.record.lines if line.names in groups):
            if not (pool := next((candidate for candidate in pools if candidate.takes(job, line)), None)):
                pools.append(pool := _Pool(job, _names(line), [], []))
            pool.lines.append(line)
            pool.runs.append(
                _runs(groups[line.names], job.results.experiment).assign(seed=line.settings["seed"])
            )
    return pools


def _runs(curves: pd.DataFrame, experiment: str) -> pd.DataFrame:
    """A row for each test set and run, with its last accuracy and, after tuning, its first."""
    if experiment == "baseline":  # The folds of one training are no runs of their own.
        return curves.groupby("run", as_index=False).accuracy.mean().assign(test_set="test")
    curves = curves.assign(test_set=curves.test_set.str.rpartition("/")[2])
    first, last = (curves[curves.batch == batch] for batch in (curves.batch.min(), curves.batch.max()))
    if experiment == "semi_supervised":
        return last
    return last.merge(first[["test_set", "run", "accuracy"]].rename(columns={"accuracy": "start"}))


def _names(line: Line) -> tuple[str, str, str]:
    """Without any swept seed."""
    return re.sub(r"(^| )seed=\d+(?= |$)", "", line.case).strip(), line.model, line.strategy


def _data_set(job: Job, line: Line) -> tuple[str, ...]:
    """Tells a job's data sets apart. The folder is not among a line's settings, as it may move."""
    cases = job.record.config.get("cases", {})
    case = max((name for name in cases if f"{line.case} ".startswith(f"{name} ")), key=len, default="")
    swept = re.search(r"data\.folder=(.*?)(?= [\w.]+=|$)", line.case)
    folder = swept[1] if swept else cases.get(case, {}).get("data.folder", "")
    return folder, *(line.settings.get(key, "") for key in ("data.name", "data.task"))


def _data(job: Job) -> tuple[str, ...]:
    return tuple(data_set["fingerprint"] for data_set in job.record.data)
