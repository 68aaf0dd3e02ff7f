"""The cases `backbone` and `video`: their inputs, and tcoh's side, which is what the commands run."""

from pathlib import Path
from typing import Any

import numpy as np

from speed import commands
from speed.measuring import Job

FRAMES, SIDE = 96, 112
MOVING = 0.1  # The share of the video in which something moves.


def prepare(data_dir: Path | None, folder: Path, minutes: float) -> dict[str, Any]:
    """Frames and weights. With any `minutes`, also a video in the `folder`, and a model to tune on it."""
    import jax
    from PIL import Image

    from speed import footage
    from tcoh.io.pretrained import load_pretrained

    scene = footage.scene_of(data_dir)
    frames = [Image.fromarray(picture).resize((SIDE, SIDE)) for picture in scene.unlabelled[::5][:FRAMES]]
    if minutes:
        footage.write_clips(folder / "labelled", scene.labelled)
        footage.write_clips(folder / "test", scene.test)
        footage.write_recording(folder / "video.mp4", scene, 60 * minutes, (1920, 1080), 30, MOVING)
        commands.cost_of(*commands.TCOH, "fit", folder / "labelled", f"--out={folder}/fitted")
    return {
        "frames": np.stack(frames),
        "dinov2": load_pretrained(),
        "video": str(folder / "video.mp4"),
        "backend": jax.default_backend(),
        "description": f"{scene.description}, on {jax.devices()[0].device_kind}",
    }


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


def tune(folder: Path, *flags: str) -> tuple[commands.Cost, float]:
    """The whole command with no feature in its cache, and the accuracy that it leads to."""
    commands.forget_features()
    cost = commands.cost_of(
        *commands.TCOH, "tune", folder / "fitted", folder / "video.mp4", f"--out={folder}/tuned", *flags
    )
    return cost, commands.accuracy_of(folder / "tuned", folder / "test")
