"""What a running watch notices and learns, on the unbroken footage."""

import contextlib
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags
from PIL import Image
from real_sets import BACKBONE, SPLITS
from unbroken_sets import TASKS, Split, accuracy_of, clips_of, read_set, splits_of, video_of

import tcoh
from tcoh.classifier.intake.inputs import sources_of
from tcoh.cli.watch_plans import Value, camera_plan
from tcoh.data.footage import read_all
from tcoh.io.compilations import cache_compilations
from tcoh.report.summary import mean_text
from tcoh.review.live.teaching import Teaching
from tcoh.watch.drift import SIDE, Drift
from tcoh.watch.sensor import Outputs
from tcoh.watch.service import Service

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds natural/.", required=True)
_TASKS = flags.DEFINE_list("tasks", list(TASKS), "Each is SET/home or SET/away.")
_FIXED = flags.DEFINE_list("fixed", ["kerb", "presence", "trains"], "The sets whose cameras are knocked.")
_ANSWERS, _WRONG, _RIGHT = 10, 0.2, 0.05  # The last two are shares of a video's frames that are misread.
_LOOKS, _KNOCK = 20, 0.06  # Before a knock, and after it. Its size is a share of the width.


@contextlib.contextmanager
def watching(model: Path, video: Path, said: list[str]) -> Iterator[Service]:
    """`tcoh watch MODEL VIDEO --review`, once the video has ended."""
    plan = camera_plan(
        "", Value(str(video)), [Value(str(model))], {"review": Value(True), "store": Value(str(model.parent))}
    )
    with contextlib.ExitStack() as stack:
        service = Service([plan], Outputs(lambda *_: None, id, said.append), stack, threading.Event())
        service.start()
        service.cameras[0].thread.join()
        yield service
        service.finish()
        service.raise_failures()


def taught(split: Split, path: Path) -> Iterator[tuple[str, float]]:
    tcoh.fit(clips_of(split.labelled), backbone=BACKBONE.value).save(path)
    yield "after `fit`", accuracy_of(tcoh.load(path), split)
    truth, alerts = {}, []
    for video in split.videos:
        model, said = tcoh.load(path), list[str]()
        frames = read_all(sources_of(video_of(video), print), model.state.size, model.state.framing)
        truth |= {frame.pixels.tobytes(): state for frame, state in zip(frames, video.state, strict=True)}
        wrong = np.mean([found.label for found in model.predictions(video_of(video))] != video.state)
        with watching(path, video_of(video), said):
            alerts.append((wrong, any("needs teaching" in line for line in said)))
    yield "after `watch`", accuracy_of(tcoh.load(path), split)
    with watching(path, video_of(split.videos[-1][:1]), []) as service:
        teaching = Teaching(service.sensors[0].tuner, service.cameras)
        yield "moments kept", len(teaching.moments.kept)
        for _ in range(_ANSWERS):
            if moment := teaching.question():
                state = truth.get(teaching.moments.row_of(moment).frame.pixels.tobytes())
                teaching.answer(moment.number, "class" if state else "skip", state or "")
    yield f"after {_ANSWERS} answers", accuracy_of(tcoh.load(path), split)
    yield from (
        ("misread" if wrong > _WRONG else "read", alert)
        for wrong, alert in alerts
        if not _RIGHT < wrong <= _WRONG
    )


def has_moved(paths: Sequence[str], knock: float) -> bool:
    """Looks at a picture a second. From the middle on, the view is shifted."""
    drift = Drift()
    for second, path in enumerate(paths):
        picture = np.asarray(
            Image.open(path).convert("RGB").resize((round(2 * SIDE * (1 + _KNOCK)), 2 * SIDE))
        )
        drift.look(second, picture[:, round(2 * SIDE * knock) * (second >= _LOOKS) :][:, : 2 * SIDE])
        if drift.has_moved:
            return True
    return False


def knocks(frames: pd.DataFrame) -> list[str]:
    """Each stretch of a place's frames is looked at twice: as it is, and with a knock."""
    paths = [list(place.path) for _, place in frames.groupby("place")]
    stretches = [
        one[start : start + 2 * _LOOKS]
        for one in paths
        for start in range(0, len(one) - 2 * _LOOKS, 2 * _LOOKS)
    ]
    return [f"{sum(has_moved(one, knock) for one in stretches)} of {len(stretches)}" for knock in (_KNOCK, 0)]


def main(_: Sequence[str]) -> None:
    cache_compilations()
    rows = []
    for task in _TASKS.value:
        name, kind = task.split("/")
        for split in list(splits_of(read_set(Path(_DATA_DIR.value, "natural", name)), kind))[: SPLITS.value]:
            with tempfile.TemporaryDirectory() as folder:
                found = list(taught(split, Path(folder, "model.tcoh")))
            print(task, [(row, round(float(score), 1)) for row, score in found], file=sys.stderr)
            rows += [(f"{name}, {kind}", *scored) for scored in found]
    scores = (
        pd.DataFrame(rows, columns=["task", "row", "score"])
        .astype({"score": float})
        .groupby(["row", "task"], sort=False)
        .score
    )
    table = scores.agg(mean_text).unstack(sort=False).drop(["misread", "read"], errors="ignore")
    table = table.astype(object)
    table.loc["moments kept"] = scores.mean()["moments kept"].map("{:.0f}".format)
    counts = scores.agg(lambda alerts: f"{alerts.sum():.0f} of {len(alerts)}").unstack(sort=False)
    for row, words in (("misread", "over 20 %"), ("read", "5 % or less")):
        table.loc[f"asks to be taught, in videos with {words} wrong"] = counts.reindex([row]).iloc[0]
    print(table.fillna("none").rename_axis(None).to_markdown(disable_numparse=True), end="\n\n")
    found = {name: knocks(read_set(Path(_DATA_DIR.value, "natural", name))) for name in _FIXED.value}
    print(pd.DataFrame(found, ["knocked, and noticed", "not knocked, yet reported"]).to_markdown())


if __name__ == "__main__":
    app.run(main)
