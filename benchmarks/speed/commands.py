"""Runs and measures whole commands, start-up included."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

TCOH = (sys.executable, "-m", "tcoh")
# A child's peak counts what its parent held at the fork, so a small process starts it.
_STARTER = """import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(bool(status))"""


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


def cost_of(*command: object) -> Cost:
    done = subprocess.run(
        [sys.executable, "-c", _STARTER, *map(str, command)], check=True, stdout=subprocess.PIPE
    )
    return Cost(*map(float, done.stdout.split()))


def forget_features() -> None:
    """Empties the feature cache. The graphs and compiled programs stay, as after a user's first command."""
    for path in Path(os.environ["TCOH_CACHE"]).glob("features.db*"):
        path.unlink()


def accuracy_of(model: Path, test: Path) -> float:
    """Balanced, in percent."""
    done = subprocess.run([*TCOH, "evaluate", model, test], check=True, stdout=subprocess.PIPE)
    return 100 * json.loads(done.stdout)["balanced_accuracy"]
