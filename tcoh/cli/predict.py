"""tcoh predict MODEL INPUT... [--smooth | --segments] [--unknown]

Prints CSV with the columns source,frame,seconds,label,confidence. Each frame is classified on its own.
--segments adds last_frame,last_seconds, and a model with regions adds region.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=False)
    flags.DEFINE_bool("smooth", False, "Smooths the labels in time.", flag_values=given)
    flags.DEFINE_bool(
        "segments", False, "Smooths, and prints one row for each run of a label.", flag_values=given
    )
    footage.define_unknown(given)
    name, *inputs = parse(given, __doc__, arguments, least=2)

    model = footage.load(name, rows=True)
    if given.segments:
        columns = [*footage.COLUMNS, "last_frame", "last_seconds"]
        runs = model.segments(inputs, fps=given.fps, unknown=given.unknown)
        rows = (footage.row_of(first, last, footage.rounded(seconds)) for first, last, seconds in runs)
    else:
        columns = [*footage.COLUMNS]
        found = model.predictions(inputs, fps=given.fps, smooth=given.smooth, unknown=given.unknown)
        rows = (footage.row_of(each) for each in found)
    write = footage.csv_output(footage.with_region(columns, model.state))
    for row in rows:
        write(row)
