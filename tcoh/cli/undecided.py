"""tcoh undecided MODEL INPUT... [--limit=N]

Prints CSV of the clips that are most worth labelling: long ones that fit no class, or several. Copy a part of
each into a class folder, and pass that to `tcoh tune --labelled`.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse

_COLUMNS = ("source", "frame", "seconds", "last_frame", "last_seconds", "guess", "confidence")


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=False)
    flags.DEFINE_integer("limit", 20, "The most clips to list. Default: 20.", 1, flag_values=given)
    name, *inputs = parse(given, __doc__, arguments, least=2)

    from tcoh.classifier.review import undecided_clips

    model = footage.open_model(name)
    clips = undecided_clips(footage.read_inputs(model, inputs, given.fps, unknown=True), given.limit)
    write = footage.csv_output(_COLUMNS)
    for clip in clips:
        *start, guess, confidence = footage.prediction_row(
            clip.first, clip.beliefs[:-1], model.knowledge.classes
        )
        write([*start, clip.last.index, footage.seconds_cell(clip.last), guess, confidence])
