"""tcoh's speed against PyTorch, against runs one by one, and against the machine's limit. Linux only.

    uv run --group bench python benchmarks/run.py --out=FILE [--data_dir=DIR] [--cases=hsr,lenet7]

FILE gets `case,peer,ratio`, and the table of times, compile times and peak host memory is printed.
PyTorch uses the GPU if JAX does.
"""

import os
import pickle
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from speed.measuring import Side

_PEERS = {
    "hsr": "pytorch",
    "lenet7": "pytorch",
    "ten_runs": "pytorch",
    "madnn": "pytorch",
    "vmap": "one_by_one",
    "htm_forward": "matmul_limit",
}
_OUT = flags.DEFINE_string("out", None, "The CSV file to write.", required=True)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "A folder with NORB. Without it, the frames are synthetic.")
_CASES = flags.DEFINE_list("cases", list(_PEERS), "The cases to measure.")
_SAMPLES = flags.DEFINE_integer("samples", 5, "Timings of each side, which take turns.", lower_bound=1)
_COMPILED = flags.DEFINE_bool("torch_compile", True, "Also try torch.compile, which needs a C++ compiler.")
flags.register_validator("cases", lambda names: set(names) <= set(_PEERS), f"choose from {', '.join(_PEERS)}")

_TOLERANCE = 0.05  # Of the norm of the numbers. Thresholds, ties and Adam amplify rounding.
_COLD_SAMPLES = 3
Makers = dict[str, tuple[str, dict[str, Any]]]  # For each side, tcoh's first: its job and that job's options.


def contests(case: str) -> dict[str, Makers]:
    """A case's ratio is the worst of these."""
    if case == "htm_forward":
        return {case: {"tcoh": ("speed.ours:htm_forward", {}), "limit": ("speed.ours:matmul_limit", {})}}
    if case == "vmap":
        sides = {"tcoh": True, "one by one": False}
        return {
            f"vmap, {model}": {
                name: ("speed.ours:runs", {"model": model, "together": each}) for name, each in sides.items()
            }
            for model in ("htm", "lenet")
        }
    peer = f"speed.pytorch_{'htm' if case in ('hsr', 'ten_runs') else 'cnn'}:{case}"
    modes = {"eager": False, "compiled": True} if _COMPILED.value else {"eager": False}
    peers = {f"PyTorch {mode}": (peer, {"compiled": each}) for mode, each in modes.items()}
    return {case: {"tcoh": (f"speed.ours:{case}", {}), **peers}}


def compete(name: str, makers: Makers, inputs: Path) -> float:
    """Prints a row for each side, and returns the ratio to the fastest peer, or NaN if the sides disagree."""

    def start(side: str) -> Side:
        return Side(makers[side][0], inputs, **makers[side][1])

    def cold(side: str) -> float:
        (again := start(side)).finish()
        return again.first

    sides = {side: start(side) for side in makers}
    if name == "ten_runs":  # Compile time counts, so each sample is a new process.
        times = {side: [each.first] for side, each in sides.items()}
        fastest = min(list(sides)[1:], key=times.__getitem__)
        for side in ["tcoh", fastest] * (min(_SAMPLES.value, _COLD_SAMPLES) - 1):
            times[side].append(cold(side))
    else:
        turns = [[each.sample() for each in sides.values()] for _ in range(_SAMPLES.value)]
        times = dict(zip(sides, np.transpose(turns).tolist(), strict=True))

    ends = {side: each.finish() for side, each in sides.items()}
    ours, ratios = ends["tcoh"][1], []
    for side, (peak, numbers) in ends.items():
        median, difference = np.median(times[side]), 0.0
        ratios.append(median / np.median(times["tcoh"]))
        if name == "htm_forward":
            ratios[-1] *= ours / numbers
        elif not (difference := np.linalg.norm(numbers - ours) / np.linalg.norm(ours)) < _TOLERANCE:
            ratios[-1] = np.nan
        seconds = f"{median:.3g} ({min(times[side]):.3g} to {max(times[side]):.3g})"
        cells = (name, side, seconds, f"{sides[side].first:.1f}", f"{peak:.0f}", f"{difference:.0e}")
        print("|", " | ".join(cells), "|", flush=True)
    return np.min(ratios[1:])


def main(_: Sequence[str]) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The sides share a GPU.
    from speed.inputs import prepare

    with Path(_OUT.value).open("w", buffering=1) as out, tempfile.TemporaryDirectory() as folder:
        prepared, inputs = prepare(_DATA_DIR.value and Path(_DATA_DIR.value)), Path(folder, "inputs")
        inputs.write_bytes(pickle.dumps(prepared))
        print(prepared["description"], end="\n\n")
        print("| case | side | seconds: median (range) | first call | peak MB | difference |")
        print("|---" * 6 + "|")
        print("case,peer,ratio", file=out)
        wrong = []
        for case in _CASES.value:
            ratio = np.min([compete(name, makers, inputs) for name, makers in contests(case).items()])
            if np.isnan(ratio):
                wrong.append(case)
            else:
                print(f"{case},{_PEERS[case]},{ratio:.2f}", file=out)
    if wrong:
        raise SystemExit(f"The sides' numbers differ by {_TOLERANCE:.0%} or more in: {', '.join(wrong)}")


if __name__ == "__main__":
    app.run(main)
