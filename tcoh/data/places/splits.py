"""Divides a set into labelled clips, unlabelled videos and test frames. Each split picks what is labelled."""

import collections
from typing import NamedTuple

import numpy as np

from tcoh.data.places.sets import PlaceSet
from tcoh.errors import InputError, unknown_choice

STREAMS = ("mixed", "clips", "skewed", "one_class", "strangers")
_STREAMED, _TESTED_FROM = 0.6, 0.7  # Shares of a session's clip.
_SHORTEST_PIECE, _LONGEST_PIECE = 8, 24
_TRACK_VIDEOS = 4
TASKS = {"home": 1, "away": 3}  # With the segments of each class that are labelled.
_SHORTEST_SEGMENT, _MOST_LABELS = 4, 20  # Frames of a labelled segment.


class Split(NamedTuple):
    """Rows of a set. `unseen` is from places that are not streamed either, and may be empty."""

    labelled: list[np.ndarray]
    videos: list[np.ndarray]
    test: np.ndarray
    unseen: np.ndarray


def split_of(footage: PlaceSet, split: int, stream: str = "mixed", seed: int = 0) -> Split:
    """docs/reference/data.md describes each stream."""
    if stream not in STREAMS:
        raise unknown_choice("stream", stream, STREAMS)
    rng, labels, classes = np.random.default_rng([split, seed]), footage.labels, footage.labels.max() + 1
    splitter = {"sessions": _split_sessions, "tracks": _split_tracks, "spaces": _split_spaces}.get(
        footage.form, _split_unbroken
    )
    labelled, videos, test, unseen = splitter(footage, split, rng)
    match stream:
        case "clips":
            videos = _shuffled([video[labels[video] == k] for video in videos for k in range(classes)], rng)
        case "skewed":
            videos = [
                video[(labels[video] == 0) | (5 * np.arange(len(video)) < len(video))] for video in videos
            ]
        case "one_class":
            videos = [video[labels[video] == 0] for video in videos]
        case "strangers":
            named = labels < classes - classes // 3
            labelled = [clip for clip in labelled if named[clip[0]]]
            test, unseen = test[named[test]], unseen[named[unseen]]
    return Split(labelled, [video for video in videos if len(video) > 2], test, unseen)


def _split_sessions(footage: PlaceSet, split: int, rng: np.random.Generator) -> Split:
    places = list(dict.fromkeys(footage.places))
    home, *others = np.roll(places, -places.index(footage.homes[split % len(footage.homes)]))
    count = len(others) - ((len(others) + 1) // 5 if len(others) >= 6 else 0)
    streamed, unseen = (
        [_clips_in(footage, place) for place in part] for part in (others[:count], others[count:])
    )
    videos = [_spliced([clip[: int(_STREAMED * len(clip))] for clip in clips], rng) for clips in streamed]
    test = _rows([clip[int(_TESTED_FROM * len(clip)) :] for clips in streamed for clip in clips])
    return Split(_clips_in(footage, home), videos, test, _rows([_rows(clips) for clips in unseen]))


def _split_tracks(footage: PlaceSet, split: int, rng: np.random.Generator) -> Split:
    labelled, tested, streamed = [], [], []
    for label in range(footage.labels.max() + 1):
        first, *rest = _shuffled([clip for clip in footage.clips if footage.labels[clip[0]] == label], rng)
        quarter = (len(rest) + 1) // 4
        labelled.append(first)
        tested += rest[:quarter]
        streamed += rest[quarter:]
    streamed = _shuffled(streamed, rng)
    videos = [_rows(streamed[number::_TRACK_VIDEOS]) for number in range(_TRACK_VIDEOS)]
    return Split(labelled, videos, _rows(tested), _rows([]))


def _split_spaces(footage: PlaceSet, split: int, rng: np.random.Generator) -> Split:
    home, other = (_clips_in(footage, camera) for camera in np.roll(np.unique(footage.places), -split))
    changing = [clip for clip in home if 0.2 < np.mean(footage.labels[clip] == 0) < 0.8]
    if not changing:
        raise InputError("each camera needs a space that shows each state in over a fifth of its frames")
    labelled = [clip[footage.labels[clip] == k] for clip in _shuffled(changing, rng)[:2] for k in (0, 1)]
    return Split(labelled, other[::2], _rows(other[1::2]), _rows([]))


def turns_of(footage: PlaceSet) -> list[tuple[str, int]]:
    """Each unbroken split's first labelled place, and the streamed clip there that comes first."""
    places, able = list(dict.fromkeys(footage.places)), []
    for place in places:
        clips = _clips_in(footage, place)
        streamed, everywhere = (
            collections.Counter(footage.labels[segment[0]] for segment in _segments(footage, part))
            for part in (clips[::2], clips)
        )
        if len(streamed) > 1 and (
            min(everywhere.values()) > 1 if footage.form == "home" else len(places) > 1
        ):
            able.append(place)
    if footage.form == "home" and len(able) == 1:
        return [(able[0], first) for first in range(len(_clips_in(footage, able[0])[::2]))]
    return [(place, 0) for place in able]


def _split_unbroken(footage: PlaceSet, split: int, _: np.random.Generator) -> Split:
    """Every second clip of a place is the test. A place's only clip is both streamed and tested."""
    (home, first), places = turns_of(footage)[split], list(dict.fromkeys(footage.places))
    is_home, start = footage.form == "home", places.index(home)
    order = [home] if is_home else places[start:] + places[:start]
    chosen: dict[int, tuple[str, list[np.ndarray]]] = {}  # Each class's place, and its segments there.
    for place in order:
        streamed = _clips_in(footage, place)[::2]
        for segment in _segments(footage, streamed[first:] + streamed[:first]):
            where, segments = chosen.setdefault(footage.labels[segment[0]], (place, []))
            if where == place and len(segments) < TASKS[footage.form]:
                segments.append(segment)
    given = [segment for _, segments in chosen.values() for segment in segments]
    taught = {place for place, _ in chosen.values()}
    learned = [_clips_in(footage, place) for place in order if is_home or place not in taught]
    test = _rows([clip for clips in learned for clip in clips[1::2] or clips])
    test = test[np.isin(footage.labels[test], list(chosen)) & ~np.isin(test, _rows(given))]
    labelled = [segment[:: -(-len(segment) // _MOST_LABELS)] for segment in given]
    return Split(labelled, [clip for clips in learned for clip in clips[::2]], test, _rows([]))


def _segments(footage: PlaceSet, clips: list[np.ndarray]) -> list[np.ndarray]:
    """Those that are long enough to be labelled."""
    parts = (
        part for clip in clips for part in np.split(clip, np.flatnonzero(np.diff(footage.labels[clip])) + 1)
    )
    return [part for part in parts if len(part) >= _SHORTEST_SEGMENT and footage.labels[part[0]] >= 0]


def _spliced(clips: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """One video, in which pieces of the clips take turns. A clip with more left is likelier to be next."""
    sizes, done, pieces = np.array([len(clip) for clip in clips]), np.zeros(len(clips), int), []
    while (left := np.maximum(sizes - done, 0)).any():
        number = rng.choice(len(clips), p=left / left.sum())
        length = rng.integers(_SHORTEST_PIECE, _LONGEST_PIECE + 1)
        pieces.append(clips[number][done[number] :][:length])
        done[number] += length
    return _rows(pieces)


def _clips_in(footage: PlaceSet, place: str) -> list[np.ndarray]:
    return [clip for clip, where in zip(footage.clips, footage.places, strict=True) if where == place]


def _shuffled(clips: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    return [clips[number] for number in rng.permutation(len(clips))]


def _rows(clips: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *clips])
