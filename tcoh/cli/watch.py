"""tcoh watch MODEL SOURCE [--out=MODEL2]

Prints the CSV of `tcoh predict` as a video plays, and learns from each frame after predicting it. SOURCE is a
file, a named pipe, - for standard input, or camera:0 (see `tcoh cameras`), perhaps with a size and a rate, as
in camera:0,1280x720@30. The model is saved at the end, and on Ctrl-C.
"""

import collections
import contextlib
import sys
import time
from collections.abc import Iterable, Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse
from tcoh.cli.stopper import Stopper, discard_output
from tcoh.report.text import csv_line

_SAVE_SECONDS = 300


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=True)
    flags.DEFINE_string("out", None, "The model file to write. Default: MODEL.", flag_values=given)
    flags.DEFINE_integer(
        "lag", 8, "Frames to look ahead, or 0 for no smoothing. Default: 8.", 0, 128, flag_values=given
    )
    flags.DEFINE_bool("save", True, "--nosave leaves the model file as it is.", flag_values=given)
    footage.define_strategy(given)
    footage.define_unknown(given)
    name, spec = parse(given, __doc__, arguments, least=2, most=2)

    from tcoh.classifier.stream import read_shots
    from tcoh.classifier.tuning import check_strategy, make_tuner
    from tcoh.classifier.watch import FIRST_BATCH, watch
    from tcoh.cli.learning_reports import method_report, tally_report
    from tcoh.data.footage import SourceKind, live_source

    source = live_source(spec)
    check_strategy(given.strategy)
    stopper, dropped = Stopper(), collections.Counter[str]()

    def write(row: Iterable[object]) -> None:
        try:
            sys.stdout.write(csv_line(row))
            sys.stdout.flush()
        except BrokenPipeError:  # The reader, such as `head`, has had enough.
            discard_output(sys.stdout.fileno())
            stopper.stopped = True

    with footage.model_output(given.out or name) if given.save else contextlib.nullcontext() as out:
        model, began = footage.open_model(name, history=given.save), footage.now()
        tuner, saved_at = make_tuner(model, given.strategy, FIRST_BATCH), time.monotonic()
        on_damage = (lambda _: dropped.update([spec])) if source.kind is SourceKind.LIVE else None
        with stopper.listening():
            footage.say(
                f"Watching {spec} at a lag of at most {max(2 * given.lag - 1, 0)} frames. Ctrl-C stops."
            )
            shots = stopper.until_stopped(
                read_shots([source], model.size, given.fps, on_damage, model.framing)
            )
            try:
                write(footage.COLUMNS)
                for reading in watch(tuner, shots, lag=given.lag, unknown=given.unknown):
                    write(footage.prediction_row(reading.frame, reading.beliefs, model.knowledge.classes))
                    if out and time.monotonic() > saved_at + _SAVE_SECONDS:
                        out.save(model.after(tuner.result(), began, f"watch {spec}"))
                        saved_at = time.monotonic()
            finally:  # A live stream cannot be played again, so what came before a failure is kept.
                report = [f"Damaged frames, which were dropped: {dropped.total():,}."] * bool(dropped)
                if out and (tuner.tally.read or stopper.stopped):
                    tuner.flush()
                    out.save(model.after(tuner.result(), began, f"watch {spec}"))
                    report += tally_report(tuner.tally, [source]) + method_report(model, tuner.result())
                    report.append(f"Saved {out.path}")
                try:
                    for line in report:
                        footage.say(line)
                except BrokenPipeError:
                    discard_output(sys.stderr.fileno())
    if stopper.failure:
        raise stopper.failure
