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
VIDEOS = {"video": ((1920, 1080), MOVING), "moving": ((1280, 720), None)}  # Each one's size, and that share.
SERVED = {
    "served": True,
    "served_spliced": False,
    "small_peer": False,
}  # Whether each is on unbroken footage.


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
    for case in VIDEOS.keys() & cases:
        own, (size, moving) = footage.scene_of(data_dir, unbroken=case == "moving"), VIDEOS[case]
        footage.write_clips(folder / case / "labelled", own.labelled)
        footage.write_clips(folder / case / "test", own.test)
        footage.write_recording(folder / f"{case}.mp4", own, 60 * minutes, size, 30, moving)
        commands.cost_of(*commands.TCOH, "fit", folder / case / "labelled", f"--out={folder / case}/fitted")
    tests = {}
    for case in SERVED.keys() & cases:
        own = footage.scene_of(data_dir, unbroken=SERVED[case])
        footage.write_clips(folder / case / "labelled", own.labelled)
        (model := tcoh.fit(folder / case / "labelled").tune(own.unlabelled)).save(
            folder / case / "undistilled"
        )
        model.distil(own.unlabelled).save(folder / case / "distilled")
        model.export(folder / case / "student.onnx")
        truth, pictures = zip(*((name, picture) for name, clip in own.test for picture in clip), strict=True)
        tests[case] = scaled(pictures, SIDE), np.array(truth)
    return {
        "frames": scaled(scene.unlabelled[::5][:FRAMES], SIDE),
        "large_frames": scaled(scene.unlabelled[::5][:FRAMES], PEER_SIDE),
        "tests": tests,
        "dinov2": load_pretrained(),
        "folder": folder,
        "backend": jax.default_backend(),
        "description": f"{scene.description}, on {jax.devices()[0].device_kind}",
    }


def served(inputs: dict[str, Any], *, case: str, model: str) -> Job:
    """`predict` on the test frames, with nothing cached. Its number is the balanced accuracy in percent."""
    import tcoh

    loaded, (frames, truth) = tcoh.load(inputs["folder"] / case / model), inputs["tests"][case]

    def run() -> np.ndarray:
        commands.forget_features()
        return np.array([found.label for found in loaded.predict(frames)]) == truth

    return Job(
        run,
        lambda right: 100 * np.mean([right[truth == name].mean() for name in set(truth)]),
        clock=time.process_time,
    )


def student(inputs: dict[str, Any]) -> Job:
    """Its export, on one core, a frame at a time. As the peer does, it gets frames of its own size."""
    from tcoh.onnx.runtime import open_session

    run = functools.partial(open_session(inputs["folder"] / "small_peer/student.onnx").run, None)
    return Job(lambda: [run({"image": frame[None]}) for frame in inputs["frames"]], lambda _: np.ones(1))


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
        *commands.TCOH,
        "tune",
        folder / case / "fitted",
        folder / f"{case}.mp4",
        f"--out={folder}/tuned",
        *flags,
    )
    return cost, commands.accuracy_of(folder / "tuned", folder / case / "test")
