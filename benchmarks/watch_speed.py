"""Speed and peak memory of `tcoh watch` and `tcoh tune` on synthetic 30 fps, 320×240 video of two lengths."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from absl import app, flags
from PIL import Image

from tcoh.classifier.samples import write_samples
from tcoh.data.footage import find_sources, read_frames, write_video

_MINUTES = flags.DEFINE_float("minutes", 10, "The longer video. The other is a tenth of it.", 0.1)
_BACKBONE = flags.DEFINE_string("backbone", "auto", "As for `tcoh fit`.")
_FPS = 30


def measured(*arguments: object) -> tuple[float, float]:
    """A command's seconds, start-up included, and its peak resident megabytes (on Linux)."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "tcoh", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def shaky(samples: Path, frames: int) -> Iterator[np.ndarray]:
    """The sample clips over and over, moved at random so that no frame is thinned out."""
    sources = find_sources([str(samples / "unlabelled")])
    clips = [frame.pixels for source in sources for frame in read_frames(source, size=96)]
    rng = np.random.default_rng(0)
    for number in range(frames):
        picture = np.asarray(Image.fromarray(clips[number % len(clips)]).resize((240, 240)))
        yield np.roll(np.pad(picture, ((0, 0), (40, 40), (0, 0)), "edge"), rng.integers(-12, 13, 2), (0, 1))


def main(_: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        samples, model, video = (Path(temporary, name) for name in ("samples", "model", "video.mp4"))
        os.environ["TCOH_CACHE"] = temporary
        write_samples(samples)
        measured("fit", samples / "labelled", f"--out={model}", f"--backbone={_BACKBONE.value}")
        print("| command | minutes | times real time | peak MB |\n|---|---|---|---|")
        for minutes in (_MINUTES.value / 10, _MINUTES.value):
            write_video(video, shaky(samples, round(60 * _FPS * minutes)), _FPS)
            for command in ("watch", "tune"):
                for state in ("compiling", "compiled"):
                    os.environ["TCOH_CACHE"] = f"{temporary}/{command}{minutes}"
                    Path(os.environ["TCOH_CACHE"], "features.db").unlink(missing_ok=True)
                    seconds, peak = measured(command, model, video, f"--out={model}2")
                    print(
                        f"| {command}, {state} | {minutes:g} | {60 * minutes / seconds:.1f} | {peak:.0f} |",
                        flush=True,
                    )


if __name__ == "__main__":
    app.run(main)
