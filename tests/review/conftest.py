import signal
import subprocess
import sys

import numpy as np
import pytest

from tcoh.classifier.files.answers import journal_path, read_journal
from tcoh.classifier.files.container import load_model
from tcoh.classifier.files.output import ModelOutput
from tcoh.classifier.intake.inputs import pinned, sources_of
from tcoh.classifier.model import blank_model
from tcoh.data.footage import Framing, write_video
from tcoh.data.footage.framing import parse_regions
from tcoh.data.toys import samples
from tcoh.features.registry import make_encoder
from tcoh.review.routes import add_routes
from tcoh.review.server import make_app
from tcoh.review.session import Session

CLIP = 15


class Footage:
    """A video in which three toys take turns, and a clip of each with its label."""

    def __init__(self, folder):
        rng = np.random.default_rng(0)
        toys = dict(list(samples.make_toys(rng).items())[:3])
        self.classes, self.video, self.labelled = (
            list(toys),
            folder / "<b>day & night.mp4",
            folder / "labelled",
        )
        self.truth = np.repeat(np.array(self.classes)[[0, 1, 2, 1, 0, 2, 0, 1, 2]], CLIP)
        clips = (samples.film_turn(toys[name], samples.STUDIO, rng, CLIP, 2) for name in self.truth[::CLIP])
        write_video(self.video, (frame for clip in clips for frame in clip), 10)
        for name, toy in toys.items():
            (self.labelled / name).mkdir(parents=True)
            write_video(
                self.labelled / name / "clip.mp4", samples.film_turn(toy, samples.STUDIO, rng, 10), 10
            )

    def class_of(self, question):
        return str(self.truth[(question["first"] + question["last"]) // 2])


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    return Footage(tmp_path_factory.mktemp("review"))


class Client:
    """A review in this process, as a page would use it."""

    def __init__(self, path, inputs, regions):
        if path.exists():
            model = load_model(path, unfinished=True)
        else:
            model = blank_model(make_encoder("histograms"))
            model = model.replace(answers=read_journal(journal_path(path)).answers)
        sources = sources_of(inputs, print)
        added = pinned(Framing(regions=parse_regions(regions)), sources)
        framing = model.framing.with_regions(added) if regions else model.framing
        self.session = Session(ModelOutput(path), model, framing, sources)
        self.http = make_app(lambda app: add_routes(app, self.session), "t").test_client()
        self.session.open(lambda: None)

    def get(self, name):
        return self.http.get(f"/t/api/{name}").json

    def exported(self):
        return self.http.get("/t/labels.csv").data.decode("utf-8-sig")

    def imported(self, text, route="import"):
        return self.http.post(f"/t/api/{route}?name=mine.csv", data=text).json

    def post(self, name, status=200, **fields):
        response = self.http.post(f"/t/api/{name}", json=fields)
        assert response.status_code == status, response.json
        return response.json

    def label(self, first, last, label, kind="class", asked=False, status=200):
        return self.post("answer", status, first=first, last=last, kind=kind, label=label, asked=asked)

    def answer(self, footage, count):
        for _ in range(count):
            question = self.get("state")["question"]
            self.label(question["first"], question["last"], footage.class_of(question), asked=True)

    def saved(self):
        self.session.catch_up(at_once=True)
        return load_model(self.session.out.path, unfinished=True)


@pytest.fixture
def review(tmp_path, footage):
    return lambda *inputs, regions=(): Client(tmp_path / "model.tcoh", inputs or [footage.video], regions)


@pytest.fixture
def serve(tmp_path):
    """Starts the real command, and gives its process and the page's address."""
    processes = []

    def start(*arguments):
        command = [sys.executable, "-m", "tcoh", "review", *map(str, arguments), "--nobrowser"]
        process = subprocess.Popen(
            command, cwd=tmp_path, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        processes.append(process)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        return process, line.split()[4]

    yield start
    for process in processes:
        process.send_signal(signal.SIGKILL)
        process.communicate()
