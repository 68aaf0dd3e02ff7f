import functools
import itertools

import numpy as np
import pytest

from tcoh.experiments.places.scoring import balanced_accuracy, edit_score, scores_of


def classes(text):
    return np.array(list(map(int, text)))


def test_the_measures_of_two_clips_by_hand():
    """Of 5 guessed segments and 3 true ones, the best overlaps are 1/4, 4/5 and 2/2."""
    guesses, labels, clips = classes("01011111" + "11"), classes("00001111" + "11"), classes("0" * 8 + "11")
    scores = scores_of(np.eye(2)[guesses], labels, clips)
    assert scores["accuracy"] == 0.75 and scores["frame_accuracy"] == 0.8
    assert [scores[f"f1_{overlap}"] for overlap in (10, 25, 50)] == [6 / 8, 6 / 8, 4 / 8]
    assert scores["edit"] == (0.5 + 1) / 2


def test_a_frame_with_no_class_does_not_count():
    assert balanced_accuracy(np.array([[0, 0, 1, 0], [1, 0, 1, 1]]), np.array([0, 0, 1, -1])).tolist() == [
        1,
        0.75,
    ]


def test_the_edit_score_is_that_of_the_recursive_definition():
    @functools.cache
    def distance(a, b):
        if not (a and b):
            return len(a + b)
        return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))

    rng = np.random.default_rng(0)
    for _ in range(200):
        pair = rng.integers(rng.integers(1, 5), size=(2, rng.integers(1, 12)))
        a, b = (tuple(key for key, _ in itertools.groupby(row)) for row in pair)
        assert edit_score(*pair) == pytest.approx(1 - distance(a, b) / max(len(a), len(b)))
