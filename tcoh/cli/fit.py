"""tcoh fit LABELLED --out=MODEL

Makes a model. LABELLED has a folder for each class, which holds videos, folders of frames, or stills.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse, require
from tcoh.storage import user_path


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=True)
    flags.DEFINE_string("out", None, "The model file to write.", flag_values=given)
    flags.DEFINE_string(
        "backbone",
        "histograms",
        "histograms (the default) or dinov2-small, an 88 MB download.",
        flag_values=given,
    )
    flags.DEFINE_string(
        "weights", None, "The backbone's safetensors file, instead of a download.", flag_values=given
    )
    flags.DEFINE_integer(
        "size", None, "The side of a frame. Default: 32, or 112 for dinov2-small.", flag_values=given
    )
    flags.DEFINE_integer(
        "capacity", 4000, "The most frames that the model keeps. Default: 4000.", 4, 50_000, flag_values=given
    )
    (folder,) = parse(given, __doc__, arguments, least=1, most=1)
    require(given, "out")

    from tcoh.data.footage import find_labelled
    from tcoh.learners.memory import MemorySettings
    from tcoh.video.encoders import make_encoder
    from tcoh.video.model import save_model
    from tcoh.video.training import add_labelled, empty_model

    labelled = find_labelled(folder, on_skip=footage.report_skip)
    out = footage.model_output(given.out)
    footage.cache_compilations()
    encoder = make_encoder(given.backbone, given.size, given.weights and str(user_path(given.weights)))
    model = empty_model(encoder, MemorySettings(capacity=given.capacity))
    model, counts, _ = add_labelled(model, labelled, given.fps, footage.progress)
    save_model(model, out)
    print(f"Learned {len(counts)} classes from {counts.total():,} frames: {footage.listing(counts)}.")
    print(f"Saved {out}")
