"""Balanced accuracy in new places, on five sets of real footage. docs/sst_p.md explains each table."""

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from real_footage_peers import PEERS, make_task

from tcoh.arrays import batched
from tcoh.classifier.model import VideoModel
from tcoh.classifier.place_tuning import fit
from tcoh.classifier.readings import read_all
from tcoh.classifier.stream import Chunk, encode_shots, read_shots
from tcoh.classifier.tuning import add_labelled, make_tuner
from tcoh.cli.footage import cache_compilations
from tcoh.data import places
from tcoh.data.footage import Source, SourceKind
from tcoh.features.backbones import CHOICES
from tcoh.features.encoder import Encoder, make_encoder
from tcoh.methods.sst_p.archive import archive_of, joined
from tcoh.methods.sst_p.classifier import Classifier, classify, points_of
from tcoh.methods.sst_p.settings import PlaceSettings
from tcoh.methods.sst_p.solve import solve
from tcoh.report.summary import mean_text

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds footage/.", required=True)
_SETS = flags.DEFINE_multi_enum("set", list(places.TURNS), list(places.TURNS), "Which footage to measure.")
_TABLE = flags.DEFINE_enum("table", "peers", ["peers", "streams", "habits", "ablation"], "What to measure.")
_BACKBONE = flags.DEFINE_enum("backbone", "auto", list(CHOICES), "The model's frozen part.")
_TURNS = flags.DEFINE_integer("turns", 10, "The most turns of a set.", 2)
_CAPACITY = 4000
_ABLATION_FRAMES = 2000  # Of the stream.

Results = Iterator[tuple[str, int, float]]  # A row's name, a turn, and a score.


class Bench:
    """One set, encoded once, and the steps of `fit`, `tune` and `evaluate` on its rows."""

    def __init__(self, footage: places.PlaceSet, turns: int, encoder: Encoder) -> None:
        self.footage, self.turns, self.encoder, self.labels = footage, range(turns), encoder, footage.labels
        shots = read_shots([self._source(np.arange(len(footage.paths)))], encoder.size, None)
        chunks = list(encode_shots(shots, encoder))
        self.shots = [shot for chunk in chunks for shot in chunk.shots]
        self.keys = np.concatenate([chunk.keys for chunk in chunks])

    def fit(self, clips: list[np.ndarray]) -> VideoModel:
        return fit(self.encoder, _CAPACITY, self._by_class(clips), None)[0]

    def correct(self, model: VideoModel, clips: list[np.ndarray]) -> VideoModel:
        return add_labelled(model, self._by_class(clips), None)[0]

    def tune(self, model: VideoModel, videos: list[np.ndarray]) -> VideoModel:
        tuner = make_tuner(model, None)
        for number, rows in enumerate(videos):
            tuner.feed(self._chunk(rows, number))
        tuner.flush()
        return tuner.result()

    def evaluate(self, model: VideoModel, rows: np.ndarray) -> float:
        chunks = (self._chunk(np.array(some), 0) for some in batched(rows, self.encoder.chunk))
        return self.score(np.array([each.beliefs for each in read_all(model, chunks, unknown=False)]), rows)

    def score(self, scores: np.ndarray, rows: np.ndarray) -> float:
        """The mean of the classes' accuracies, in percent."""
        return (
            100
            * pd.Series(scores.argmax(axis=1) == self.labels[rows]).groupby(self.labels[rows]).mean().mean()
        )

    def points(self, classifier: Classifier, rows: np.ndarray) -> np.ndarray:
        return points_of(classifier, self.encoder.views, self.keys[rows])

    def clips_of(self, videos: list[np.ndarray]) -> list[np.ndarray]:
        """Each class's frames in each video."""
        return [rows[self.labels[rows] == k] for rows in videos for k in np.unique(self.labels[rows])]

    def _source(self, rows: np.ndarray) -> Source:
        return Source("", SourceKind.FRAME_FOLDER, tuple(self.footage.paths[row] for row in rows))

    def _by_class(self, clips: list[np.ndarray]) -> dict[str, list[Source]]:
        labels = sorted({self.labels[clip[0]] for clip in clips})
        return {str(k): [self._source(clip) for clip in clips if self.labels[clip[0]] == k] for k in labels}

    def _chunk(self, rows: np.ndarray, source: int) -> Chunk:
        return Chunk([self.shots[row]._replace(source=source) for row in rows], self.keys[rows])


def peers(bench: Bench) -> Results:
    """Each peer gets the settings that did best on this set's validation turns, the even ones."""
    tried: dict[str, list[list[float]]] = {name: [] for name in PEERS}

    def best(name: str) -> int:
        return int(np.mean(tried[name], axis=0).argmax())

    for turn in [*bench.turns[::2], *bench.turns[1::2]]:
        labelled, videos, test, _ = places.split(bench.footage, turn)
        fitted, files = bench.fit(labelled), labelled + videos
        yield "labels alone", turn, bench.evaluate(fitted, test)
        rows, classifier = np.concatenate(files), fitted.knowledge.classifier
        numbers = np.repeat(range(len(files)), list(map(len, files)))
        labels = np.where(numbers < len(labelled), bench.labels[rows], -1)
        task = make_task(bench.points(classifier, rows), labels, numbers, bench.points(classifier, test))
        for name, (peer, grid) in PEERS.items():
            if turn % 2:
                yield name, turn, bench.score(peer(task, **grid[best(name)]), test)
            else:
                tried[name].append([bench.score(peer(task, **settings), test) for settings in grid])
        del task
        yield "SST-P", turn, bench.evaluate(bench.tune(fitted, videos), test)
        yield "every label", turn, bench.evaluate(bench.fit(labelled + bench.clips_of(videos)), test)
    for name, (_, grid) in PEERS.items():
        print(name, grid[best(name)], file=sys.stderr)
        yield from ((name, 2 * half, scores[best(name)]) for half, scores in enumerate(tried[name]))


def streams(bench: Bench) -> Results:
    for turn in bench.turns:
        for stream in places.STREAMS:
            labelled, videos, test, unseen = places.split(bench.footage, turn, stream)
            if stream in ("mixed", "strangers"):
                fitted = bench.fit(labelled)
                yield f"start for `{stream}`", turn, bench.evaluate(fitted, test)
            tuned = bench.tune(fitted, videos)
            yield f"`{stream}`", turn, bench.evaluate(tuned, test)
            if stream == "mixed" and len(unseen):
                yield "start, unseen places", turn, bench.evaluate(fitted, unseen)
                yield "`mixed`, unseen places", turn, bench.evaluate(tuned, unseen)


def habits(bench: Bench) -> Results:
    """Other ways to bring the same footage. The correction is the true labels of the first 100 frames."""
    for turn in bench.turns:
        labelled, videos, test, _ = places.split(bench.footage, turn)
        fitted = daily = bench.fit(labelled)
        tuned = bench.tune(fitted, videos)
        yield "one call", turn, bench.evaluate(tuned, test)
        for video in videos:
            daily = bench.tune(daily, [video])
        yield "a call for each video", turn, bench.evaluate(daily, test)
        yield (
            "all videos joined into one",
            turn,
            bench.evaluate(bench.tune(fitted, [np.hstack(videos)]), test),
        )
        again = bench.tune(tuned, [videos[0][1:]])
        yield "one call, then a trimmed copy of a video", turn, bench.evaluate(again, test)
        corrections = bench.clips_of([videos[0][:100]])
        yield "one call, then a correction", turn, bench.evaluate(bench.correct(tuned, corrections), test)
        yield (
            "a fresh fit with that correction",
            turn,
            bench.evaluate(bench.fit(labelled + corrections), test),
        )


def ablation(bench: Bench) -> Results:
    """Each part off in turn, on the stream for which it is there."""
    off = {field.name: False for field in dataclasses.fields(PlaceSettings) if field.type is bool}
    cases = [("mixed", name) for name in ("nothing", *off, "restarts") if name not in ("grouping", "holding")]
    cases += [("clips", "nothing"), ("clips", "grouping"), ("one_class", "nothing"), ("one_class", "holding")]
    for stream, name in cases:
        settings, views = PlaceSettings(**({} if name == "nothing" else {name: 0})), bench.encoder.views
        for turn in bench.turns:
            labelled, videos, test, _ = places.split(bench.footage, turn, stream)
            within = np.cumsum([0, *map(len, videos)]) < _ABLATION_FRAMES
            archive = joined(
                [archive_of(bench.keys[clip], views, bench.labels[clip[0]]) for clip in labelled]
                + [
                    archive_of(bench.keys[rows], views)
                    for rows, fits in zip(videos, within, strict=False)
                    if fits
                ]
            )
            classifier = solve(archive, views, archive.labels.max() + 1, _CAPACITY, settings).classifier
            scores = np.asarray(classify(classifier, bench.points(classifier, test))[0])
            row = f"`{stream}`, whole" if name == "nothing" else f"`{stream}` without `{name}`"
            yield row, turn, bench.score(scores, test)


def print_table(title: str, results: pd.DataFrame) -> None:
    cells = results.groupby(["row", "set"], sort=False).score.agg(mean_text).unstack(fill_value="")
    cells = cells.loc[results[results.turn == 1].row.unique(), results.set.unique()].rename_axis(title)
    print(cells.to_markdown(disable_numparse=True), end="\n\n")


def main(_: Sequence[str]) -> None:
    cache_compilations()
    encoder, found = make_encoder(_BACKBONE.value), []
    measure = {each.__name__: each for each in (peers, streams, habits, ablation)}[_TABLE.value]
    for name in _SETS.value:
        with places.unpacked(Path(_DATA_DIR.value), name) as folder:
            turns = min(places.TURNS[name], _TURNS.value)
            for row, turn, score in measure(Bench(places.read_set(folder), turns, encoder)):
                print(f"{name}, turn {turn}, {row}: {score:.1f}", file=sys.stderr, flush=True)
                found.append((name, row, turn, score))
    results = pd.DataFrame(found, columns=["set", "row", "turn", "score"])
    print_table("all turns", results)
    print_table("odd turns", results[results.turn % 2 == 1])


if __name__ == "__main__":
    app.run(main)
