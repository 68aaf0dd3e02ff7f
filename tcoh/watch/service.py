"""All the cameras of one process, with the models, the backbones and the learning thread that they share."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Sequence

from tcoh.classifier.reports import method_report, tally_report
from tcoh.data.footage import SourceKind
from tcoh.data.footage.live.sources import FellBehind
from tcoh.errors import InputError, citing, some_of
from tcoh.features.encoder import Encoder
from tcoh.watch import health
from tcoh.watch.camera import Camera
from tcoh.watch.learning.background import BackgroundTuner
from tcoh.watch.learning.distilling import Distiller
from tcoh.watch.learning.keeping import Keeper
from tcoh.watch.learning.worker import Worker, release_memory
from tcoh.watch.loop import can_predict
from tcoh.watch.moments import Moments, forget_expired
from tcoh.watch.plans import CameraPlan, ModelPlan
from tcoh.watch.sensor import Outputs, Sensor

SHARED_FRAMES, LEAST_FRAMES = 10_000, 1000  # For all the models of a process, and for each.
_MOST_STUDENTS = 6  # By default. Ten models with students would not fit in 1.5 GB.


class Service:
    """Opens everything, so that a mistake shows before any camera starts. The `stack` closes it again."""

    def __init__(
        self,
        plans: Sequence[CameraPlan],
        outputs: Outputs,
        stack: contextlib.ExitStack,
        stop: threading.Event,
    ) -> None:
        self.stop, self._stack, self._say = stop, stack, outputs.say
        self.tuners: dict[ModelPlan, BackgroundTuner] = {}
        self._worker, loaded = Worker(), list[Encoder]()
        self._distillers: list[Distiller] = []
        models = dict.fromkeys(model for camera in plans for model in camera.models.values())
        for plan in models:
            sources = [camera.source for camera in plans if plan in camera.models.values()]
            with citing(plan.cited):
                model = (keeper := Keeper(plan, loaded)).open(stack)
            moments = Moments(plan.store, plan.store_bytes, plan.store_seconds) if plan.store else None
            room = plan.capacity or max(SHARED_FRAMES // len(models), LEAST_FRAMES)
            distils = len(models) <= _MOST_STUDENTS if plan.distils is None else plan.distils
            distils &= all(source.kind is SourceKind.LIVE for source in sources)
            distiller = Distiller(self._worker, outputs.say) if distils else None
            self._distillers += filter(None, [distiller])
            self.tuners[plan] = BackgroundTuner(
                model, keeper, moments, self._worker, sources, outputs.say, room, distiller
            )
            release_memory()
        stack.callback(self._worker.close)
        stack.callback(self._stop_distilling)
        self._running = set(self.tuners.values())
        self.cameras = [
            Camera(
                plan,
                [Sensor(plan, levels, self.tuners[model], outputs) for levels, model in plan.models.items()],
                outputs.say,
                self.stop,
            )
            for plan in plans
        ]
        self.sensors = [sensor for camera in self.cameras for sensor in camera.sensors]

    @property
    def is_running(self) -> bool:
        return any(camera.thread.is_alive() for camera in self.cameras)

    @property
    def has_failed(self) -> bool:
        return all(sensor.failure or sensor.tuner.failure for sensor in self.sensors)

    @property
    def online(self) -> int:
        """The cameras that are giving pictures to a model."""
        return sum(
            camera.thread.is_alive()
            and any(sensor.diagnosis.health != health.OFFLINE for sensor in camera.sensors)
            for camera in self.cameras
        )

    def start(self) -> None:
        brokers = [sensor.broker for sensor in self.sensors if sensor.broker]
        for broker in brokers:
            self._stack.enter_context(broker.connected())
        for broker in brokers:
            broker.check_login()
        for tuner in self.tuners.values():
            for warm_up in tuner.warm_ups:
                warm_up(tuner.model)
        for camera in self.cameras:
            camera.thread.start()
        stores = {plan.store for plan in self.tuners if plan.store}
        for root in {store.parent for store in stores}:
            self._worker.submit(functools.partial(forget_expired, root, stores))

    def look(self) -> None:
        """Call it a few times a second."""
        running = {
            sensor.tuner for camera in self.cameras if camera.thread.is_alive() for sensor in camera.sensors
        }
        for tuner in self._running - running:
            tuner.wrap_up()
        self._running = running
        for tuner in self.tuners.values():
            tuner.look()
        for camera in self.cameras:
            camera.refresh()

    def finish(self) -> list[str]:
        """Learns and saves, and gives the last report. A live stream cannot be played again."""
        self._stop_distilling()
        for broker in (sensor.broker for sensor in self.sensors if sensor.broker):
            broker.set_available(False)
        lines = []
        for camera in self.cameras:
            late, prefix = camera.dropped[FellBehind], f"{camera.plan.name}: " * bool(camera.plan.name)
            lines += _counted(f"{prefix}Damaged frames, which were dropped", camera.dropped.total() - late)
            lines += _counted(f"{prefix}Frames dropped to keep up, which a lower --fps avoids", late)
        for plan, tuner in self.tuners.items():
            saved = tuner.finish() if tuner.tally.read or self.stop.is_set() else None
            report = _counted(
                "Frames that came while learning was behind, and were only predicted", tuner.queue.unlearned
            )
            if saved and can_predict(saved):
                whole = dataclasses.replace(
                    tuner.sources[0], name=some_of([one.name for one in tuner.sources])
                )
                report += [*tally_report(tuner.tally, [whole]), *method_report(saved.knowledge)]
            report += [tuner.keeper.report] * bool(saved)
            lines += [f"{plan.path.stem}: " * bool(plan.cited) + line for line in report]
        return lines

    def raise_failures(self) -> None:
        parts: list[Sensor | BackgroundTuner] = [*self.sensors, *self.tuners.values()]
        failures = list(dict.fromkeys(part.failure for part in parts if part.failure))
        if len(failures) > 1 and all(isinstance(failure, InputError) for failure in failures):
            raise InputError("\n".join(map(str, failures)))
        if failures:
            raise min(failures, key=lambda failure: isinstance(failure, InputError))

    def _stop_distilling(self) -> None:
        for distiller in self._distillers:
            distiller.close()


def _counted(what: str, count: int) -> list[str]:
    return [f"{what}: {count:,}."] * bool(count)
