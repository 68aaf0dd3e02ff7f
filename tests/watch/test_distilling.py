"""A camera's model gets a student by itself."""

import contextlib
import functools

import numpy as np
import pytest

import tcoh
from tcoh.data.footage import Frame, live_source
from tcoh.errors import InputError
from tcoh.watch.learning import distilling
from tcoh.watch.learning.background import BackgroundTuner
from tcoh.watch.learning.keeping import Keeper
from tcoh.watch.learning.worker import Worker
from tcoh.watch.loop import Loop
from tcoh.watch.plans import ModelPlan

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("pretrained")]
PIPE = live_source("-")


@pytest.fixture
def watched(door, tmp_path, cleanup):
    """Plays frames through a loop, and gives their readings. The door changes every 20."""

    def picture(number):
        return np.roll(door(("open", "shut")[number // 20 % 2], number, 56, 56), number * 7 % 5, axis=1)

    clips = {"open": [*map(picture, range(10))], "shut": [*map(picture, range(20, 30))]}
    tcoh.fit(clips, size=56, crop=False).save(path := tmp_path / "door.tcoh")
    keeper = Keeper(
        ModelPlan(path=path, out=path, store=None, store_bytes=0, store_seconds=0, blank=None), []
    )
    said, worker = [], cleanup.enter_context(contextlib.closing(Worker()))
    distiller = distilling.Distiller(worker, said.append)
    tuner = BackgroundTuner(
        keeper.open(cleanup), keeper, None, worker, [PIPE], said.append, distiller=distiller
    )
    loop = Loop(tuner.model, functools.partial(tuner.feed, "camera", PIPE), lag=0, unknown=True)

    def play(numbers, edit=np.asarray):
        readings = []
        for number in numbers:
            readings += loop.feed(tuner.model, [Frame(edit(picture(number)), number, number / 10)])
            loop.learn()
        worker.submit(tuple).result()
        return readings

    return play, tuner, said


def test_a_settled_model_gets_a_student_which_is_saved_and_hands_a_new_scene_over(watched, until):
    play, tuner, said = watched
    assert all(reading.embedding.size for reading in play(range(400)))
    until(lambda: tuner.look() or said)
    assert "has settled" in said[0]
    read, readings = tuner.tally.read, play(range(400, 440))
    assert [reading.beliefs.argmax() for reading in readings] == [0] * 20 + [1] * 20
    assert sum(reading.embedding.size > 0 for reading in readings) == tuner.tally.read - read < 4
    assert all(
        reading.embedding.size
        for reading in play(range(440, 445), lambda pixels: 255 - pixels.swapaxes(0, 1))
    )
    tuner.finish()
    assert tcoh.load(tuner.keeper.path).state.knowledge.student.is_automatic


def test_with_no_download_it_says_so_once_and_goes_on(watched, until, monkeypatch):
    def offline(*_, **__):
        raise InputError("no network")

    monkeypatch.setattr(distilling, "new_student", offline)
    play, tuner, said = watched
    play(range(400))
    until(lambda: tuner.look() or said)
    assert play(range(400, 900))[-1].beliefs.argmax() == 0
    assert (said, tuner.failure) == (["The model gets no student, and goes on as it is. no network"], None)
