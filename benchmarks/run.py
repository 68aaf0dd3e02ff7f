"""tcoh's speed against PyTorch and ONNX Runtime, runs one by one, and the machine's limit. Linux only.

    uv run --group bench python benchmarks/run.py --out=FILE [--data_dir=DIR] [--cases=hsr,lenet7]

FILE gets `case,peer,ratio`, and the table of times, compile times and peak host memory is printed.
PyTorch uses the GPU if JAX does.
"""

import functools
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from speed import users
from speed.measuring import Side

_PEERS = {
    "backbone": "fastest",
    "video": "pyav_and_fastest",
    "moving": "pyav_and_fastest",
    "served": "undistilled",
    "served_spliced": "undistilled",
    "small_peer": "mobilenet_v2_035",
    "hsr": "pytorch",
    "lenet7": "pytorch",
    "ten_runs": "pytorch",
    "madnn": "pytorch",
    "vmap": "one_by_one",
    "sst_p": "one_by_one",
    "htm_forward": "matmul_limit",
}
_USERS = ("backbone", *users.VIDEOS, *users.SERVED)
_OUT = flags.DEFINE_string("out", None, "The CSV file to write.", required=True)
_DATA_DIR = flags.DEFINE_string(
    "data_dir", None, "A folder with NORB and footage/. Default: synthetic frames."
)
_CASES = flags.DEFINE_list("cases", list(_PEERS), "The cases to measure.")
_SAMPLES = flags.DEFINE_integer("samples", 5, "Timings of each side, which take turns.", lower_bound=1)
_MINUTES = flags.DEFINE_float("minutes", 10, "The length of the videos.", lower_bound=0.1)
_COMPILED = flags.DEFINE_bool("torch_compile", True, "Also try torch.compile, which needs a C++ compiler.")
flags.register_validator("cases", lambda names: set(names) <= set(_PEERS), f"choose from {', '.join(_PEERS)}")

_TOLERANCE = 0.05  # Of the norm of the numbers. Thresholds, ties and Adam amplify rounding.
_ROUNDED_TOLERANCE = 0.3  # Between two sides in 8 bits. benchmarks/precision.py has what that costs.
_BACKBONES = {
    f"{library}, {precision}": {"library": library, "precision": precision}
    for library, precisions in (("PyTorch", ("float32", "bfloat16")), ("ONNX Runtime", ("float32", "int8")))
    for precision in precisions
}
_FAR_BEHIND = 4  # A peer this much slower than another is timed once.
_COLD_SAMPLES = 3
Makers = dict[str, tuple[str, dict[str, Any]]]  # For each side, tcoh's first: its job and that job's options.


def contests(case: str) -> dict[str, Makers]:
    """A case's ratio is the worst of these."""
    if case == "backbone":
        # A processor with no bfloat16 of its own would take minutes to lose.
        has_bfloat16 = "bf16" in Path("/proc/cpuinfo").read_text() or shutil.which("nvidia-smi")
        peers = {
            name: ("speed.pytorch_vit:backbone", options)
            for name, options in _BACKBONES.items()
            if has_bfloat16 or options["precision"] != "bfloat16"
        }
        return {case: {"tcoh": ("speed.users:backbone", {}), **peers}}
    if case.startswith("served"):
        models = {"tcoh": "distilled", "undistilled": "undistilled"}
        return {
            case: {
                side: ("speed.users:served", {"case": case, "model": model}) for side, model in models.items()
            }
        }
    if case == "small_peer":
        peers = {
            f"MobileNetV2, {precision}": ("speed.pytorch_mobilenet:small_peer", {"precision": precision})
            for precision in ("float32", "int8")
        }
        return {case: {"tcoh": ("speed.users:student", {}), **peers}}
    if case == "htm_forward":
        return {case: {"tcoh": ("speed.ours:htm_forward", {}), "limit": ("speed.ours:matmul_limit", {})}}
    sides = {"tcoh": True, "one by one": False}
    if case == "sst_p":
        return {
            case: {name: ("speed.ours:sst_p", {"together": together}) for name, together in sides.items()}
        }
    if case == "vmap":
        return {
            f"vmap, {model}": {
                name: ("speed.ours:runs", {"model": model, "together": together})
                for name, together in sides.items()
            }
            for model in ("htm", "lenet")
        }
    peer = f"speed.pytorch_{'htm' if case in ('hsr', 'ten_runs') else 'cnn'}:{case}"
    modes = {"eager": False, "compiled": True} if _COMPILED.value else {"eager": False}
    peers = {f"PyTorch {mode}": (peer, {"compiled": compiled}) for mode, compiled in modes.items()}
    if case in ("hsr", "lenet7"):  # Their operations are so small that threads can cost more than they save.
        peers["PyTorch, one thread"] = peer, {"compiled": False, "threads": 1}
    return {case: {"tcoh": (f"speed.ours:{case}", {}), **peers}}


def compete(name: str, makers: Makers, inputs: Path) -> tuple[float, str]:
    """Prints a row for each side. Returns the ratio (NaN if they disagree), and the fastest peer."""

    def start(side: str) -> Side:
        return Side(makers[side][0], inputs, **makers[side][1])

    def cold(side: str) -> float:
        (again := start(side)).finish()
        return again.first

    sides = {side: start(side) for side in makers}
    if name == "ten_runs":  # Compile time counts, so each sample is a new process.
        times = {side: [worker.first] for side, worker in sides.items()}
        fastest = min(list(sides)[1:], key=times.__getitem__)
        for side in ["tcoh", fastest] * (min(_SAMPLES.value, _COLD_SAMPLES) - 1):
            times[side].append(cold(side))
    else:
        times = {side: [worker.sample()] for side, worker in sides.items()}
        limit = _FAR_BEHIND * min(times[side][0] for side in list(sides)[1:])
        for side in [side for side in sides if side == "tcoh" or times[side][0] < limit] * (
            _SAMPLES.value - 1
        ):
            times[side].append(sides[side].sample())

    ends = {side: worker.finish() for side, worker in sides.items()}
    ours, ratios = ends["tcoh"][1], []
    tolerance = _ROUNDED_TOLERANCE if name == "backbone" else _TOLERANCE
    for side, (peak, numbers) in ends.items():
        median, difference = np.median(times[side]), 0.0
        ratios.append(median / np.median(times["tcoh"]))
        if name == "htm_forward":
            ratios[-1] *= ours / numbers
        elif name.startswith("served"):
            ratios[-1] = ratios[-1] if ours >= numbers - 1 else np.nan
        elif not (difference := np.linalg.norm(numbers - ours) / np.linalg.norm(ours)) < tolerance:
            ratios[-1] = np.nan
        note = (
            f"{np.mean(numbers):.1f} % right"
            if name.startswith("served")
            else f"{difference:.0e}" * (name != "small_peer")
        )
        print_row(name, side, times[side], sides[side].first, peak, note)
    return np.min(ratios[1:]), list(sides)[1 + np.argmin(ratios[1:])]


def compete_on_video(case: str, inputs: Path, peer: str) -> float:
    """The peer runs once, between two of tcoh's turns. NaN if tcoh's pace costs `video` over a point."""
    folder = inputs.parent
    (first, accuracy), side = (
        users.tune(folder, case),
        Side("speed.pytorch_vit:video", inputs, case=case, **_BACKBONES[peer]),
    )
    peak, _ = side.finish()
    costs = [first, *(users.tune(folder, case)[0] for _ in range(min(_SAMPLES.value, _COLD_SAMPLES) - 1))]
    whole, reference = users.tune(folder, case, "--fps=10")
    times = [cost.seconds for cost in costs]
    print_row(case, "tcoh", times, first.seconds, first.megabytes, f"{accuracy:.1f} % right")
    print_row(case, f"PyAV and {peer}", [side.first], side.first, peak, "")
    print_row(
        case,
        "tcoh, `--fps=10`",
        [whole.seconds],
        whole.seconds,
        whole.megabytes,
        f"{reference:.1f} % right",
    )
    return side.first / np.median(times) if accuracy >= reference - 1 or case == "moving" else np.nan


def print_row(case: str, side: str, times: list[float], first: float, peak: float, note: str) -> None:
    seconds = f"{np.median(times):.3g}" + f" ({min(times):.3g} to {max(times):.3g})" * (len(times) > 1)
    print("|", " | ".join((case, side, seconds, f"{first:.1f}", f"{peak:.0f}", note)), "|", flush=True)


def main(_: Sequence[str]) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The sides share a GPU.
    from speed.inputs import prepare

    data_dir, cases = _DATA_DIR.value and Path(_DATA_DIR.value), _CASES.value
    with Path(_OUT.value).open("w", buffering=1) as out, tempfile.TemporaryDirectory() as folder:
        os.environ["TCOH_CACHE"] = folder

        @functools.cache
        def inputs_for(is_users: bool) -> Path:
            path, wanted = Path(folder, f"inputs{is_users:d}"), [case for case in cases if case in _USERS]
            prepared = (
                users.prepare(data_dir, Path(folder), _MINUTES.value, wanted)
                if is_users
                else prepare(data_dir)
            )
            print(prepared["description"], file=sys.stderr)
            path.write_bytes(pickle.dumps(prepared))
            return path

        @functools.cache
        def outcome(case: str) -> tuple[float, str]:
            inputs = inputs_for(case in _USERS)
            if case in users.VIDEOS:
                return compete_on_video(case, inputs, peer := outcome("backbone")[1]), peer
            ratios, peers = zip(
                *(compete(*contest, inputs) for contest in contests(case).items()), strict=True
            )
            return np.min(ratios), peers[0]

        print("| case | side | seconds: median (range) | first call | peak MB | difference |")
        print("|---" * 6 + "|")
        print("case,peer,ratio", file=out)
        for case in cases:
            if not np.isnan(ratio := outcome(case)[0]):
                print(f"{case},{_PEERS[case]},{ratio:.2f}", file=out)
        if wrong := [case for case in cases if np.isnan(outcome(case)[0])]:
            raise SystemExit(f"The sides' results differ too much in: {', '.join(wrong)}")


if __name__ == "__main__":
    app.run(main)
