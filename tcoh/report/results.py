"""The files of a workdir that hold results."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tcoh.errors import InputError
from tcoh.report.text import spreadsheet_safe
from tcoh.storage import write_atomically

FORMAT_VERSION = 1
RECORD = "record.json"
TABLES = ("curves.csv", "measures.csv", "batches.csv", "memory.csv")
KEYS = ["model", "strategy", "test_set", "run", "batch"]
_TEXT = dict.fromkeys(["model", "strategy", "test_set", "case", "guard", "matrix"], str)
_MEASURES = ["sequence_accuracy", "entropy", "first_batch_accuracy"]
_MATRICES = 4  # In a snapshot of a memory.
_OPTIONAL = {
    "batches": ["model", "strategy", "case", "guard"],
    "memory": ["model", "strategy", "case", "batch", "matrix", "row", "column", "value"],
}


class Results(NamedTuple):
    """What a report is drawn from.

    Attributes:
        experiment: The kind of experiment.
        descriptions: One for each data set.
        curves: `curves.csv`, joined with any `measures.csv`.
        batches: `batches.csv`, which is empty unless the experiment is incremental.
        memory: `memory.csv`, which is empty unless MA-DNN was trained.
    """

    experiment: str
    descriptions: list[str]
    curves: pd.DataFrame
    batches: pd.DataFrame
    memory: pd.DataFrame


def read_record(workdir: Path) -> dict[str, Any]:
    """The resolved config, data and environments of a job."""
    path = workdir / RECORD
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT_VERSION:
            raise InputError(f"{path} has format {record['format']}, which needs a newer tcoh")
        described = all({"description", "fingerprint"} <= set(each) for each in record["data"])
        if not (described and record["data"] and isinstance(record["config"], dict)):
            raise TypeError
        return {key: record[key] for key in ("format", "config", "data", "environments")}
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not the record of a tcoh job") from error


def write_tables(workdir: Path, rows: Mapping[str, list[dict[str, Any]]]) -> None:
    """Writes each table as CSV. Whatever the curves hold beside their accuracy goes to `measures.csv`."""
    tables = {name: pd.DataFrame(some) for name, some in rows.items()}
    curves = tables.pop("curves")
    curves["test_set"] = curves.pop("case").map(lambda case: case and f"{case}/") + curves.test_set
    tables["measures"] = curves[KEYS + [name for name in curves if name not in (*KEYS, "accuracy")]]
    tables["curves"] = curves[[*KEYS, "accuracy"]]  # Last, as it marks the job as finished.
    for name, table in tables.items():
        text = table.map(spreadsheet_safe).to_csv(index=False, lineterminator="\n")
        write_atomically(workdir / f"{name}.csv", text)


def read_results(workdirs: Sequence[Path]) -> Results:
    """One finished job, or several of one kind. With several, each model is named after its workdir."""
    jobs = [_read_job(workdir) for workdir in workdirs]
    for workdir, job in zip(workdirs, jobs, strict=True):
        if job.experiment != jobs[0].experiment:
            raise InputError(
                f"{workdirs[0]} is of the experiment {jobs[0].experiment} and {workdir} of {job.experiment}, "
                "so they cannot be compared"
            )
        distinct_names = len({each.name for each in workdirs}) == len(workdirs)
        for table in job[2:] if len(jobs) > 1 else ():
            table["model"] = f"{workdir.name if distinct_names else workdir}: " + table.model
    return Results(
        jobs[0].experiment,
        [description for job in jobs for description in job.descriptions],
        *(pd.concat(tables, ignore_index=True) for tables in zip(*(job[2:] for job in jobs), strict=True)),
    )


def _read_job(workdir: Path) -> Results:
    if not (workdir / RECORD).exists():
        raise InputError(f"{workdir} is not a workdir: it has no {RECORD}")
    record = read_record(workdir)
    if not (workdir / "curves.csv").exists():
        raise InputError(f"the job in {workdir} has not finished. Run its command again to resume it.")
    curves = _read_table(workdir / "curves.csv", [*KEYS, "accuracy"])
    experiment = record["config"].get("experiment", "incremental")
    if (path := workdir / "measures.csv").exists():
        measures = _read_table(path, KEYS + (_MEASURES if experiment == "incremental" else []))
        joined = curves.merge(measures, on=KEYS)
        if len(joined) < len(curves):
            raise InputError(f"{path} is damaged: it lacks a row of curves.csv")
        if len(joined) < len(measures):
            raise InputError(f"{workdir / 'curves.csv'} is damaged: it lacks a row of measures.csv")
        curves = joined
    if curves.empty or curves.duplicated(KEYS).any():
        raise InputError(f"{workdir / 'curves.csv'} is damaged: it has no rows, or a row twice")
    if not _is_full_grid(curves, ["model", "strategy", "test_set"], ["run", "batch"]):
        raise InputError(f"{workdir / 'curves.csv'} is damaged: one of its runs lacks a batch")
    batches, memory = [
        _read_table(path, columns)
        if (path := workdir / f"{name}.csv").exists()
        else pd.DataFrame(columns=columns)
        for name, columns in _OPTIONAL.items()
    ]
    snapshot = ["model", "strategy", "case", "batch"]
    whole = (memory.groupby(snapshot).matrix.nunique() == _MATRICES).all()
    if not (whole and _is_full_grid(memory, [*snapshot, "matrix"], ["row", "column"])):
        raise InputError(f"{workdir / 'memory.csv'} is damaged: it lacks a part of a matrix")
    descriptions = [each["description"] for each in record["data"]]
    return Results(experiment, descriptions, curves, batches, memory)


def _is_full_grid(table: pd.DataFrame, by: list[str], axes: list[str]) -> bool:
    groups = table.groupby(by)
    return bool((groups[axes].nunique().prod(axis=1) == groups.size()).all())


def _read_table(path: Path, columns: list[str]) -> pd.DataFrame:
    try:
        with path.open("rb") as file:
            table = pd.read_csv(file, dtype=_TEXT, keep_default_na=False)
        if missing := [name for name in columns if name not in table]:
            raise ValueError(f"it has no comma-separated column {missing[0]}")
        return table.assign(**{name: pd.to_numeric(table[name]) for name in table if name not in _TEXT})
    except ValueError as error:
        raise InputError(f"{path} cannot be read: {error}") from error
