"""`tcoh.sst_p` as a whole, on made-up features: class + place + a drift."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tcoh
from tcoh.core.arrays import pad_rows

CLASSES, WIDTH, SIZE, CLIP = 3, 100, 640, 12
MIXED = (0, 1, 2, 1, 0, 2)
seeds = pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]
)


class World:
    """Every new place looks more like class 0 than the classes differ."""

    def __init__(self, seed, shift=1.5):
        self.rng = np.random.default_rng(seed)
        self.means = self.vectors(CLASSES)
        self.offsets = self.vectors(5) + shift * self.means[0] * (np.arange(5) > 0)[:, None]
        self.labelled = [(self.clip(0, label, 20), label) for label in range(CLASSES)]
        self.tests = [self.video(place, MIXED * 2)[0] for place in range(5)]

    def vectors(self, count):
        return self.rng.normal(size=(count, WIDTH)) / WIDTH**0.5

    def clip(self, place, label, frames=CLIP):
        """Its last five columns are the scene."""
        drift = 0.3 * self.vectors(1) + 0.15 * self.vectors(frames).cumsum(axis=0)
        scenes = 1.4 * np.eye(5)[[place] * frames]
        return np.hstack([self.means[label] + self.offsets[place] + drift, scenes]).astype(np.float32)

    def video(self, place, labels=MIXED):
        return np.vstack([self.clip(place, label) for label in labels]), -1

    def videos(self, labels=MIXED):
        return [self.video(place, labels) for place in (1, 2, 3)]

    def accuracy(self, videos, places=(1, 2, 3), **more):
        embeddings = np.vstack([self.tests[place] for place in places])
        found = solved(self.labelled + videos, **more).classifier(embeddings[:, :WIDTH]).argmax(axis=1)
        return np.mean(np.array(found) == np.tile(np.repeat(MIXED * 2, CLIP), len(places)))


def arguments(videos, size=SIZE):
    """Each video is its embeddings, and one label or a label for each frame."""
    embeddings = np.vstack([video for video, _ in videos])
    columns = {
        "features": embeddings[:, :WIDTH],
        "labels": np.concatenate([np.broadcast_to(label, len(video)) for video, label in videos]),
        "videos": np.repeat(range(len(videos)), [len(video) for video, _ in videos]),
        "times": np.concatenate([np.arange(len(video)) / 5 for video, _ in videos]),
        "scenes": embeddings[:, WIDTH:],
        "mask": np.ones(len(embeddings), bool),
    }
    return {name: pad_rows(column, size) for name, column in columns.items()}


def solved(videos, size=SIZE, **more):
    return tcoh.sst_p(**arguments(videos, size) | more, classes=CLASSES)


@seeds
@pytest.mark.parametrize("one_class_a_file", [False, True])
def test_new_places_are_learned(seed, one_class_a_file):
    world = World(seed)
    files = [[0], [1], [2]] * 2 if one_class_a_file else [MIXED]
    assert world.accuracy([]) < 0.8
    assert world.accuracy([video for labels in files for video in world.videos(labels)]) > 0.95


@seeds
def test_four_plain_arrays_are_enough(seed):
    world = World(seed)
    given = arguments(world.labelled + world.videos(), 276)
    solution = tcoh.sst_p(given["features"], given["labels"], given["videos"], given["times"], classes=3)
    assert solution.beliefs.shape == (276, 3)
    np.testing.assert_allclose(solution.beliefs.sum(axis=1), 1, atol=1e-4)
    assert np.mean(solution.beliefs[60:].argmax(axis=1) == np.tile(np.repeat(MIXED, CLIP), 3)) > 0.95


@pytest.mark.slow
def test_it_runs_under_jit_and_vmap_with_no_callback():
    given = [arguments(world.labelled + world.videos(), 300) for world in map(World, range(2))]
    run = jax.jit(jax.vmap(lambda arguments: tcoh.sst_p(**arguments, classes=CLASSES)))
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *given)
    assert "callback" not in str(run.trace(stacked).jaxpr)
    for beliefs, one_run in zip(run(stacked).beliefs, given, strict=True):
        np.testing.assert_allclose(beliefs, tcoh.sst_p(**one_run, classes=CLASSES).beliefs, atol=2e-3)


def test_padding_may_hold_anything_and_lie_anywhere_and_the_frames_may_come_in_any_order():
    world = World(0)
    given, order = arguments(world.labelled + world.videos()), world.rng.permutation(SIZE)
    expected = tcoh.sst_p(**{name: part[:276] for name, part in given.items()}, classes=CLASSES).beliefs
    given["features"][276:], given["labels"][276:], given["times"][276:] = np.nan, 1, 1e9
    found = tcoh.sst_p(**{name: part[order] for name, part in given.items()}, classes=CLASSES).beliefs
    np.testing.assert_allclose(found, pad_rows(np.asarray(expected), SIZE)[order], atol=2e-3)


def test_times_may_be_seconds_since_1970():
    world = World(0)
    videos = world.labelled + world.videos()
    late = solved(videos, times=arguments(videos)["times"] + 1.8e9)
    np.testing.assert_allclose(late.beliefs, solved(videos).beliefs, atol=1e-4)


def test_a_step_can_be_swapped():
    world = World(0)
    never = tcoh.Steps(trust=lambda frames, *_: jnp.zeros_like(frames.weights))
    videos = world.videos()
    assert world.accuracy(videos, steps=never) == world.accuracy([]) < world.accuracy(videos)


def test_footage_whose_own_split_the_labels_cannot_name_stays_with_the_labels():
    def fickle(*given):
        beliefs = tcoh.Steps().infer(*given)
        return beliefs if given[-1] == tcoh.PlaceSettings() else jnp.roll(beliefs, 1, axis=1)

    world = World(0)
    videos = world.labelled + world.videos()
    assert solved(videos).trust.any()
    assert not solved(videos, steps=tcoh.Steps(infer=fickle)).trust.any()


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(tcoh.PlaceSettings)])
def test_each_setting_can_be_zero(name):
    world = World(0)
    settings = tcoh.PlaceSettings(**{name: type(getattr(tcoh.PlaceSettings(), name))(0)})
    solution = solved(world.labelled + world.videos(), settings=settings)
    np.testing.assert_allclose(solution.beliefs[:276].sum(axis=1), 1, atol=1e-4)
    assert solution.classifier(world.labelled[1][0][:, :WIDTH]).argmax(axis=1).tolist() == [1] * 20


@seeds
@pytest.mark.parametrize("noise", [0, 0.02])
def test_holding_each_picture_for_five_frames_changes_nothing(seed, noise):
    world = World(seed)
    videos = world.videos((0, 1, 2))
    held = [(embeddings.repeat(5, axis=0), -1) for embeddings, _ in videos]
    for embeddings, _ in held:
        embeddings[:, :WIDTH] += noise * world.vectors(len(embeddings))
    plain, slow = (solved(world.labelled + footage).beliefs for footage in (videos, held))
    np.testing.assert_allclose(slow[60:600:5], plain[60:168], atol=0.03)


@seeds
def test_the_order_of_the_videos_and_a_cut_in_each_change_nothing(seed):
    world = World(seed)
    videos = world.videos()
    halves = [(half, -1) for embeddings, _ in videos for half in np.split(embeddings, [31])]
    whole = world.accuracy(videos)
    assert world.accuracy(videos[::-1]) == pytest.approx(whole, abs=0.01)
    assert world.accuracy(halves) == pytest.approx(whole, abs=0.01)
    assert world.accuracy([(np.vstack([embeddings for embeddings, _ in videos]), -1)]) == pytest.approx(
        whole, abs=0.01
    )


@seeds
@pytest.mark.parametrize("clips", [[0], [1], [2], [1, 3], [0, 1, 2]])
def test_a_right_label_never_hurts(seed, clips):
    world = World(seed)
    videos = world.videos()
    answers = [(videos[0][0][CLIP * clip :][:8], MIXED[clip]) for clip in clips]
    assert world.accuracy(videos + answers) >= world.accuracy(videos) - 0.01


@seeds
@pytest.mark.parametrize("label", range(CLASSES))
@pytest.mark.parametrize("shift", [0, 1.5])
@pytest.mark.parametrize("places", [(1,), (0,)])
def test_footage_of_one_class_teaches_no_other(seed, label, shift, places):
    world = World(seed, shift)
    videos = [world.video(place, [label] * 8) for place in places]
    assert world.accuracy(videos, places) >= world.accuracy([], places) - 0.03


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 1.5])
def test_one_class_in_three_new_places_does_no_harm_on_average(shift):
    """Now and then the places split in the same way by chance, which no check can tell from classes."""
    changes = [
        world.accuracy(world.videos([label] * 8)) - world.accuracy([])
        for world in (World(seed, shift) for seed in range(40))
        for label in range(CLASSES)
    ]
    assert np.mean(changes) > -0.015


@seeds
@pytest.mark.parametrize("place", [0, 1])
def test_a_class_that_fills_99_percent_of_the_day_is_not_split(seed, place):
    world = World(seed, shift=0)
    day = np.vstack(
        [world.video(place, [0] * 30)[0], world.clip(place, 1, 4), world.video(place, [0] * 3)[0]]
    )
    beliefs = solved([*world.labelled, (day, -1)]).beliefs[60:460]
    assert np.mean(beliefs.argmax(axis=1) == np.repeat([0, 1, 0], [360, 4, 36])) > 0.98
    assert world.accuracy([(day, -1)], [place]) >= world.accuracy([], [place]) - 0.03


@seeds
def test_a_little_trust_takes_a_places_offset_out_though_the_beliefs_say_nothing(seed):
    world = World(seed)
    steps = tcoh.Steps(
        infer=lambda frames, *_: jnp.full_like(frames.votes, 1 / CLASSES),
        trust=lambda frames, *_: 0.1 * (frames.weights > 0),
    )
    assert world.accuracy(world.videos(), steps=steps) > world.accuracy([]) + 0.2


@seeds
def test_classes_that_slide_into_each_other_with_no_cut_are_learned(seed):
    world = World(seed)
    window = np.ones(5) / 5
    blurred = functools.partial(np.apply_along_axis, np.convolve, 0, v=window, mode="valid")
    assert world.accuracy([(blurred(embeddings), -1) for embeddings, _ in world.videos(MIXED * 2)]) > 0.9


@seeds
def test_hints_alone_teach_the_classes_though_a_fifth_are_wrong(seed):
    world = World(seed)
    truth = np.tile(np.repeat(MIXED, CLIP), 3)
    said = np.where(world.rng.random(216) < 0.2, (truth + 1) % CLASSES, truth)
    hints = np.eye(CLASSES)[said] * (np.arange(216) % 3 == 0)[:, None]
    beliefs = solved(world.videos(), hints=pad_rows(hints, SIZE)).beliefs
    assert np.mean(beliefs[:216].argmax(axis=1) == truth) > 0.95


@pytest.mark.parametrize("telling", ["a", "b"])
def test_the_view_that_tells_the_classes_apart_leads(telling):
    world = World(0)
    given = arguments(world.labelled, 60)
    given["features"] = {"a": world.vectors(60), "b": world.vectors(60), telling: given["features"]}
    blends = [{"a": 1.0, "b": 0.01}, {"a": 0.01, "b": 1.0}]
    solution = tcoh.sst_p(**given, classes=3, blends=blends, settings=tcoh.PlaceSettings(rounds=0))
    assert solution.classifier.terms[0].metric[telling].weight > 0.9
    np.testing.assert_array_equal(solution.confusion, 20 * np.eye(3))


@pytest.mark.parametrize("frames", [1, 2, 30])
def test_frames_that_are_all_alike_give_even_odds(frames):
    embeddings = np.ones((frames, WIDTH + 5), np.float32)
    classifier = solved([(embeddings, label) for label in (0, 1, 2, -1)]).classifier
    np.testing.assert_allclose(classifier(embeddings[:, :WIDTH]), 1 / 3, atol=1e-3)


@pytest.mark.slow
def test_one_class_is_certain():
    features, labels = np.random.default_rng(0).normal(size=(12, 4)), np.repeat([0, -1], 6)
    solution = tcoh.sst_p(features, labels, labels, np.arange(12), classes=1)
    np.testing.assert_allclose([solution.beliefs, solution.classifier(features)], 1, atol=1e-5)
