"""tcoh compare OLD NEW FOOTAGE... [--labelled=LABELS]

Prints CSV of the segments on which two models differ. With labels, as a folder of classes or a CSV of
ranges, it adds the truth, and says on standard error which model is right more often.
"""

from collections.abc import Sequence

from tcoh.cli import footage
from tcoh.cli.arguments import Flag, parse
from tcoh.data.footage import SourceKind
from tcoh.errors import InputError

FLAGS = footage.FPS | {
    "labelled": Flag("Footage with labels: a folder of classes, or a CSV."),
    "smooth": Flag("Smooths the labels in time, for fewer and longer segments.", False),
}
_COLUMNS = ("source", "frame", "seconds", "last_frame", "last_seconds", "old", "new")


def main(arguments: Sequence[str]) -> None:
    given, (old_name, new_name, *inputs) = parse(__doc__, arguments, FLAGS, least=2)
    labels = [name for name in inputs if name.lower().endswith((".csv", ".tsv", ".txt", ".json"))] + [
        given.labelled
    ] * bool(given.labelled)
    if not (inputs or labels):
        raise InputError(
            "nothing to compare on: name a video or a folder after the models, or give --labelled"
        )

    from tcoh.classifier.evaluation import Comparison
    from tcoh.classifier.intake.inputs import labelled_sources, sources_of
    from tcoh.classifier.predictions import Span, prediction_of

    def row_of(span: Span) -> list[object]:
        first, source = span.first, sources[span.first.source]
        is_numbered = (
            source.kind is not SourceKind.VIDEO or not source.span
        )  # A range counts its frames from 0.
        start, end = (
            (frame.index if is_numbered else None, footage.rounded(frame.seconds)) for frame in span[1:3]
        )
        return [
            first.name,
            *start,
            *end,
            *span.label,
            *[truths[first.source]] * bool(labels),
            *[first.region] * bool(first.region),
        ]

    with footage.past_damage("All the rest have been compared.") as on_damage:
        old, new = (footage.load(name, rows=True, on_damage=on_damage) for name in (old_name, new_name))
        if old.regions != new.regions:
            raise InputError("the two models have different regions, so their frames cannot be paired")
        sources = sources_of([name for name in inputs if name not in labels], footage.say)
        truths = [""] * len(sources)
        for name in labels:
            more = labelled_sources(name, new.state.framing, footage.say)
            sources, truths = sources + more.sources, truths + more.labels
        both = zip(
            *(model.read(sources, given.fps, smooth=given.smooth) for model in (old, new)), strict=True
        )
        pairs = (
            (was.frame, prediction_of(was, old.classes).label, prediction_of(now, new.classes).label)
            for was, now in both
        )
        columns = footage.with_region([*_COLUMNS, *["truth"] * bool(labels)], new.state)
        comparison = Comparison(truths)
        footage.print_csv(columns, map(row_of, comparison.differences(pairs)))
        footage.say("\n".join(comparison.report(old_name, new_name)))
