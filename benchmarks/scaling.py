"""Time and peak memory of `tcoh run` at ten times the frames, the runs and the classes. Linux only."""

import tempfile
from collections.abc import Sequence

from absl import app, flags
from speed.commands import TCOH, cost_of

_DATA_DIR = flags.DEFINE_string("data_dir", None, "A folder with NORB.", required=True)
_METHODS = flags.DEFINE_list("methods", ["htm/sst_a", "memory/sst_m"], "What to measure.")
_MOST_ROWS = flags.DEFINE_integer("rows", 4, "How many of the jobs to run.", 1)
_BATCHES = flags.DEFINE_integer("batches", 9, "Unlabelled batches of 1,000 frames in the first job.", 1, 100)


def main(_: Sequence[str]) -> None:
    # The batches are fresh walks in every row, so that all rows encode the same frames.
    base = {"data.name": "norb", "runs": 2, "stream.unlabelled_batches": _BATCHES.value}
    rows = {
        f"2 runs, {1000 * _BATCHES.value:,} frames, 5 classes": {},
        "10 × frames": {"stream.unlabelled_batches": 10 * _BATCHES.value},
        "10 × runs": {"runs": 20},
        "10 × classes": {"data.name": "norb50"},
    }
    print("| method | job | seconds | peak MB |\n|---|---|---|---|")
    for method in _METHODS.value:
        for row, changes in list(rows.items())[: _MOST_ROWS.value]:
            settings = [f"--config.{key}={value}" for key, value in (base | changes).items()]
            with tempfile.TemporaryDirectory() as workdir:
                places = [f"--workdir={workdir}", f"--data_dir={_DATA_DIR.value}"]
                seconds, _, peak = cost_of(
                    *TCOH, "run", "--config=norb_memory", f"--config.strategies={method}", *places, *settings
                )
            print(f"| `{method}` | {row} | {seconds:.0f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    app.run(main)
