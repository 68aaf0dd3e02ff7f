"""Learning beside the rows."""

import dataclasses
import functools
import threading
import types
from pathlib import Path

import jax
import numpy as np
import pytest

from tcoh.classifier.files.container import load_model
from tcoh.classifier.files.output import claim_model
from tcoh.classifier.learning import Tally
from tcoh.classifier.reading import Embedded
from tcoh.data.footage import Frame, live_source
from tcoh.errors import InputError
from tcoh.watch.learning import background, queueing
from tcoh.watch.learning.background import BackgroundTuner
from tcoh.watch.learning.keeping import Keeper
from tcoh.watch.learning.worker import Worker
from tcoh.watch.loop import Loop, warm_up
from tcoh.watch.plans import ModelPlan

CAMERA, PIPE = live_source("camera:0"), live_source("-")


class SlowTuner:
    """Learns nothing until it is let go, and then makes a new model at each step."""

    def __init__(self):
        self.tally, self.fed, self.let_go = Tally(), [], threading.Event()

    def __call__(self, model, **_):
        self.model, self.known = model, model.knowledge
        return self

    def add_footage(self, frames):
        assert self.let_go.wait(240)
        self.fed += [frame for frame, _ in frames]
        self.model = dataclasses.replace(self.model)

    def solve(self):
        return self.model


@pytest.fixture
def learner(model, cleanup):
    def start(source):
        keeper = Keeper(
            ModelPlan(path=model, out=model, store=None, store_bytes=0, store_seconds=0, blank=None), []
        )
        opened, worker = keeper.open(cleanup), Worker()
        cleanup.callback(worker.close)
        tuner = BackgroundTuner(opened, keeper, None, worker, [source], print)
        return tuner, functools.partial(tuner.feed, "camera", source)

    return start


@pytest.fixture
def slow_tuner(monkeypatch):
    monkeypatch.setattr(queueing, "_MOST_WAITING_FRAMES", 10)
    monkeypatch.setattr(background, "Tuner", tuner := SlowTuner())
    yield tuner
    tuner.let_go.set()


def two_frames(source=0):
    return [Embedded(Frame(np.zeros((1, 1, 3)), source=source), np.zeros(1))] * 2


def rows(tuner, feed, frames, lag):
    loop, found = Loop(tuner.model, feed, lag=lag, unknown=False), []
    for frame in frames:
        found += loop.feed(tuner.model, [frame])
        loop.learn()
    return found + loop.finish()


def test_a_cameras_rows_go_on_while_learning_is_stuck_and_the_queue_is_bounded(
    learner, slow_tuner, door, until
):
    (tuner, feed), prepared = learner(CAMERA), []
    tuner.warm_ups.append(prepared.append)
    assert len(rows(tuner, feed, [Frame(door("open", k, 32, 32), k, k) for k in range(50)], 2)) == 50
    assert (slow_tuner.fed, tuner.queue.unlearned, tuner.tally.read) == ([], 40, 50)

    slow_tuner.let_go.set()
    until(lambda: len(prepared) == 5)
    feed(tuner.model, two_frames())
    assert tuner.finish() is tuner.model is prepared[-1]
    assert [frame.source for frame in slow_tuner.fed] == [0] * 10 + [1] * 2  # The gap is a cut.


def test_a_pipe_waits_for_a_full_queue_and_loses_nothing(learner, slow_tuner):
    tuner, feed = learner(PIPE)
    for _ in range(5):
        feed(tuner.model, two_frames())
    threading.Timer(0.2, slow_tuner.let_go.set).start()
    for connection in range(20):
        feed(tuner.model, two_frames(connection))
        assert slow_tuner.fed
    tuner.finish()
    assert (len(slow_tuner.fed), {frame.source for frame in slow_tuner.fed}) == (50, {0, 1})


def test_a_save_holds_up_no_frame_and_is_tried_again_after_a_failure(learner, slow_tuner, monkeypatch, until):
    def save(*_):
        disk.saves += 1
        assert disk.is_ready.wait(240)
        raise InputError("the disk is full")

    monkeypatch.setattr(background, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(background, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(Keeper, "save", save)
    disk, (tuner, feed) = types.SimpleNamespace(saves=0, is_ready=threading.Event()), learner(CAMERA)
    slow_tuner.let_go.set()
    feed(tuner.model, two_frames())
    until(lambda: tuner.look() or disk.saves)
    for _ in range(20):
        feed(tuner.model, two_frames())
    disk.is_ready.set()
    until(lambda: tuner.look() or disk.saves > 2)
    feed(tuner.model, two_frames())
    assert ("full" in tuner.unsaved, tuner.failure) == (True, None)
    assert (tuner.finish(), "full" in str(tuner.failure)) == (None, True)


def test_at_the_end_a_model_that_another_command_holds_is_saved_beside_it(learner, model, door, monkeypatch):
    monkeypatch.setattr("tcoh.classifier.files.output._PATIENCE_SECONDS", 0)
    tuner, feed = learner(PIPE)
    rows(tuner, feed, [Frame(door(state, 0, 32, 32), k, k) for k, state in enumerate(["open", "shut"])], 0)
    with claim_model(model):
        assert tuner.finish() is None
    assert (load_model(Path(str(tuner.failure).split()[-1])).knowledge.archive.labels < 0).sum() == 2


def test_a_new_model_is_compiled_before_it_predicts(learner, door, until, cleanup, monkeypatch):
    def note(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            compilers.add(threading.current_thread())

    def frames():
        for k in range(72):
            if k == 66:
                until(lambda: tuner.model is not first)
            pixels = np.roll(door("open" if k % 30 < 15 else "shut", k, 32, 32), k % 3, axis=1)
            yield Frame(pixels, k, k)

    monkeypatch.setattr(background, "FIRST_BATCH", 60)
    (tuner, feed), compilers = learner(PIPE), set()
    tuner.warm_ups.append(functools.partial(warm_up, lag=3, unknown=False))
    tuner.warm_ups[0](first := tuner.model)
    jax.monitoring.register_event_duration_secs_listener(note)
    cleanup.callback(jax.monitoring.unregister_event_duration_listener, note)
    assert len(rows(tuner, feed, frames(), 3)) == 72
    assert len(tuner.model.knowledge.classifier.terms) == 2  # So it needs a program of its own.
    assert compilers and threading.current_thread() not in compilers


def test_a_job_that_a_person_waits_for_goes_first(cleanup):
    worker, done, is_free = Worker(), [], threading.Event()
    cleanup.callback(worker.close)
    worker.submit(is_free.wait, urgent=True)
    jobs = [worker.submit(functools.partial(done.append, k), urgent=k == 2) for k in range(4)]
    is_free.set()
    jobs[-1].result()
    assert done == [2, 0, 1, 3]


def test_a_long_job_gives_way_to_urgent_ones_alone(cleanup):
    worker, done = Worker(), []
    cleanup.callback(worker.close)

    def long_job():
        last = worker.submit(lambda: done.append("later"))
        worker.submit(lambda: done.append("urgent"), urgent=True)
        worker.give_way()
        done.append("long")
        return last

    worker.submit(long_job).result().result()
    assert done == ["urgent", "long", "later"]
