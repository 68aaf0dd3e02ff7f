"""A model moves to another backbone with every label."""

from pathlib import Path

import numpy as np
import pytest

import tcoh as library
from tcoh.classifier.files import examples

TOYS = ("animal", "car", "plane")


@pytest.fixture(scope="module")
def taught(toy_places, tmp_path_factory):
    """From clips, from a range at a rate of its own, and from unlabelled footage."""
    folder = tmp_path_factory.mktemp("move")
    (folder / "ranges.csv").write_text(
        f"source,start,end,label\n{toy_places}/garden/truck/clip.mp4,0.5,2,truck\n"
    )
    model = library.fit({name: toy_places / "studio" / name for name in TOYS}, backbone="histograms")
    model.tune(toy_places / "kitchen/car", labelled=folder / "ranges.csv").save(folder / "model")
    return folder


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(examples, "pictures_of", lambda _: {})


def frames(path):
    classes, archive = library.load(path).state.knowledge[:2]
    return classes, sorted(zip(archive.labels, archive.digests, archive.times, strict=True))


def test_every_frame_moves_and_is_embedded_as_a_new_fit_would(tcoh, taught, toy_places, tmp_path):
    footage, moved = (
        (toy_places / "studio", toy_places / "kitchen/car", taught / "ranges.csv"),
        tmp_path / "moved",
    )
    assert (
        tcoh("move", taught / "model", *footage, "--backbone=gradients", f"--out={moved}").out.count("not in")
        == 0
    )
    assert frames(moved) == frames(taught / "model")
    fresh = library.fit({name: toy_places / "studio" / name for name in TOYS}, backbone="gradients")
    ours, theirs = (model.state.knowledge.archive for model in (library.load(moved), fresh))
    for label in range(3):
        np.testing.assert_array_equal(
            ours.embeddings[ours.labels == label], theirs.embeddings[theirs.labels == label]
        )
    assert tcoh("undo", moved).code == 0
    assert library.load(moved).state.encoder.backbone.name == "edges+colours"


@pytest.mark.usefixtures("no_pictures")
def test_no_label_is_lost_in_silence_and_no_class_at_all(tcoh, taught, toy_places, tmp_path):
    for flag in ("--nopartial", "--partial"):
        result = tcoh(
            "move",
            taught / "model",
            toy_places / "studio",
            "--backbone=gradients",
            f"--out={tmp_path}/m",
            flag,
        )
        assert (result.code, "15 labelled frames are not in this footage: truck (15)" in result.err) == (
            2,
            True,
        )
    assert not (tmp_path / "m").exists()


def test_the_cache_stands_in_for_labelled_footage_that_is_gone(tcoh, taught, toy_places, tmp_path):
    result = tcoh(
        "move", taught / "model", toy_places / "studio", "--backbone=gradients", f"--out={tmp_path}/m"
    )
    assert "105 of 105 labelled frames and 0 of 30 others" in result.out
    assert "15 of the labelled ones are not in this footage" in result.out
    assert library.load(tmp_path / "m").predict(toy_places / "garden/truck/clip.mp4")[10].label == "truck"


def test_a_model_that_words_have_taught_needs_that_footage(toy_places):
    model = library.load(Path(__file__).parents[1] / "samples/model_4_words.tcoh")
    model.state = model.state.replace(knowledge=model.state.knowledge._replace(teacher_predicts=False))
    with pytest.raises(library.InputError, match="lacks the frames that taught"):
        model.move(toy_places / "studio/car", "gradients")
