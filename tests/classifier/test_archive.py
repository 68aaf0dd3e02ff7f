"""What a model keeps of its footage, and what it knows again."""

import numpy as np
import pytest

from tcoh.classifier.archive import UNTIMED_SECONDS, archive_of, arranged, joined, thinned
from tcoh.classifier.intake.gathering import Gatherer
from tcoh.classifier.matching import is_copy
from tcoh.classifier.reading import Embedded
from tcoh.data.footage import Frame

PARTS = {"features": slice(0, 8)}


def walk(rng, count, label=-1, start=0):
    return archive_of(start + rng.normal(size=(count, 8)).cumsum(axis=0), np.arange(count) / 5, label)


@pytest.mark.parametrize("seed", range(30))
def test_thinning_drops_no_label_for_footage_and_loses_no_class(seed):
    rng = np.random.default_rng(seed)
    classes, files = rng.integers(2, 8), rng.integers(8, 40)
    labels = np.append(range(classes), rng.integers(-9, classes, files - classes)).clip(-1)
    archive = joined([walk(rng, rng.integers(1, 60), label) for label in labels])
    capacity = rng.integers(2 * classes, 400)
    kept = thinned(archive, PARTS, capacity).labels
    assert (kept >= 0).sum() == min(capacity, (archive.labels >= 0).sum())
    assert (kept < 0).sum() <= max(capacity - (kept >= 0).sum(), capacity // 4)
    assert set(kept) >= set(range(classes))


def test_too_many_labels_are_thinned_evenly_in_time_and_from_the_largest_class():
    rng = np.random.default_rng(0)
    kept = thinned(joined([walk(rng, 5, 0), walk(rng, 1000, 1)]), PARTS, 25)
    assert np.bincount(kept.labels).tolist() == [5, 20]
    np.testing.assert_allclose(np.diff(kept.times[5:]), 10)


def test_a_rare_event_outlasts_a_long_day():
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(3200, 8))
    embeddings[1600:1616] += 9
    kept = thinned(archive_of(embeddings, np.arange(3200)), PARTS, 320)
    assert len(kept.times) == 320
    assert set(kept.times) >= set(range(1600, 1616))


@pytest.mark.parametrize("seed", range(5))
def test_the_order_and_repeats_of_the_files_leave_no_trace(seed):
    rng = np.random.default_rng(seed)
    files = [walk(rng, 9, label) for label in (0, 1, 1, -1, -1, -1)]
    shuffled = [files[number] for number in rng.permutation([*range(6), 1, 4])]
    np.testing.assert_equal(tuple(arranged(joined(shuffled))), tuple(arranged(joined(files))))


def test_a_trimmed_and_noisy_copy_is_known_but_the_same_frames_in_another_order_are_new():
    rng = np.random.default_rng(0)
    video = walk(rng, 72)
    copy = archive_of(video.embeddings[5:] + rng.normal(0, 0.01, (67, 8)), video.times[:67])
    reordered = archive_of(np.vstack(np.split(video.embeddings, 6)[::-1]), video.times)
    found = [is_copy(piece, video, PARTS).mean() for piece in (video, copy, reordered, walk(rng, 72))]
    assert found == [1, 1, 0, 0]


class NoRelighting:
    def offer(self, pixels, embedding):
        pass


def test_forty_regions_are_forty_unbroken_videos():
    embeddings = np.random.default_rng(0).normal(size=(100, 40, 8))
    frames = [
        Embedded(Frame(np.full((8, 8, 3), t % 2 * 99, np.uint8), t, t / 5, region=str(r)), embeddings[t, r])
        for t in range(100)
        for r in range(40)
    ]
    archive = arranged(joined([piece.archive for piece in Gatherer(NoRelighting()).pieces(frames)]))
    assert (~archive.follows).sum() == 40
    np.testing.assert_allclose(archive.times, np.tile(np.arange(100) / 5, 40))
    videos = {clip.tobytes() for clip in archive.embeddings.reshape(40, 100, 8)}
    assert videos == {embeddings[:, region].astype(np.float16).tobytes() for region in range(40)}


def test_a_picture_that_stays_is_one_frame_with_its_seconds():
    rng = np.random.default_rng(0)
    pictures = rng.integers(9, 240, (3, 56, 56, 3)).repeat([1, 6, 2], axis=0)
    noisy = (pictures + rng.normal(0, 2, pictures.shape)).astype(np.uint8)
    frames = [Embedded(Frame(pixels, t, t / 2), np.full(8, t)) for t, pixels in enumerate(noisy)]
    ((_, piece, _),) = Gatherer(NoRelighting()).pieces(frames)
    assert (piece.times.tolist(), piece.held.tolist()) == ([0, 0.5, 3.5], [0, 2.5, 0.5])


def test_a_copy_of_frames_that_have_no_times_is_known_by_their_order():
    rng, parts = np.random.default_rng(0), {"features": slice(0, 8)}
    embeddings, pauses = rng.normal(size=(40, 8)), rng.uniform(0.1, 9, 40).cumsum()
    untimed = archive_of(embeddings, UNTIMED_SECONDS * np.arange(40))
    assert is_copy(archive_of(embeddings[3:], pauses[3:]), untimed, parts).all()
    assert not is_copy(archive_of(rng.permutation(embeddings), pauses), untimed, parts).any()
