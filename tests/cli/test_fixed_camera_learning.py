"""What a fixed camera's footage teaches, by whatever route its labels come."""

import numpy as np
import pytest

import tcoh
from tcoh.classifier.intake.inputs import labelled_sources
from tcoh.classifier.intake.subject import framing_of
from tcoh.data.footage import WHOLE, write_video

COLOURS = {"green": (40, 170, 60), "red": (215, 60, 50)}  # They are equally bright.
BACKBONES = pytest.mark.parametrize("backbone", ["histograms", "auto"])


def yard(rng, colour, box=(30, 30, 36), place=0, light=1.0):
    """A lamp at (x, y, side), before some clutter."""
    pixels = np.kron(np.random.default_rng(place).uniform(70, 190, (8, 8, 3)), np.ones((12, 12, 1)))
    x, y, side = box
    pixels[y : y + side, x : x + side] = COLOURS[colour]
    return (light * pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)


def clips(rng, **view):
    return {colour: [yard(rng, colour, **view) for _ in range(12)] for colour in COLOURS}


@pytest.mark.slow
@BACKBONES
def test_colour_can_be_the_class_in_other_places_and_lights(request, backbone):
    if backbone == "auto":
        request.getfixturevalue("pretrained")
    rng, truth = np.random.default_rng(0), np.tile(np.repeat(list(COLOURS), 10), 3).tolist()

    def day(place):
        return [
            yard(rng, state, place=place, light=0.9 + 0.25 * np.sin(t / 3)) for t, state in enumerate(truth)
        ]

    model = tcoh.fit(clips(rng), backbone=backbone)
    for place in (1, 2):
        model.tune(day(place))
    for place in (0, 1, 2):
        assert [prediction.label for prediction in model.predict(day(place))] == truth


@BACKBONES
def test_a_cut_into_a_rainy_night_teaches_no_wrong_class(request, backbone):
    if backbone == "auto":
        request.getfixturevalue("pretrained")
    rng = np.random.default_rng(0)

    def rainy(colour):
        pixels = yard(rng, colour, light=0.4)
        for x, y in rng.integers(0, 96, (60, 2)):
            pixels[y : y + 9, x] += np.uint8(rng.integers(30, 120))
        return pixels

    model, test = tcoh.fit(clips(rng), backbone=backbone), {k: [rainy(k) for _ in range(12)] for k in COLOURS}
    before = model.evaluate(test)["accuracy"]
    model.tune([yard(rng, "red") for _ in range(10)] + [rainy(k) for k in ["red"] * 55 + ["green"] * 5])
    assert model.evaluate(test)["accuracy"] >= before - 0.05


@pytest.mark.parametrize("box", [(80, 6, 8), (2, 84, 10), (45, 45, 6)])
def test_a_small_subject_is_found_wherever_it_is_though_the_light_differs(box):
    rng = np.random.default_rng(0)
    labelled = clips(rng, box=box) | {"red": clips(rng, box=box, light=0.8)["red"]}
    model, (x, y, side) = tcoh.fit(labelled, backbone="histograms"), box
    ((_, left, top, width, height),) = model.state.framing.regions
    assert left <= x < x + side <= left + width <= left + 4 * side
    assert top <= y < y + side <= top + height <= top + 4 * side
    assert model.regions == ()
    assert f"only around {left},{top},{width},{height}" in model.report
    assert [model.predict(yard(rng, colour, box, light=1.1)).label for colour in COLOURS] == list(COLOURS)


def test_a_large_subject_or_a_camera_that_moved_keeps_the_whole_picture():
    rng, small = np.random.default_rng(0), (80, 6, 8)
    for labelled in (clips(rng), clips(rng, box=small) | {"red": clips(rng, box=small, place=1)["red"]}):
        assert framing_of(labelled_sources(labelled, WHOLE, print)) == WHOLE


def test_the_same_labels_give_the_same_model_by_any_route_and_in_any_order(tmp_path):
    rng, files = np.random.default_rng(0), {}
    for place in (0, 1):
        for colour, frames in clips(rng, place=place).items():
            (tmp_path / "all" / colour).mkdir(parents=True, exist_ok=True)
            files[place, colour] = tmp_path / "all" / colour / f"{place}.mp4"
            write_video(files[place, colour], frames, 10)
    rows = [f"{path},,,{colour}" for (_, colour), path in reversed(files.items())]
    (tmp_path / "all.csv").write_text("\n".join(["source,start,end,label", *rows]))
    first, second = ({colour: files[place, colour] for colour in COLOURS} for place in (0, 1))
    day = [
        yard(rng, k, place=2, light=0.9 + 0.2 * np.sin(t)) for t, k in enumerate(np.repeat([*COLOURS] * 2, 9))
    ]

    def fit(labelled):
        return tcoh.fit(labelled, backbone="histograms")

    found = [
        [prediction.probabilities[model.classes.index("red")] for prediction in model.predict(day)]
        for model in (
            fit(tmp_path / "all").tune(day),
            fit(tmp_path / "all.csv").tune(day),
            fit(first).tune(day, labelled=second),
            fit(second).tune(day).tune(labelled=first),
        )
    ]
    np.testing.assert_allclose(found[1:], [found[0]] * 3, atol=1e-3)


def test_a_crop_never_hides_a_class():
    rng, box = np.random.default_rng(0), (80, 6, 8)
    labelled, visitor = clips(rng, box=box), [yard(rng, "green", box) for _ in range(12)]
    for picture in visitor[6:]:
        picture[40:90, 10:50] = 0
    assert framing_of(labelled_sources(labelled | {"visitor": visitor}, WHOLE, print)) == WHOLE
    model = tcoh.fit(labelled, backbone="histograms")
    with pytest.raises(tcoh.InputError, match="Fit again"):
        model.tune(labelled={"visitor": visitor[6:]})
    for picture in visitor:
        picture[6:14, 80:88] = (20, 20, 255)
    assert model.tune(labelled={"blue": visitor}).classes == (*COLOURS, "blue")
    assert tcoh.fit(labelled, backbone="histograms", crop=False).state.framing == WHOLE
