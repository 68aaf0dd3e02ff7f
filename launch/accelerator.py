"""Checks and measures tcoh on this machine's accelerator, with no network, in steps that can be resumed.

    uv run python launch/accelerator.py --pack=INPUTS [--data_dir=DIR]    # once, where CIFAR-10 can be had
    uv run python launch/accelerator.py --data_dir=INPUTS --out=DIR       # again, while it exits with 3

Each call ends within --minutes. DIR/results.md has what is finished, under the device's name.
"""

import contextlib
import importlib.util
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from absl import app, flags
from PIL import Image

from tcoh.errors import InputError
from tcoh.io.storage import write_atomically

_OUT = flags.DEFINE_string("out", "runs/accelerator", "The folder for the results, and for resuming.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "A folder with CIFAR-10.")
_PACK = flags.DEFINE_string("pack", None, "Only write CIFAR-10 into this folder, as a small JPEG copy.")
_MINUTES = flags.DEFINE_float("minutes", 9.5, "The longest that one call takes.", lower_bound=0)
_SHORT = flags.DEFINE_bool("short", False, "Shorten every step, to try the script on a CPU.")

_ROOT = Path(__file__).resolve().parents[1]
_UNFINISHED = 3
_GRACE = 45  # Seconds in which a stopped job writes its checkpoint.
_TESTS = (
    "core",
    "strategies",
    "models",
    "methods/htm",
    "methods/sst_p",
    "methods/sst_m",
    "methods/peers",
    "methods/ma_dnn",
    "methods/test_network_tuning.py",
)
_AGAINST_PYTORCH = ("hsr", "lenet7", "madnn", "ten_runs")
_TINY_MADNN = {
    "runs": 1,
    "convnet.width": 0.06,
    "training.labels": 20,
    "training.half_batch": 10,
    "training.epochs": 1,
    "training.evaluations": 1,
}


class Step(NamedTuple):
    """Python's arguments. A step that `resumes` may take several calls."""

    arguments: list[str]
    resumes: bool = False


def steps_of(out: Path, data_dir: Path, short: bool) -> dict[str, Step]:
    steps = {
        f"tests of {name}": Step(
            ["-m", "pytest", "-q", "--tb=line", "-n0" if short else "-n4", f"tests/{name}"]
        )
        for name in (("strategies/test_paper.py",) if short else _TESTS)
    }
    for case in ("vmap",) if short else ("vmap", "sst_p", "htm_forward", *_AGAINST_PYTORCH):
        options = [f"--cases={case}", f"--out={out}/{case}.csv", f"--samples={1 if short else 3}"]
        steps[f"speed of {case}"] = Step(["benchmarks/run.py", *options])

    def job(config: str, name: str, changes: dict[str, object], *more: str) -> Step:
        options = [f"--config.{key}={value}" for key, value in changes.items()]
        return Step(
            ["-m", "tcoh", "run", f"--config={config}", f"--workdir={out / name}", *options, *more], True
        )

    toys = {"data.folder": out / "toys", "backbone.name": "histograms", "strategies": "sst_p,asot"}
    toys |= {"runs": 2, "places.online": 0, "strategies": "sst_p"} if short else {"sweep.seed": "0,1"}
    steps["synthetic footage"] = Step(["-m", "tcoh", "samples", str(out / "toys"), "--by_place"])
    steps["SST-P on it"] = job("places", "sst_p", toys)
    steps["MA-DNN on CIFAR-10"] = job(
        "madnn_cifar10", "madnn", _TINY_MADNN if short else {}, f"--data_dir={data_dir}"
    )
    return steps


def run(step: Step, log: Path, seconds: float) -> int | None:
    """The exit code, or None if the time ran out."""
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with (
        log.open("w") as printed,
        log.with_suffix(".err").open("w") as errors,
        subprocess.Popen(
            [sys.executable, *step.arguments],
            stdout=printed,
            stderr=errors,
            cwd=_ROOT,
            env=variables,
            start_new_session=True,
        ) as process,
    ):
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            for stop in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, stop)
                    process.wait(_GRACE - 5)


def device_name() -> str:
    """From a process of its own, since this one must not hold the device."""
    code = (
        "import jax; print(f'{jax.device_count()} x {jax.devices()[0].device_kind}, JAX {jax.__version__}')"
    )
    return subprocess.run(
        [sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def pack(data_dir: Path | None, folder: Path) -> None:
    from tcoh.data.cifar import load_stills

    stills, packed = load_stills(data_dir), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as archive:
        for part, (images, labels) in {"train": stills.train, "test": stills.test}.items():
            for number, (image, label) in enumerate(zip(images, labels, strict=True)):
                Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
                member = tarfile.TarInfo(f"cifar-10-jpeg/{part}/{stills.class_names[label]}/{number}.jpg")
                member.size = file.tell()
                archive.addfile(member, io.BytesIO(file.getvalue()))
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "cifar-10-jpeg.tar.xz", packed.getvalue())
    print(f"{folder / 'cifar-10-jpeg.tar.xz'}: {packed.tell() / 1e6:.0f} MB")


def advance(out: Path, data_dir: Path, minutes: float, short: bool) -> int:
    deadline, steps = time.monotonic() + 60 * minutes - _GRACE, steps_of(out, data_dir, short)
    (out / "logs").mkdir(parents=True, exist_ok=True)
    title, path = device_name() + ", shortened" * short, out / "results.json"
    record = json.loads(path.read_bytes()) if path.exists() else {"device": title, "steps": {}}
    if record["device"] != title:
        raise InputError(f"{out} has the results of {record['device']}, not {title}. Choose another --out.")
    done = record["steps"]
    for number, name in enumerate(name for name in steps if name not in done):
        step, log, began = steps[name], out / "logs" / f"{list(steps).index(name)}.txt", time.monotonic()
        if name.removeprefix("speed of ") in _AGAINST_PYTORCH and not importlib.util.find_spec("torch"):
            done[name] = {"outcome": "skipped, as PyTorch is not installed", "printed": ""}
            continue
        if began >= deadline:
            break
        print(name, file=sys.stderr)
        if (code := run(step, log, deadline - began)) is None and (step.resumes or number):
            break  # The next call begins with it.
        outcome = {0: "passed", None: "failed, as it takes longer than --minutes"}.get(
            code, f"failed with code {code}"
        )
        texts = [
            log,
            *([log.with_suffix(".err")] if code else out.glob(f"{name.removeprefix('speed of ')}.csv")),
        ]
        done[name] = {
            "outcome": outcome,
            "printed": "\n".join(text.read_text("utf-8")[-6000:].strip() for text in texts),
        }
        write_atomically(path, json.dumps(record, indent=2))
    write_atomically(path, json.dumps(record, indent=2))
    sections = [f"## {name}: {step['outcome']}\n\n```\n{step['printed']}\n```" for name, step in done.items()]
    write_atomically(out / "results.md", "\n\n".join([f"# {title}", *sections]) + "\n")
    failed = [name for name, step in done.items() if step["outcome"].startswith("failed")]
    print(f"{len(done)} of {len(steps)} steps on {title}. Failed: {', '.join(failed) or 'none'}.")
    print(f"Results: {out / 'results.md'}")
    return _UNFINISHED if len(done) < len(steps) else int(bool(failed))


def main(_: Sequence[str]) -> int:
    data_dir = Path(_DATA_DIR.value).resolve() if _DATA_DIR.value else None
    try:
        if _PACK.value:
            pack(data_dir, Path(_PACK.value))
            return 0
        if not (data_dir and [*data_dir.rglob("cifar-10*")]):
            raise InputError(
                "--data_dir must name a folder with CIFAR-10, such as the one that --pack writes"
            )
        if 60 * _MINUTES.value <= _GRACE:
            raise InputError(f"--minutes must be over {_GRACE / 60}, which it keeps for saving")
        return advance(Path(_OUT.value).resolve(), data_dir, _MINUTES.value, _SHORT.value)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    app.run(main)
