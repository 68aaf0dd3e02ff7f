"""tcoh fit LABELLED --out=MODEL

Makes a model. LABELLED has a folder for each class, which holds videos, folders of frames, or stills.
"""

import dataclasses
from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse, require
from tcoh.errors import unknown_choice
from tcoh.storage import user_path

_OFFLINE = """Cannot download dinov2-small, so this model uses histograms alone, which are far weaker in
new places. Fit again with a network, or give the weights' file with --weights."""


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=True)
    flags.DEFINE_string("out", None, "The model file to write.", flag_values=given)
    flags.DEFINE_string(
        "backbone",
        "auto",
        "auto (the default) blends dinov2-small, an 88 MB download, with histograms. "
        "Or name one of the two, or gradients, which ignores colour.",
        flag_values=given,
    )
    flags.DEFINE_string(
        "weights", None, "The backbone's safetensors file, instead of a download.", flag_values=given
    )
    flags.DEFINE_integer(
        "size", None, "The side of a frame. Default: 112, or 32 without dinov2-small.", flag_values=given
    )
    flags.DEFINE_integer(
        "capacity",
        4000,
        "The most frames that the model keeps. Default: 4000. SST-P uses 6000 at most.",
        4,
        50_000,
        flag_values=given,
    )
    (folder,) = parse(given, __doc__, arguments, least=1, most=1)
    require(given, "out")

    from tcoh.classifier.place_tuning import fit
    from tcoh.classifier.stream import encode_labelled
    from tcoh.cli.learning_reports import confusion_warnings, features_report, listing
    from tcoh.data.files.pretrained import DownloadError
    from tcoh.data.footage import find_labelled
    from tcoh.features.backbones import BACKBONES
    from tcoh.features.encoder import make_encoder

    # Opening a model imports no code, so a model cannot have a user's own backbone.
    if given.backbone not in BACKBONES:
        raise unknown_choice("--backbone", given.backbone, BACKBONES)

    with footage.summing_skips() as on_skip:
        labelled = find_labelled(folder, on_skip=on_skip)
    with footage.model_output(given.out) as out:
        footage.cache_compilations()
        try:
            encoder = make_encoder(
                given.backbone, given.size, given.weights and str(user_path(given.weights))
            )
        except DownloadError:
            if given.backbone != "auto":
                raise
            footage.say(_OFFLINE)
            encoder = make_encoder("histograms", given.size and min(given.size, 128))
        model, added = fit(
            encoder, given.capacity, encode_labelled(labelled, encoder, given.fps, footage.progress)
        )
        out.save(dataclasses.replace(model, self_contained=bool(given.weights)))
    for line in confusion_warnings(added):
        footage.say(line)
    print(
        f"Learned {len(added.counts)} classes from {added.counts.total():,} frames: {listing(added.counts)}."
    )
    print(*features_report(model), f"Saved {out.path}", sep="\n")
