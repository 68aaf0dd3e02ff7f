"""A job's folder: its record, and the finished parts from which it resumes."""

import contextlib
import importlib.metadata
import json
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import yaml
from filelock import FileLock, Timeout

from tcoh.errors import InputError
from tcoh.experiments.config.reading import Experiment, flatten, parse_experiment
from tcoh.experiments.protocol import Tables
from tcoh.report.render import write_report
from tcoh.report.results import FORMAT_VERSION, RECORD, TABLES, read_record, read_results, write_tables
from tcoh.scale.buckets import Folder
from tcoh.storage import write_atomically

_PACKAGES = ("tcoh", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn")
_OUTPUTS = (
    "config.yaml",
    *TABLES,
    "summary.md",
    "curves.png",
    "memory.png",
    "parts",
    "checkpoints",
    "tensorboard",
)


def fetch_and_check(folder: Folder, experiment: Experiment) -> None:
    """Brings any earlier work from a bucket, and refuses a folder that the job may not use."""
    folder.pull(RECORD, *_OUTPUTS)
    _check_config(folder.path, experiment)


def _check_config(workdir: Path, experiment: Experiment) -> None:
    """Refuses a folder that holds another config's results, or files that the job would overwrite."""
    if workdir.exists() and not workdir.is_dir():
        raise InputError(f"--workdir={workdir} is a file, not a folder")
    if not (workdir / RECORD).exists():
        if taken := [name for name in _OUTPUTS if (workdir / name).exists()]:
            raise InputError(f"{workdir} holds {taken[0]} but no {RECORD}. Choose another --workdir.")
        return
    recorded = read_record(workdir)["config"]
    try:  # Keys that are newer than the record take their defaults.
        before, now = _settings(parse_experiment(recorded)), _settings(experiment)
    except InputError as error:
        raise InputError(f"{workdir / RECORD} is damaged, or needs a newer tcoh: {error}") from error
    differing = [key for key in now if key in before and before[key] != now[key]]
    if changed := [f"{key} was {before[key]}, not {now[key]}" for key in differing[:5]]:
        raise InputError(
            f"{workdir} holds the results of another config: {'; '.join(changed)}. Choose another --workdir."
        )


@contextlib.contextmanager
def claim(folder: Folder, experiment: Experiment, data: list[dict[str, Any]]) -> Iterator[None]:
    """Holds the folder for one job, and records the job unless it is a resumed one.

    `data` describes each benchmark that the job uses.
    """
    workdir = folder.path
    workdir.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(FileLock(workdir / ".lock", blocking=False))
        except Timeout as error:
            raise InputError(f"another job is running in {workdir}") from error
        _check_config(workdir, experiment)
        record: dict[str, Any] = {
            "format": FORMAT_VERSION,
            "config": experiment.to_dict(),
            "data": data,
            "environments": [],
        }
        if (workdir / RECORD).exists():
            record = read_record(workdir)
        if [each["fingerprint"] for each in record["data"]] != [each["fingerprint"] for each in data]:
            raise InputError(
                f"{workdir} was run on other data. Check --data_dir, or choose another --workdir."
            )
        if (environment := _environment()) not in record["environments"]:
            record["environments"].append(environment)
            write_atomically(workdir / RECORD, json.dumps(record, indent=2) + "\n")
        write_atomically(workdir / "config.yaml", yaml.safe_dump(experiment.to_dict(), sort_keys=False))
        (workdir / "parts").mkdir(exist_ok=True)
        folder.push()
        try:
            yield
        except InputError:
            if not [*workdir.glob("parts/*"), *workdir.glob("checkpoints/*"), *workdir.glob("*.csv")]:
                _release(workdir)
            raise


def load_parts(folder: Folder, names: list[str]) -> dict[str, Tables]:
    """Those of the named runs that have finished."""
    parts = {}
    for name in names:
        if (path := folder.path / "parts" / f"{name}.json").exists():
            try:
                parts[name] = json.loads(path.read_bytes())
                float(parts[name]["curves"][0]["accuracy"])
            except (ValueError, TypeError, LookupError) as error:
                raise InputError(f"{path} is damaged. Delete it, and that run will start again.") from error
    return parts


def save_parts(folder: Folder, parts: dict[str, Tables]) -> None:
    """Marks runs as finished."""
    for name, part in parts.items():
        write_atomically(folder.path / "parts" / f"{name}.json", json.dumps(part))
    folder.push()


def scratch(folder: Folder, label: str) -> tuple[Path, Path]:
    """The places of a training's checkpoint and of its TensorBoard logs."""
    return folder.path / "checkpoints" / f"{label}.msgpack", folder.path / "tensorboard" / label


def finish(folder: Folder, tables: Tables) -> str:
    """Writes the tables, the summary and the plots, and returns the summary."""
    write_tables(folder.path, tables)
    summary = write_report(read_results([folder.path]), folder.path)
    folder.push()
    return summary


def _release(workdir: Path) -> None:
    """Lets the corrected command use the folder of a job that was refused before it had any result."""
    for name in ("parts", "checkpoints", "tensorboard"):
        shutil.rmtree(workdir / name, ignore_errors=True)
    for name in ("config.yaml", RECORD):
        (workdir / name).unlink(missing_ok=True)


def _settings(experiment: Experiment) -> dict[str, Any]:
    cases = {
        f"{name}: {key}".removeprefix(": "): value
        for name, config in experiment.resolved().items()
        for key, value in flatten(config.to_dict()).items()
        if key != "chunk"  # A job may resume on other hardware.
    }
    return {"the list of cases": list(experiment.cases), "the sweep": list(experiment.sweep.items()), **cases}


def _environment() -> dict[str, Any]:
    device = jax.devices()[0]
    return {
        "python": platform.python_version(),
        "versions": {name: importlib.metadata.version(name) for name in _PACKAGES},
        "system": f"{platform.system()} {platform.machine()}",
        "device": {"platform": device.platform, "kind": device.device_kind, "count": jax.device_count()},
        "processes": jax.process_count(),
    }
