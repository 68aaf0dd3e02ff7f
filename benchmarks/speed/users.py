"""The cases that time what users run: their inputs, and tcoh's side."""

import functools
import time
from pathlib import Path
from typing import Any

import numpy as np

from speed import commands
from speed.measuring import Job

FRAMES, SIDE, PEER_SIDE = 96, 112, 224
MOVING = 0.1  # The share of the video in which something moves.
VIDEOS = {"video": ((1920, 1080), MOVING), "moving": ((1280, 720), 1)}  # Each one's size, and that share.


def prepare(data_dir: Path | None, folder: Path, minutes: float, cases: list[str]) -> dict[str, Any]:
    """Frames and weights. The `folder` gets the videos and the models that the `cases` need."""
    import jax
    from PIL import Image

    import tcoh
    from speed import footage
    from tcoh.io.pretrained import load_pretrained

    def scaled(pictures: Any, side: int) -> np.ndarray:
        return np.stack([Image.fromarray(picture).resize((side, side)) for picture in pictures])

    scene = footage.scene_of(data_dir)
    if set(cases) - {"backbone"}:
        footage.write_clips(folder / "labelled", scene.labelled)
        footage.write_clips(folder / "test", scene.test)
        commands.cost_of(*commands.TCOH, "fit", folder / "labelled", f"--out={folder}/fitted")
    for case in VIDEOS.keys() & cases:
        footage.write_recording(
            folder / f"{case}.mp4", scene, 60 * minutes, VIDEOS[case][0], 30, VIDEOS[case][1]
        )
    if {"served", "small_peer"} & set(cases):
        (model := tcoh.load(folder / "fitted").tune(scene.unlabelled)).save(folder / "undistilled")
        model.distil(scene.unlabelled).save(folder / "distilled")
        model.export(folder / "student.onnx")
    test = [picture for _, pictures in scene.test for picture in pictures]
    return {
        "frames": scaled(scene.unlabelled[::5][:FRAMES], SIDE),
        "large_frames": scaled(test[:FRAMES], PEER_SIDE),
        "test": scaled(test, SIDE),
        "truth": np.array([name for name, pictures in scene.test for _ in pictures]),
        "dinov2": load_pretrained(),
        "folder": folder,
        "backend": jax.default_backend(),
        "description": f"{scene.description}, on {jax.devices()[0].device_kind}",
    }


def served(inputs: dict[str, Any], *, model: str) -> Job:
    """`predict` on the test frames, with nothing cached. Its number is the balanced accuracy in percent."""
    import tcoh

    loaded, truth = tcoh.load(inputs["folder"] / model), inputs["truth"]

    def run() -> np.ndarray:
        commands.forget_features()
        return np.array([found.label for found in loaded.predict(inputs["test"])]) == truth

    return Job(
        run,
        lambda right: 100 * np.mean([right[truth == name].mean() for name in set(truth)]),
        clock=time.process_time,
    )


def student(inputs: dict[str, Any]) -> Job:
    """Its export, on one core. It scales each frame down itself."""
    from tcoh.onnx.runtime import open_session

    run = functools.partial(open_session(inputs["folder"] / "student.onnx").run, None)
    return Job(
        lambda: [run({"image": frame[None]}) for frame in inputs["large_frames"]], lambda _: np.ones(1)
    )


def backbone(inputs: dict[str, Any]) -> Job:
    """The default backbone's whole embeddings, of which the class token is the first part."""
    from tcoh.core.arrays import batched
    from tcoh.features.registry import make_encoder

    encoder = make_encoder("auto")
    return Job(
        lambda: np.concatenate(
            [encoder(chunk, encoder.chunk) for chunk in batched(inputs["frames"], encoder.chunk)]
        ),
        lambda embeddings: embeddings[:, :384],
    )


def tune(folder: Path, case: str, *flags: str) -> tuple[commands.Cost, float]:
    """The whole command with no feature in its cache, and the accuracy that it leads to."""
    commands.forget_features()
    cost = commands.cost_of(
        *commands.TCOH, "tune", folder / "fitted", folder / f"{case}.mp4", f"--out={folder}/tuned", *flags
    )
    return cost, commands.accuracy_of(folder / "tuned", folder / "test")
