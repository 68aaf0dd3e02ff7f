"""The files of a workdir that hold results."""

import json
from pathlib import Path
from typing import Any

from tcoh.errors import InputError

FORMAT_VERSION = 1
RECORD = "record.json"
CURVE_COLUMNS = ["model", "strategy", "test_set", "run", "batch", "accuracy"]
BATCH_COLUMNS = ["model", "strategy", "case", "run", "batch"]
BATCH_COLUMNS += ["used", "undecided", "cuts", "entropy", "balance", "guard"]


def read_record(workdir: Path) -> dict[str, Any]:
    """The resolved config, data and environments of a job."""
    path = workdir / RECORD
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT_VERSION:
            raise InputError(f"{path} has format {record['format']}, which needs a newer tcoh")
        return {key: record[key] for key in ("format", "config", "data", "environments")}
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not the record of a tcoh job") from error
