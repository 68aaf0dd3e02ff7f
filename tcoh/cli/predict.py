"""tcoh predict MODEL INPUT... [--smooth | --segments] [--unknown]

Prints CSV with the columns source,frame,seconds,label,confidence. Each frame is classified on its own.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=False)
    flags.DEFINE_bool("smooth", False, "Smooths the labels in time.", flag_values=given)
    flags.DEFINE_bool(
        "segments", False, "Smooths, and prints one row where each clip begins.", flag_values=given
    )
    footage.define_unknown(given)
    name, *inputs = parse(given, __doc__, arguments, least=2)

    from tcoh.classifier.readings import label_runs, smooth

    model = footage.open_model(name)
    readings = footage.read_inputs(model, inputs, given.fps, unknown=given.unknown)
    if given.smooth or given.segments:
        readings = smooth(readings, unknown=given.unknown)
    rows = (
        ((each.first, each.beliefs) for each in label_runs(readings))
        if given.segments
        else ((each.frame, each.beliefs) for each in readings)
    )
    write = footage.csv_output(footage.COLUMNS)
    for frame, beliefs in rows:
        write(footage.prediction_row(frame, beliefs, model.knowledge.classes))
