"""tcoh compare OLD NEW FOOTAGE... [--labelled=LABELS]

Prints CSV of the runs of frames on which two models differ. With labels, as a folder of classes or a CSV of
ranges, it adds the truth, and says on standard error which model is right more often.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse
from tcoh.data.footage import SourceKind
from tcoh.errors import InputError

_COLUMNS = ("source", "frame", "seconds", "last_frame", "last_seconds", "old", "new")


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=False)
    flags.DEFINE_string(
        "labelled", None, "Footage with labels: a folder of classes, or a CSV.", flag_values=given
    )
    flags.DEFINE_bool(
        "smooth", False, "Smooths the labels in time, for fewer and longer runs.", flag_values=given
    )
    old_name, new_name, *inputs = parse(given, __doc__, arguments, least=2)
    labels = [name for name in inputs if name.lower().endswith(".csv")] + [given.labelled] * bool(
        given.labelled
    )
    if not (inputs or labels):
        raise InputError(
            "nothing to compare on: name a video or a folder after the models, or give --labelled"
        )

    from tcoh.classifier.comparing import Score, differences, pairs
    from tcoh.classifier.inputs import labelled_sources, sources_of
    from tcoh.classifier.stream import flatten_labelled

    old, new = footage.load(old_name, rows=True), footage.load(new_name, rows=True)
    sources = sources_of([name for name in inputs if name not in labels], footage.say)
    truths, score = [""] * len(sources), Score()
    for name in labels:
        more, classes = flatten_labelled(labelled_sources(name, new.state.framing, footage.say))
        sources, truths = sources + more, truths + classes
    found = pairs(old, new, sources, truths, given.fps, given.smooth)
    write = footage.csv_output(footage.with_region([*_COLUMNS, *["truth"] * bool(labels)], new.state))
    for (number, first, was, now, truth), last in differences(map(score.count, found)):
        numbered = (
            sources[number].kind is not SourceKind.VIDEO or not sources[number].span
        )  # A video's range counts its frames from 0.
        start, end = (
            (each.index if numbered else None, footage.seconds_cell(each)) for each in (first, last)
        )
        span = (*start, *end)
        write([first.name, *span, was, now, *[truth] * bool(labels), *footage.region_cell(first)])
    footage.say("\n".join(score.report(old_name, new_name)))
