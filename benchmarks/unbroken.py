"""Balanced accuracy on unbroken footage, through `fit`, `tune` and `evaluate`."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from real_sets import BACKBONE, SPLITS
from reviewer import reviewed
from unbroken_sets import TASKS, Split, accuracy_of, clips_of, read_set, splits_of, video_of

import tcoh
from tcoh.classifier.assessing import classify
from tcoh.classifier.intake.inputs import sources_of
from tcoh.classifier.learning import Tuner
from tcoh.classifier.model import VideoModel
from tcoh.classifier.reading import embedded
from tcoh.data.footage import read_all
from tcoh.experiments.config.reading import load_experiment
from tcoh.features.cache import embeddings_of
from tcoh.io.compilations import cache_compilations
from tcoh.report.summary import mean_text
from tcoh.review.sample import read_sample
from tcoh.watch.learning.background import FIRST_BATCH

Scores = Iterator[tuple[str, float]]
_START, _END = "after `fit`", "after `tune`"
_ANSWERS, _HOLD = 10, 5
_SETTINGS = dataclasses.fields(tcoh.PlaceSettings)


class Trial:
    """One split, fitted and tuned with no flags."""

    def __init__(self, split: Split) -> None:
        self.split, self.videos = split, list(map(video_of, split.videos))
        self.fitted = tcoh.fit(clips_of(split.labelled), backbone=BACKBONE.value)
        self.tuned = self.fresh().tune(self.videos)

    def fresh(self) -> tcoh.Model:
        return tcoh.Model(self.fitted.state)

    def evaluated(self, model: tcoh.Model) -> float:
        return accuracy_of(model, self.split)

    def scored(self, model: VideoModel) -> float:
        """As `evaluated`, but the test frames are encoded once, and close calls are left as they are."""
        guesses = np.array(model.knowledge.classes)[classify(model, self._test_embeddings).argmax(axis=1)]
        return 100 * (self.split.test.state == guesses).groupby(self.split.test.state).mean().mean()

    @functools.cached_property
    def _test_embeddings(self) -> np.ndarray:
        model = self.tuned.state
        frames = read_all(sources_of(list(self.split.test.path), print), model.size, model.framing)
        return embeddings_of((frame.pixels for frame in frames), model.encoder)


def results(trial: Trial) -> Scores:
    yield _START, trial.evaluated(trial.fitted)
    yield _END, trial.evaluated(trial.tuned)


def answers(trial: Trial) -> Scores:
    """The review's own questions, on the frames that it would show."""
    model, truth = trial.tuned.state, []
    sources = sources_of(trial.videos, print)
    sample = read_sample(sources, model)
    for stream, video in zip(sample.streams, trial.split.videos, strict=True):
        times = np.array(sample.times)[stream.rows] + video.time.iloc[0]
        truth += list(video.state.iloc[abs(times[:, None] - video.time.to_numpy()).argmin(axis=1)])
    streams = [sample.frames[stream.rows.start : stream.rows.stop] for stream in sample.streams]
    yield (
        f"after {_ANSWERS} answers",
        trial.evaluated(tcoh.Model(reviewed(model, streams, np.array(truth), _ANSWERS))),
    )


def unknown(trial: Trial) -> Scores:
    """The test frames that get no class, as in `watch --events` but with no smoothing, and the rest."""
    for stage, model in ((_START, trial.fitted), (_END, trial.tuned)):
        labels = np.array(
            [prediction.label for prediction in model.predictions(list(trial.split.test.path), unknown=True)]
        )
        yield f"{stage}: no class", 100 * np.mean(labels == "")
        yield f"{stage}: a wrong class", 100 * np.mean((labels != "") & (labels != trial.split.test.state))


def habits(trial: Trial) -> Scores:
    """The same footage, brought in other ways."""
    videos, model = trial.split.videos, trial.fitted.state

    def after(footage: Sequence[Path], **options: float) -> float:
        return trial.scored(trial.fresh().tune(footage, **options).state)

    yield "one call", trial.scored(trial.tuned.state)
    daily = functools.reduce(tcoh.Model.tune, reversed(trial.videos), trial.fresh())
    yield "a call for each video, last first", trial.scored(daily.state)

    frames = read_all(sources_of(trial.videos, print), model.size, model.framing, purpose="watch")
    tuner = Tuner(model, first_batch=FIRST_BATCH)
    tuner.add_footage(embedded((frame for frame in frames if frame.novel), model.encoder))
    yield "as `watch` learns", trial.scored(tuner.solve())
    halves = [half for video in videos for half in (video[: len(video) // 2], video[len(video) // 2 :])]
    yield "each video cut in two", after([video_of(half) for half in halves if len(half)])
    yield "each picture held for five frames", after([video_of(_held(video)) for video in videos])
    for fps in (0, 10):
        yield f"`--fps={fps}`", after(trial.videos, fps=fps)

    segment = videos[0][videos[0].segment == videos[0].segment.max()]
    corrected = tcoh.Model(trial.tuned.state).tune(labelled=clips_of([segment[:10]]))
    yield "one call, then one right label", trial.scored(corrected.state)


def ablation(trial: Trial) -> Scores:
    """Solves the tuned model's frames again, for each case of the config sst_p_ablation."""
    model, known = trial.tuned.state, trial.tuned.state.knowledge
    for name, config in load_experiment("sst_p_ablation", {}).resolved().items():
        settings = tcoh.PlaceSettings(**{setting.name: config.sst_p[setting.name] for setting in _SETTINGS})
        yield (
            name,
            trial.scored(
                Tuner(model.replace(knowledge=known.holding(known.archive)), settings=settings).solve()
            ),
        )


def _held(video: pd.DataFrame) -> pd.DataFrame:
    """Slowed to a fifth, by repeating each picture."""
    steps = np.diff(video.time, append=2 * video.time.iloc[-1] - video.time.iloc[-2])
    return video.iloc[np.arange(len(video)).repeat(_HOLD)].assign(time=steps.repeat(_HOLD).cumsum())


_PARTS: dict[str, Callable[[Trial], Scores]] = {
    part.__name__: part for part in (answers, unknown, habits, ablation)
}
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds natural/.", required=True)
_TASKS = flags.DEFINE_list("tasks", list(TASKS), "Each is SET/home or SET/away.")
_CHOSEN = flags.DEFINE_multi_enum("part", ["answers"], ["none", *_PARTS], "What else to measure.")
_OUT = flags.DEFINE_string("out", None, "A CSV for every split's scores.")


def measure(task: str) -> Iterator[tuple[str, int, str, str, float]]:
    name, kind = task.split("/")
    splits = list(splits_of(read_set(Path(_DATA_DIR.value, "natural", name)), kind))
    for number, trial in enumerate(map(Trial, splits[: SPLITS.value])):
        for part in (results, *(_PARTS[chosen] for chosen in _CHOSEN.value if chosen in _PARTS)):
            scores = dict(part(trial))
            print(
                task, number, {row: round(float(score), 1) for row, score in scores.items()}, file=sys.stderr
            )
            yield from (
                (task.replace("/", ", "), number, part.__name__, *scored) for scored in scores.items()
            )


def means(found: pd.DataFrame) -> pd.DataFrame:
    return found.groupby(["row", "task"], sort=False).score.agg(mean_text).unstack(sort=False)


def plain_means(found: pd.DataFrame) -> pd.DataFrame:
    return found.pivot_table("score", "row", "task", sort=False).map("{:.1f}".format)


def changes(found: pd.DataFrame) -> pd.DataFrame:
    """The first row's mean, and each other's change from it: the mean, and the largest of any split."""
    moved = found.assign(score=found.score - found.groupby(["task", "split"]).score.transform("first"))
    table = moved.groupby(["row", "task"], sort=False).score.agg(_change_text).unstack(sort=False)
    return pd.concat([plain_means(found[found.row == found.row.iloc[0]]), table[1:]])


def _change_text(moved: pd.Series) -> str:
    return f"{moved.mean():+z.1f} ({max(moved, key=abs):+z.0f})"


def main(_: Sequence[str]) -> None:
    cache_compilations()
    rows = [row for task in _TASKS.value for row in measure(task)]
    found = pd.DataFrame(rows, columns=["task", "split", "part", "row", "score"])
    if _OUT.value:
        found.to_csv(_OUT.value, index=False, float_format="%.2f")
    by_split = found.pivot_table("score", ["task", "split"], "row", sort=False)
    gains = (by_split[_END] - by_split[_START]).groupby("task", sort=False)
    first = means(found[found.part.isin(["results", "answers"])])
    first.loc["the least gain from `tune` in a split"] = gains.min().map("{:+.1f}".format)
    first.loc["splits"] = gains.size().astype(str)
    others = (changes(found[found.part == part]) for part in ("habits", "ablation") if part in _CHOSEN.value)
    withheld = [plain_means(found[found.part == "unknown"])] if "unknown" in _CHOSEN.value else []
    for table in (first, *withheld, *others):
        print(table.rename_axis(None).to_markdown(disable_numparse=True), end="\n\n")


if __name__ == "__main__":
    app.run(main)
