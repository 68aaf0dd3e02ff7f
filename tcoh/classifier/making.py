"""Makes a new model, of labelled footage, of words, or of both."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from tcoh.classifier import place_tuning
from tcoh.classifier.inputs import Say
from tcoh.classifier.model import VideoModel
from tcoh.classifier.stream import LabelledKeys
from tcoh.classifier.tally import Added
from tcoh.classifier.tuning import add_labelled
from tcoh.classifier.words import as_words, teacher_of
from tcoh.data.files.pretrained import DownloadError
from tcoh.errors import unknown_choice
from tcoh.features.backbones import BACKBONES, DINOV2, SIGLIP
from tcoh.features.encoder import Encoder, make_encoder

WORDS_SIZE = 168  # At its usual 112 px, DINOv2 is too weak a student to keep what SigLIP teaches.
_OFFLINE = """Cannot download dinov2-small, so this model uses histograms alone, which are far weaker in
new places. Fit again with a network, or give the weights' file with --weights."""


def new_encoder(
    backbone: str, size: int | None, weights: Path | None, say: Say, *, words: bool = False
) -> Encoder:
    """With no network, `auto` falls back on the histograms."""
    # Opening a model imports no code, so a model cannot have a user's own backbone.
    if backbone not in BACKBONES:
        raise unknown_choice("--backbone", backbone, BACKBONES)
    default = WORDS_SIZE if words and BACKBONES[backbone].network is DINOV2 else None
    try:
        return make_encoder(backbone, default if size is None else size, str(weights) if weights else None)
    except DownloadError:
        if backbone != "auto" or words:
            raise
        say(_OFFLINE)
        return make_encoder("histograms", size and min(size, 128))


def new_model(
    encoder: Encoder,
    capacity: int,
    phrases: Mapping[str, str],
    labelled: LabelledKeys | None,
    weights: Path | None,
) -> tuple[VideoModel, Added | None]:
    """Beside `phrases`, the name of a labelled class serves as its words."""
    added = None
    if labelled and not phrases:
        model, added = place_tuning.fit(encoder, capacity, labelled)
    else:
        phrases = {name: as_words(name) for name in (labelled.classes if labelled else ())} | dict(phrases)
        teacher = teacher_of(phrases, weights if encoder.backbone.network is SIGLIP else None)
        model = place_tuning.of_words(encoder, capacity, tuple(phrases), teacher)
        if labelled:
            model, added = add_labelled(model, labelled)
    return dataclasses.replace(model, self_contained=bool(weights)), added
