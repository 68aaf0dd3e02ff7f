"""SST-P as a whole, on made-up features: class + place + a slow drift."""

import numpy as np
import pytest
from tcoh.methods.sst_p.archive import archive_of, copies, joined
from tcoh.methods.sst_p.solve import solve
from tcoh.methods.sst_p.sorting import Verdict

from tcoh.methods.sst_p.classifier import classify, points_of

CLASSES, WIDTH = 3, 40
VIEWS = {"dinov2": slice(0, WIDTH), "edges": slice(WIDTH, 2 * WIDTH), "scene colours": slice(-5, None)}


class World:
    """Every new place looks more like class 0 than the classes differ. One view shows nothing but noise."""

    def __init__(self, seed, telling="dinov2"):
        self.rng, self.telling = np.random.default_rng(seed), VIEWS[telling]
        self.means = self.vectors(CLASSES)
        self.offsets = self.vectors(5) + 1.5 * self.means[0] * (np.arange(5) > 0)[:, None]

    def vectors(self, count):
        return self.rng.normal(size=(count, WIDTH)) / WIDTH**0.5

    def clip(self, place, label, frames=12):
        keys = np.hstack(
            [0.3 * self.vectors(frames), 0.3 * self.vectors(frames), np.eye(5)[[place] * frames]]
        )
        drift = 0.3 * self.vectors(1) + 0.1 * self.vectors(frames).cumsum(axis=0)
        keys[:, self.telling] = self.means[label] + self.offsets[place] + drift
        return keys.astype(np.float32)

    def labelled(self):
        return [archive_of(self.clip(0, label, 20), VIEWS, label) for label in range(CLASSES)]

    def video(self, place, labels=(0, 1, 2, 1, 0, 2)):
        return archive_of(np.vstack([self.clip(place, label) for label in labels]), VIEWS)

    def accuracy(self, solution, places=(1, 2, 3)):
        keys = np.vstack([self.clip(place, label) for place in places for label in range(CLASSES)])
        scores = classify(solution.classifier, points_of(solution.classifier, VIEWS, keys))
        return np.mean(scores.argmax(axis=1) == np.arange(len(keys)) // 12 % CLASSES)


def solved(archives, capacity=1000):
    return solve(joined(archives), VIEWS, CLASSES, capacity)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("one_class_a_file", [False, True])
def test_new_places_are_learned(seed, one_class_a_file):
    world = World(seed)
    labelled, files = world.labelled(), [[0], [1], [2]] * 2 if one_class_a_file else [[0, 1, 2, 1, 0, 2]]
    solution = solved(labelled + [world.video(place, labels) for place in (1, 2, 3) for labels in files])
    assert world.accuracy(solved(labelled)) < 0.8
    assert world.accuracy(solution) > 0.95
    assert len(set(solution.places)) == 4


@pytest.mark.parametrize("seed", range(2))
def test_answers_alone_teach_a_lopsided_place_its_own_shares(seed):
    world, labels = World(seed), np.array([0, 1, 0, 0, 2, 0] + [0] * 18)
    video = world.video(1, labels)
    answers = [archive_of(video.keys[12 * clip :][:6], VIEWS, labels[clip]) for clip in range(12)]
    solution = solved([video, *answers])
    assert np.mean(solution.beliefs[: 12 * 24].argmax(axis=1) == labels.repeat(12)) > 0.97


@pytest.mark.parametrize("seed", range(4))
def test_one_class_is_held_back_and_changes_nothing_until_the_others_come(seed):
    world = World(seed)
    labelled, lone = world.labelled(), world.video(1, [1] * 4)
    held = solved([*labelled, lone])
    assert set(held.verdicts[60:]) == {Verdict.HELD}
    np.testing.assert_allclose(
        held.classifier.coefficients, solved(labelled).classifier.coefficients, atol=1e-3
    )
    released = solved([*labelled, lone, world.video(1, [0, 2, 0, 2])])
    assert released.beliefs[60:108].argmax(axis=1).tolist() == [1] * 48


@pytest.mark.parametrize("seed", range(4))
def test_a_correction_of_one_class_does_not_spread_over_its_place_or_silence_it(seed):
    world = World(seed)
    videos = [world.video(place) for place in (1, 2, 3)]
    solution = solved([*world.labelled(), *videos, archive_of(videos[0].keys[12:24], VIEWS, 1)])
    assert (
        solution.verdicts[60:132].tolist()
        == [Verdict.GUESSED] * 12 + [Verdict.LINKED] * 12 + [Verdict.GUESSED] * 48
    )
    assert solution.places[-1] == solution.places[60]
    assert world.accuracy(solution) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_a_class_that_is_far_from_all_footage_takes_none_of_it(seed):
    world = World(seed)
    empty = archive_of(
        world.clip(0, 0) + world.rng.normal(0, 0.5, 2 * WIDTH + 5) * (np.arange(85) < WIDTH), VIEWS, 3
    )
    solution = solve(joined([*world.labelled(), empty, *map(world.video, (1, 2, 3))]), VIEWS, 4, 1000)
    assert np.bincount(solution.beliefs[72:].argmax(axis=1)).tolist() == [72] * 3


def test_the_corrections_may_be_the_only_labels_left():
    world = World(0)
    assert world.accuracy(solved([*(world.video(place) for place in (1, 2, 3)), *world.labelled()])) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_one_video_that_goes_from_place_to_place_is_split_where_it_moves(seed):
    world = World(seed)
    tour = archive_of(np.vstack([world.video(place).keys for place in (1, 2, 3)]), VIEWS)
    assert tour.files.tolist() == [0] * 72 + [1] * 72 + [2] * 72
    assert world.accuracy(solved([*world.labelled(), tour])) > 0.95


def test_a_trimmed_and_noisy_copy_is_known_but_the_same_frames_in_another_order_are_new():
    world = World(0)
    video = world.video(1)
    copy = video.keys[5:] + world.rng.normal(0, 0.003, video.keys[5:].shape)
    reordered = np.vstack(np.split(video.keys, 6)[::-1])
    files = [video, archive_of(copy, VIEWS), archive_of(reordered, VIEWS), world.video(1)]
    assert np.flatnonzero(copies(joined(files), 0, VIEWS)).tolist() == list(range(72, 72 + 67))


@pytest.mark.parametrize("telling", ["dinov2", "edges"])
def test_the_view_that_tells_the_classes_apart_leads(telling):
    metric = solved(World(0, telling).labelled()).classifier.metric
    assert metric[telling].weight > 0.9


def test_a_small_capacity_bounds_the_classifier_and_it_still_learns():
    world = World(0)
    solution = solved(world.labelled() + [world.video(place) for place in (1, 2, 3)], capacity=100)
    assert solution.kept.sum() == len(solution.classifier.supports) == 100
    assert world.accuracy(solution) > 0.9


@pytest.mark.parametrize("frames", [1, 2, 30])
def test_frames_that_are_all_alike_give_even_odds(frames):
    keys = np.ones((frames, 2 * WIDTH + 5), np.float32)
    classifier = solved([archive_of(keys, VIEWS, label) for label in (0, 1, 2, -1)]).classifier
    np.testing.assert_allclose(classify(classifier, points_of(classifier, VIEWS, keys)), 1 / 3, atol=1e-3)
