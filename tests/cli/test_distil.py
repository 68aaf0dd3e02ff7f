"""A distilled model is an ordinary one, in which the student answers first."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import tcoh as library
from tcoh.classifier.intake.inputs import sources_of
from tcoh.cli.main import main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("pretrained")]
TOYS = ("animal", "car", "plane")


@pytest.fixture(scope="module")
def models(pretrained, toy_places, tmp_path_factory):
    """Labelled in the studio, and tuned and distilled in the kitchen."""
    folder = tmp_path_factory.mktemp("distil")
    kitchen = [toy_places / "kitchen" / name for name in TOYS]
    library.fit({name: toy_places / "studio" / name for name in TOYS}).tune(kitchen).save(folder / "large")
    assert main(["distil", f"{folder}/large", *map(str, kitchen), f"--out={folder}/small"]) == 0
    return folder


def read(model, footage, **options):
    """Each frame's class, and whether the backbone was asked."""
    found = list(model.read(sources_of(footage, print), None, **options))
    return [(*model.classes, "")[one.beliefs.argmax()] for one in found], [
        one.embedding.size > 0 for one in found
    ]


def test_the_student_answers_in_its_own_place_and_hands_over_in_a_new_one(models, toy_places):
    large, small = (library.load(models / name) for name in ("large", "small"))
    for place, (least, most) in {"kitchen": (0, 0.1), "garden": (0.9, 1)}.items():
        footage = [toy_places / place / name for name in TOYS]
        (expected, _), (found, handed) = read(large, footage), read(small, footage)
        assert least <= np.mean(handed) <= most
        assert np.mean(np.array(found) == expected) > 0.95


def test_an_empty_picture_still_has_no_class(models):
    assert read(library.load(models / "small"), [np.full((96, 96, 3), 90, np.uint8)] * 2, unknown=True)[
        0
    ] == ["", ""]


def test_corrections_new_classes_and_new_footage_teach_it_again(models, toy_places):
    model, kitchen = library.load(models / "small"), toy_places / "kitchen"
    model.tune(labelled={"plane": kitchen / "car", "truck": kitchen / "truck"})
    for toy, label in (("car", "plane"), ("truck", "truck")):
        found, handed = read(model, kitchen / toy)
        assert set(found) == {label} and np.mean(handed) < 0.2
    garden = [toy_places / "garden" / name for name in TOYS]
    assert np.mean(read(model.tune(garden), garden)[1]) < 0.3
    assert "student has been taught" in model.report


def test_undo_takes_the_student_back(tcoh, models, tmp_path):
    model = shutil.copy(models / "small", tmp_path / "model")
    assert "distil" in tcoh("undo", model, "--list").out
    for command, has_student in (("undo", False), ("redo", True)):
        assert tcoh(command, model).code == 0
        assert bool(library.load(model).state.knowledge.student) == has_student


def test_its_export_is_small_and_standard(tcoh, models, toy_places, tmp_path):
    flags = toy_places / "kitchen/car", f"--out={tmp_path}/student.onnx"
    assert "agrees with predict on 30 of 30" in tcoh("export", models / "small", *flags).out
    onnx.checker.check_model(graph := onnx.load(tmp_path / "student.onnx"), full_check=True)
    assert {node.domain for node in graph.graph.node} == {""} and graph.ByteSize() < 10e6
    assert json.loads(graph.metadata_props[0].value) == list(TOYS)
    assert "needs a model that `tcoh distil`" in tcoh("export", models / "large", *flags, "--student").err


def test_a_student_that_a_watch_made_is_exported_only_on_request(models, tmp_path):
    model = library.load(models / "small")
    known = model.state.knowledge
    model.state = model.state.replace(
        knowledge=known._replace(student=known.student._replace(is_automatic=True))
    )
    model.export(tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size > 80e6


def test_footage_that_lacks_a_class_is_refused_where_the_cache_has_none_of_it(
    tcoh, models, toy_places, tmp_path, monkeypatch
):
    monkeypatch.setattr("tcoh.classifier.files.examples.pictures_of", lambda _: {})
    result = tcoh("distil", models / "large", toy_places / "kitchen/car", f"--out={tmp_path}/model")
    assert (result.code, "no 'animal', 'plane'" in result.err) == (2, True)
    assert not Path(tmp_path, "model").exists()
