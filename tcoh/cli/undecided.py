"""tcoh undecided MODEL INPUT... [--limit=N]

Prints CSV of the clips that are most worth labelling: long ones that fit no class, or several. `tcoh
review` asks about such clips, and takes the answers.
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

    import numpy as np

    from tcoh.classifier.inputs import sources_of
    from tcoh.classifier.predictions import segment_of
    from tcoh.classifier.summaries import undecided_clips

    model = footage.load(name)
    readings = model.read(sources_of(inputs, footage.say), given.fps, smooth=True, unknown=True)
    clips = undecided_clips(readings, given.limit)
    write = footage.csv_output(footage.with_region(_COLUMNS, model.state))
    for clip in clips:
        first, last_frame, last_seconds = segment_of(
            clip._replace(beliefs=np.append(clip.beliefs[:-1], 0)), model.classes
        )
        cells = footage.row_of(first)
        write([*cells[:3], last_frame, footage.rounded(last_seconds), *cells[3:]])
