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
from ml_collections import ConfigDict

from tcoh.errors import InputError
from tcoh.experiments.config import flatten, with_overrides
from tcoh.experiments.settings import defaults
from tcoh.report.results import FORMAT_VERSION, RECORD, read_record
from tcoh.storage import write_atomically

_PACKAGES = ("tcoh", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn")
_OUTPUTS = ("config.yaml", "curves.csv", "summary.md", "curves.png", "parts")


def check_config(workdir: Path, config: ConfigDict) -> None:
    """Refuses a folder that holds another config's results, or files that the job would overwrite."""
    if workdir.exists() and not workdir.is_dir():
        raise InputError(f"--workdir={workdir} is a file, not a folder")
    if not (workdir / RECORD).exists():
        if taken := [name for name in _OUTPUTS if (workdir / name).exists()]:
            raise InputError(f"{workdir} holds {taken[0]} but no {RECORD}. Choose another --workdir.")
        return
    # Keys that are newer than the record take their defaults.
    before = flatten(with_overrides(defaults(), read_record(workdir)["config"]).to_dict())
    now = flatten(config.to_dict())
    if changed := [f"{key} was {before[key]}, not {now[key]}" for key in now if before[key] != now[key]]:
        raise InputError(
            f"{workdir} holds the results of another config: {'; '.join(changed)}. Choose another --workdir."
        )


@contextlib.contextmanager
def claim(workdir: Path, config: ConfigDict, data: dict[str, Any]) -> Iterator[None]:
    """Holds the folder for one job, and records the job unless it is a resumed one."""
    workdir.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(FileLock(workdir / ".lock", blocking=False))
        except Timeout as error:
            raise InputError(f"another job is running in {workdir}") from error
        check_config(workdir, config)
        record = {"format": FORMAT_VERSION, "config": config.to_dict(), "data": data, "environments": []}
        if (workdir / RECORD).exists():
            record = read_record(workdir)
        if record["data"]["fingerprint"] != data["fingerprint"]:
            raise InputError(
                f"{workdir} was run on other data. Check --data_dir, or choose another --workdir."
            )
        if (environment := _environment()) not in record["environments"]:
            record["environments"].append(environment)
            write_atomically(workdir / RECORD, json.dumps(record, indent=2) + "\n")
        write_atomically(workdir / "config.yaml", yaml.safe_dump(config.to_dict()))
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


def _environment() -> dict[str, Any]:
    device = jax.devices()[0]
    return {
        "python": platform.python_version(),
        "versions": {name: importlib.metadata.version(name) for name in _PACKAGES},
        "system": f"{platform.system()} {platform.machine()}",
        "device": {"platform": device.platform, "kind": device.device_kind, "count": jax.device_count()},
    }
