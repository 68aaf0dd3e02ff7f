import numpy as np

from tcoh.classifier.reading import Embedded
from tcoh.classifier.student import state, teaching
from tcoh.classifier.student.teaching import Sample
from tcoh.data.footage import Frame


def test_a_sample_keeps_all_of_a_rare_class_and_spreads_the_rest_evenly():
    sample = Sample(100)
    for number in range(10_000):
        sample.offer("rare" if number % 500 == 7 else "common", lambda number=number: number)
    kept = np.array(sample.items())
    assert 50 < len(kept) <= 100 and (np.diff(kept) > 0).all()
    assert (kept % 500 == 7).sum() == 20
    assert np.ptp(np.diff(kept[kept % 500 != 7])) <= 1


def test_thinning_drops_the_older_of_two_like_lessons_and_no_labelled_one(monkeypatch):
    monkeypatch.setattr(state, "MOST_LESSONS", 4)
    features = np.float16([[0], [0.5], [1], [0.01], [0.51], [1.01]])
    lessons = state.Lessons(np.arange(6), features, np.arange(6) == 1)
    assert state.thinned(lessons).embeddings.tolist() == [1, 3, 4, 5]


def test_regions_that_take_turns_are_sampled_alike(monkeypatch):
    monkeypatch.setattr(teaching, "MOST_LESSONS", 100)
    monkeypatch.setattr(teaching, "classify", lambda _, rows: np.ones((len(rows), 2)))
    pixels = np.zeros((112, 112, 3), np.uint8)
    rows = (Embedded(Frame(pixels, region="ab"[number % 2]), np.zeros(1)) for number in range(1000))
    regions = [row.frame.region for row in teaching.sampled(None, rows)]
    assert min(map(regions.count, "ab")) > 25
