"""An exported file's agreement with `predict` on real footage, its size and its speed."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from PIL import Image

from tcoh.classifier.learning import Tuner
from tcoh.classifier.model import VideoModel, blank_model
from tcoh.classifier.reading import Clip, Embedded, embedded
from tcoh.data import places
from tcoh.data.footage import Frame, Source, SourceKind, read_all, write_video
from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.datasets import load_places
from tcoh.export.check import footage_sample, measure
from tcoh.export.writing import onnx_file
from tcoh.features.encoder import Encoder
from tcoh.features.registry import make_encoder
from tcoh.io.compilations import cache_compilations

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds footage/.", required=True)
_SETS = flags.DEFINE_list("sets", None, "Cases of the config real_footage. Default: all.")
_BACKBONES = flags.DEFINE_list("backbones", "auto,dinov2-small,histograms,gradients", "As for `tcoh fit`.")
_FRAMES = flags.DEFINE_integer("frames", 100, "Test frames of each set.", 1)
_LABELLED = flags.DEFINE_integer("labelled", 20, "The most frames of each labelled clip.", 2)
_TUNE = flags.DEFINE_bool("tune", False, "Tunes each model on the other places first.")
_ENLARGED = (640, 360)
_AS_STORED = "JPEG, as stored"


def fit_and_choose(folder: places.PlaceFolder, encoder: Encoder) -> tuple[VideoModel, list[Path]]:
    """A model of one place, and test frames of others. Unless it is tuned, it is often in doubt."""
    paths = np.array([path for clip in folder.clips for path in clip.paths])
    clips = np.repeat(np.arange(len(folder.clips)), [len(clip.paths) for clip in folder.clips])
    frames = [
        Frame(np.zeros(0), name=str(path), source=clip) for clip, path in zip(clips, paths, strict=True)
    ]
    labelled_rows, videos, test, _ = places.split_of(folder.laid_out(frames), 0)

    def frames(rows: np.ndarray, number: int = 0) -> Iterator[Embedded]:
        source = Source("", SourceKind.FRAME_FOLDER, tuple(paths[rows]))
        return embedded(
            (frame._replace(source=number) for frame in read_all([source], encoder.size)), encoder
        )

    tuner = Tuner(blank_model(encoder))
    tuner.add_labels(
        Clip(folder.classes[paths[rows[0]]], frames(rows[:: -(-len(rows) // _LABELLED.value)]))
        for rows in labelled_rows
    )
    for number, rows in enumerate(videos if _TUNE.value else ()):
        tuner.add_footage(frames(rows, number))
    model = tuner.solve()
    return model, list(paths[np.random.default_rng(0).permutation(test)[: _FRAMES.value]])


def forms(paths: list[Path], scratch: Path) -> Iterator[tuple[str, Source]]:
    yield _AS_STORED, Source("", SourceKind.FRAME_FOLDER, tuple(paths))
    enlarged = {
        scratch / f"{k}.bmp": Image.open(path).convert("RGB").resize(_ENLARGED)
        for k, path in enumerate(paths)
    }
    for path, image in enlarged.items():
        image.save(path)
    yield "enlarged to 640×360", Source("", SourceKind.FRAME_FOLDER, tuple(enlarged))
    write_video(scratch / "video.mp4", map(np.asarray, enlarged.values()), 1)
    yield "that as H.264", Source("", SourceKind.VIDEO, (scratch / "video.mp4",))


def rows_of(backbone: str, folders: Sequence[places.PlaceFolder], scratch: Path) -> Iterator[dict[str, str]]:
    encoder, found = make_encoder(backbone), []
    for folder in folders:
        print(f"{backbone}, {folder.description}", file=sys.stderr)
        model, paths = fit_and_choose(folder, encoder)
        files = {"float": onnx_file(model), "`--int8`": onnx_file(model, int8=True)}
        for form, source in forms(paths, scratch):
            measured = measure(model, list(files.values()), footage_sample(model, [source], len(paths)))
            found += [
                {"file": file, "form": form, **check._asdict()}
                for file, check in zip(files, measured, strict=True)
            ]
    for file, of_file in pd.DataFrame(found).groupby("file", sort=False):
        totals = of_file.groupby("form", sort=False)[["agreed", "frames"]].sum()
        yield {
            "backbone": f"`{backbone}`" + ", tuned" * _TUNE.value,
            "file": file,
            "frames": f"{totals.frames[_AS_STORED]:,}",
            **(100 * totals.agreed / totals.frames).map("{:.1f}".format),
            "MB": f"{of_file.megabytes.mean():.1f}",
            "frames a second": f"{of_file[of_file.form == _AS_STORED].frames_per_second.median():,.1f}",
        }


def main(_: Sequence[str]) -> None:
    cache_compilations()
    configs = load_experiment("real_footage", {"cases": _SETS.value} if _SETS.value else {}).resolved()
    folders = [load_places(config.data, Path(_DATA_DIR.value)) for config in configs.values()]
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for backbone in _BACKBONES.value for row in rows_of(backbone, folders, Path(scratch))]
    print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    app.run(main)
