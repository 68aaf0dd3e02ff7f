"""tcoh watch MODEL SOURCE [--out=MODEL2]

Prints the CSV of `tcoh predict` as a video plays, and learns from each frame after predicting it. SOURCE is a
file, a named pipe, - for standard input, or camera:0. The model is saved at the end, and on Ctrl-C.
"""

import sys
import time
from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse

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

    from tcoh.classifier.model_file import save_model
    from tcoh.classifier.stream import read_shots
    from tcoh.classifier.tuning import check_strategy, make_tuner
    from tcoh.classifier.watch import FIRST_BATCH, Stopper, watch
    from tcoh.cli.learning_reports import method_report, tally_report
    from tcoh.data.footage import live_source

    source = live_source(spec)
    check_strategy(given.strategy)
    model = footage.open_model(name)
    out = footage.model_output(given.out or name) if given.save else None
    tuner, stopper = make_tuner(model, given.strategy, FIRST_BATCH), Stopper()
    with stopper.listening():
        footage.say(f"Watching {spec} at a lag of at most {max(2 * given.lag - 1, 0)} frames. Ctrl-C stops.")
        shots = stopper.until_stopped(read_shots([source], model.encoder.size, given.fps))
        saved_at = time.monotonic()
        try:
            write = footage.csv_output(footage.COLUMNS)
            for reading in watch(tuner, shots, lag=given.lag, unknown=given.unknown):
                write(footage.prediction_row(reading.frame, reading.beliefs, model.knowledge.classes))
                sys.stdout.flush()
                if out and time.monotonic() > saved_at + _SAVE_SECONDS:
                    save_model(tuner.result(), out)
                    saved_at = time.monotonic()
        finally:  # A live stream cannot be played again, so what came before a failure is kept.
            if out and tuner.tally.read:
                tuner.flush()
                save_model(tuner.result(), out)
                report = tally_report(tuner.tally, [source]) + method_report(model, tuner.result())
                footage.say("\n".join([*report, f"Saved {out}"]))
