"""How long whole commands take: at the start, on hours of footage, and for each camera. Linux only.

The footage is H.264 of a fixed camera, made of short clips with pauses between them.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
from absl import app, flags
from PIL import Image
from speed import footage
from speed.commands import TCOH, accuracy_of, cost_of, forget_features
from speed.users import MOVING

from tcoh.data.footage import write_video
from tcoh.data.toys import samples

_PARTS = flags.DEFINE_list("parts", ["first", "start", "hours", "cameras"], "What to measure.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "A folder with footage/. Default: rendered toys.")
_SPLIT = flags.DEFINE_integer("split", 0, "Which split of the gestures to use.", lower_bound=0)
_HOURS = flags.DEFINE_list("hours", ["1", "10"], "The lengths of footage to tune on.")
_SECONDS = flags.DEFINE_float("seconds", 120, "The length of footage to watch.", lower_bound=1)
_REPEATS = flags.DEFINE_integer("repeats", 11, "Of each quick command, which take turns.", lower_bound=1)
_BACKBONE = flags.DEFINE_string("backbone", "auto", "As for `tcoh fit`.")
_BARE_SCRIPT = """import sys, numpy, onnxruntime, PIL.Image
image = numpy.asarray(PIL.Image.open(sys.argv[2]).convert("RGB"))[None]
print(onnxruntime.InferenceSession(sys.argv[1]).run(None, {"image": image})[0].argmax())"""


def first(model: Path, _: footage.Scene) -> None:
    """The README's commands with an empty cache, and then what follows them. Only the downloads are there."""
    toys, fitted, tuned = (model.with_name(name) for name in ("toys", "fitted", "tuned"))
    tune = (*TCOH, "tune", fitted, toys / "unlabelled")

    def at_once(count: int) -> float:
        """Each has a cache of its own, with no embeddings."""
        forget_features()
        caches = [shutil.copytree(os.environ["TCOH_CACHE"], f"{model}{count}-{k}") for k in range(count)]
        commands = [("env", f"TCOH_CACHE={cache}", *tune, f"--out={cache}/tuned") for cache in caches]
        with ThreadPoolExecutor(count) as pool:
            return max(cost.seconds for cost in pool.map(lambda command: cost_of(*command), commands))

    def distil() -> float:
        forget_features()
        rng, days = np.random.default_rng(0), [toys / f"{name}.mp4" for name in samples.NEW_PLACES]
        for day, place in zip(days, samples.NEW_PLACES.values(), strict=True):
            write_video(day, samples.film_day(samples.make_toys(np.random.default_rng(0)), place, rng, 5), 10)
        return cost_of(*TCOH, "distil", tuned, *days, f"--out={tuned}").seconds

    with mock.patch.dict(os.environ, TCOH_CACHE=f"{model}-cache"):
        seconds = {
            "`samples`": cost_of(*TCOH, "samples", toys).seconds,
            "`fit`": cost_of(
                *TCOH, "fit", toys / "labelled", f"--out={fitted}", f"--backbone={_BACKBONE.value}"
            ).seconds,
            "`tune`": cost_of(*tune, f"--out={tuned}").seconds,
        }
        seconds |= {
            "those three": sum(seconds.values()),
            "`tune` again": at_once(1),
            "two at once": at_once(2),
        }
        seconds["`distil` on 3,000 frames"] = distil()
    print(
        "| command | seconds |\n|---|---|",
        *(f"| {name} | {spent:.1f} |" for name, spent in seconds.items()),
        sep="\n",
    )


def start(model: Path, scene: footage.Scene) -> None:
    photo = model.with_name("photo.jpg")
    Image.fromarray(scene.test[0][1][0]).resize((1280, 720)).save(photo)
    commands = {
        "`tcoh --help`": (*TCOH, "--help"),
        "`tcoh predict`, one photo": (*TCOH, "predict", model, photo),
    }
    for flag in ("--noint8", "--int8"):
        cost_of(*TCOH, "export", model, f"--out={model}{flag}", "--frames=1", flag)
        name = "A bare script on the export" + ", `--int8`" * (flag == "--int8")
        commands[name] = sys.executable, "-c", _BARE_SCRIPT, f"{model}{flag}", photo
    turns = [[cost_of(*command).seconds for command in commands.values()] for _ in range(1 + _REPEATS.value)]
    print("| command | seconds: median (range) | the first time |\n|---|---|---|")
    for name, (first, *rest) in zip(commands, np.transpose(turns), strict=True):
        print(f"| {name} | {np.median(rest):.2f} ({min(rest):.2f} to {max(rest):.2f}) | {first:.1f} |")


def hours(model: Path, scene: footage.Scene) -> None:
    video, tuned = model.with_name("long.mp4"), model.with_name("tuned")
    footage.write_clips(test := model.with_name("test"), scene.test)
    print("| hours | seconds | seconds an hour | peak MB | right, % | split |\n|---|---|---|---|---|---|")
    for length in map(float, _HOURS.value):
        footage.write_recording(video, scene, 3600 * length, (320, 180), 10, MOVING)
        forget_features()
        seconds, _, peak = cost_of(*TCOH, "tune", model, video, f"--out={tuned}")
        cells = f"{seconds:,.0f} | {seconds / length:,.0f} | {peak:,.0f} | {accuracy_of(tuned, test):.1f}"
        print(f"| {length:g} | {cells} | {_SPLIT.value} |", flush=True)


def cameras(model: Path, scene: footage.Scene) -> None:
    """From the processor time of one `watch`, start-up and learning included."""
    video = model.with_name("camera.mp4")
    print(
        "| the scene moves | `--fps` | cores a camera | cameras on two cores | peak MB |\n" + "|---" * 5 + "|"
    )
    for moving, words in ((MOVING, "a tenth of the time"), (1, "always")):
        footage.write_recording(video, scene, _SECONDS.value, (1920, 1080), 30, moving)
        for fps in (None, 5):
            _, spent, peak = cost_of(*TCOH, "watch", model, video, "--nosave", *[f"--fps={fps}"] * bool(fps))
            cores = spent / _SECONDS.value
            print(
                f"| {words} | {fps or 'all 30'} | {cores:.2f} | {int(2 / cores)} | {peak:,.0f} |", flush=True
            )


def main(_: Sequence[str]) -> None:
    scene = footage.scene_of(_DATA_DIR.value and Path(_DATA_DIR.value), _SPLIT.value)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TCOH_CACHE"], model, labelled = folder, Path(folder, "model"), Path(folder, "labelled")
        footage.write_clips(labelled, scene.labelled)
        cost_of(*TCOH, "fit", labelled, f"--out={model}", f"--backbone={_BACKBONE.value}")
        for part in (part for part in (first, start, hours, cameras) if part.__name__ in _PARTS.value):
            part(model, scene)
            print()


if __name__ == "__main__":
    app.run(main)
