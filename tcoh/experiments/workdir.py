"""A job's folder: its record, and the finished parts from which it resumes."""

import contextlib
import importlib.metadata
import json
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import yaml
from filelock import FileLock, Timeout

from tcoh.errors import InputError
from tcoh.experiments.config import Experiment, flatten, parse_experiment
from tcoh.report.results import FORMAT_VERSION, RECORD, read_record
from tcoh.storage import write_atomically

_PACKAGES = ("tcoh", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn")
_OUTPUTS: tuple[str, ...] = (
    "config.yaml",
    "curves.csv",
    "measures.csv",
    "batches.csv",
    "summary.md",
    "curves.png",
    "parts",
)
_OUTPUTS += ("memory.csv", "memory.png", "checkpoints", "tensorboard")


def check_config(workdir: Path, experiment: Experiment) -> None:
    """Refuses a folder that holds another config's results, or files that the job would overwrite."""
    if workdir.exists() and not workdir.is_dir():
        raise InputError(f"--workdir={workdir} is a file, not a folder")
    if not (workdir / RECORD).exists():
        if taken := [name for name in _OUTPUTS if (workdir / name).exists()]:
            raise InputError(f"{workdir} holds {taken[0]} but no {RECORD}. Choose another --workdir.")
        return
    # Keys that are newer than the record take their defaults.
    before, now = (_settings(each) for each in (parse_experiment(read_record(workdir)["config"]), experiment))
    differing = [key for key in now if key in before and before[key] != now[key]]
    if changed := [f"{key} was {before[key]}, not {now[key]}" for key in differing[:5]]:
        raise InputError(
            f"{workdir} holds the results of another config: {'; '.join(changed)}. Choose another --workdir."
        )


@contextlib.contextmanager
def claim(workdir: Path, experiment: Experiment, data: list[dict[str, Any]]) -> Iterator[None]:
    """Holds the folder for one job, and records the job unless it is a resumed one.

    `data` describes each benchmark that the job uses.
    """
    workdir.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(FileLock(workdir / ".lock", blocking=False))
        except Timeout as error:
            raise InputError(f"another job is running in {workdir}") from error
        check_config(workdir, experiment)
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
        yield


def load_part(workdir: Path, name: str) -> Any:
    """A finished part of the job, or None."""
    path = workdir / "parts" / f"{name}.json"
    if not path.exists():
        return None
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged. Delete it, and that part of the job will run again.") from error


def save_part(workdir: Path, name: str, part: Any) -> None:
    """Marks a part of the job as finished."""
    write_atomically(workdir / "parts" / f"{name}.json", json.dumps(part))


def scratch(workdir: Path, label: str) -> tuple[Path, Path]:
    """The places of a training's checkpoint and of its TensorBoard logs."""
    return workdir / "checkpoints" / f"{label}.msgpack", workdir / "tensorboard" / label


def _settings(experiment: Experiment) -> dict[str, Any]:
    cases = {
        f"{name}: {key}".removeprefix(": "): value
        for name, config in experiment.resolved().items()
        for key, value in flatten(config.to_dict()).items()
    }
    return {"the list of cases": list(experiment.cases), **cases}


def _environment() -> dict[str, Any]:
    device = jax.devices()[0]
    return {
        "python": platform.python_version(),
        "versions": {name: importlib.metadata.version(name) for name in _PACKAGES},
        "system": f"{platform.system()} {platform.machine()}",
        "device": {"platform": device.platform, "kind": device.device_kind, "count": jax.device_count()},
    }
