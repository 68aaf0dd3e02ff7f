"""Makes long fixed-camera video of short clips: a piece plays, and then the scene stands still."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from tcoh.data import places
from tcoh.data.footage import read_frames
from tcoh.data.toys import samples
from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.datasets import load_places

_PIECE, _PIECE_FPS = 20, 10
_NOISE, _NOISES = 2.0, 7  # Its standard deviation in levels, and how many planes of it take turns.
_DRIFT, _DRIFT_SECONDS = 8, 420  # Of the light, in levels.
_BITS_A_PIXEL = 0.064  # 4 Mbit/s at 1080p and 30 fps.
_SIDE = 224
_SEGMENT_SECONDS = 5, 15  # In a scene that always moves.
_Clips = list[tuple[str, Sequence[np.ndarray]]]


class Scene(NamedTuple):
    """Clips with their classes, and the pictures that play without any."""

    description: str
    labelled: _Clips
    unlabelled: Sequence[np.ndarray]
    test: _Clips
    starts: np.ndarray  # Where the class changes among the unlabelled pictures.


def scene_of(data_dir: Path | None, split: int = 0, *, unbroken: bool = False) -> Scene:
    """A split of the real gestures, or of presence at home if `unbroken`. With no folder it is toys."""
    if not data_dir:
        rng, kitchen = np.random.default_rng(0), samples.NEW_PLACES["kitchen"]
        toys = samples.make_toys(rng)
        return Scene(
            "rendered toys",
            [(name, [*samples.film_turn(toy, samples.STUDIO, rng, 10)]) for name, toy in toys.items()],
            day := [*samples.film_day(toys, kitchen, rng)],
            [(name, [*samples.film_turn(toy, kitchen, rng, 36, 10)]) for name, toy in toys.items()],
            np.arange(40, len(day), 40),
        )
    name = "natural/presence" if unbroken else "footage/gestures"
    config = load_experiment("places", {"data.folder": name, "data.task": "home" * unbroken}).config
    folder = load_places(config.data, data_dir)
    frames = [(k, frame) for k, clip in enumerate(folder.clips) for frame in read_frames(clip, size=_SIDE)]
    footage = folder.laid_out([frame._replace(source=k) for k, frame in frames])
    labelled, videos, test, _ = places.split_of(footage, split)
    pixels, labels = np.stack([frame.pixels for _, frame in frames]), footage.labels
    return Scene(
        f"{name}, split {split}",
        [(str(labels[rows[0]]), [*pixels[rows]]) for rows in labelled],
        [*pixels[np.concatenate(videos)]],
        [(str(label), [*pixels[test[labels[test] == label]]]) for label in np.unique(labels[test])],
        np.flatnonzero(np.diff(labels[np.concatenate(videos)])) + 1,
    )


def write_clips(folder: Path, clips: _Clips) -> None:
    for number, (name, pictures) in enumerate(clips):
        (clip := folder / name / str(number)).mkdir(parents=True)
        for index, picture in enumerate(pictures):
            Image.fromarray(picture).save(clip / f"{index:04}.png", compress_level=1)


def write_recording(
    path: Path, scene: Scene, seconds: float, size: tuple[int, int], fps: int, moving: float | None
) -> None:
    """H.264 as a camera writes it, with a key frame every two seconds.

    `moving` is a share of the time. With None the scene always moves, and each segment lasts some seconds.
    """
    rng, (width, height) = np.random.default_rng(0), size
    noises = rng.normal(0, _NOISE, (_NOISES, 2 * width * height)).round().astype(np.int8).view(np.uint8)
    rate = round(_BITS_A_PIXEL * width * height * fps)
    settings = {
        "preset": "ultrafast",
        "crf": "20",
        "maxrate": f"{rate}",
        "bufsize": f"{2 * rate}",
        "g": f"{2 * fps}",
    }
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", fps, settings)
        stream.width, stream.height, stream.thread_type = width, height, "AUTO"
        shown = None
        for number, picture in enumerate(
            itertools.islice(_script(scene, fps, moving, rng), round(seconds * fps))
        ):
            if picture is not shown:
                shown, small = picture, av.VideoFrame.from_ndarray(picture, format="rgb24")
                planes = small.reformat(width, height, "yuv420p").to_ndarray().clip(20, 235)
            light = round(_DRIFT * np.sin(2 * np.pi * number / fps / _DRIFT_SECONDS))
            noise = noises[number % _NOISES, rng.integers(width * height) :][: width * height]
            filmed = planes.copy()
            filmed[:height] += noise.reshape(height, width) + np.uint8(light % 256)  # Bytes wrap around.
            output.mux(stream.encode(av.VideoFrame.from_numpy_buffer(filmed, format="yuv420p")))
        output.mux(stream.encode(None))


def _script(scene: Scene, fps: int, moving: float | None, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The picture of each frame, without end."""
    if moving is None:  # Each segment plays forth and back.
        for rows in itertools.cycle(np.split(np.arange(len(scene.unlabelled)), scene.starts)):
            for row in np.resize([*rows, *rows[-2:0:-1]], round(_PIECE_FPS * rng.uniform(*_SEGMENT_SECONDS))):
                yield from [scene.unlabelled[row]] * (fps // _PIECE_FPS)
    pictures, pause = itertools.cycle(scene.unlabelled), _PIECE / _PIECE_FPS * (1 / moving - 1)
    while True:
        for picture in itertools.islice(pictures, _PIECE):
            yield from [picture] * (fps // _PIECE_FPS)
        yield from [picture] * round(pause * rng.uniform(0.5, 1.5) * fps)
