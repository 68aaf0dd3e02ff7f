"""Time and peak memory of `tcoh run` at ten times the frames, the runs and the classes. Linux only."""

import tempfile
from collections.abc import Sequence

from absl import app, flags
from watch_speed import measured

_DATA_DIR = flags.DEFINE_string("data_dir", None, "A folder with NORB.", required=True)
# The batches are fresh walks in every row, so that all rows encode the same frames.
_BASE = {"data.name": "norb", "runs": 2, "stream.unlabelled_batches": 9}
_ROWS = {
    "2 runs, 9,000 frames, 5 classes": {},
    "10 × frames": {"stream.unlabelled_batches": 90},
    "10 × runs": {"runs": 20},
    "10 × classes": {"data.name": "norb50"},
}


def main(_: Sequence[str]) -> None:
    print("| method | job | seconds | peak MB |\n|---|---|---|---|")
    for method in ("htm/sst_a", "memory/sst_m"):
        for row, changes in _ROWS.items():
            settings = [f"--config.{key}={value}" for key, value in (_BASE | changes).items()]
            with tempfile.TemporaryDirectory() as workdir:
                places = [f"--workdir={workdir}", f"--data_dir={_DATA_DIR.value}"]
                seconds, peak = measured(
                    "run", "--config=norb_memory", f"--config.strategies={method}", *places, *settings
                )
            print(f"| `{method}` | {row} | {seconds:.0f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    app.run(main)
