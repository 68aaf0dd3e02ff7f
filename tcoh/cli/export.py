"""tcoh export MODEL [FOOTAGE...] --out=FILE.onnx [--int8] [--nostudent]

Writes one file that ONNX Runtime runs with neither JAX nor tcoh. It is checked against `predict` on frames
of FOOTAGE, which needs no labels, or else on rendered toys.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tcoh.cli import footage
from tcoh.cli.arguments import Flag, parse
from tcoh.io.storage import user_path

if TYPE_CHECKING:  # It loads JAX, which --help should not wait for.
    from tcoh.export.writing import ExportReport

_EXPECTED_AGREEMENT = 0.99


FLAGS = {
    "out": Flag("The ONNX file to write.", required=True),
    "int8": Flag("Makes a smaller file, whose network is faster, and says what that costs.", False),
    "student": Flag(
        "Writes the student alone, or with --nostudent the large network. Default: a student from `tcoh "
        "distil`.",
        kind=bool,
    ),
    "frames": Flag("The most frames to check. Default: 200.", 200, 1, 10_000),
}


def main(arguments: Sequence[str]) -> None:
    given, (name, *inputs) = parse(__doc__, arguments, FLAGS, least=1)

    from tcoh.classifier.intake.inputs import sources_of
    from tcoh.classifier.reading import with_bar
    from tcoh.export.writing import export_model
    from tcoh.models.mobilenet import MobileNet

    sources = sources_of(inputs, footage.say)
    model, path = footage.open_model(name), user_path(given.out)
    report = export_model(
        model,
        path,
        int8=given.int8,
        student=given.student,
        sample=sources,
        frames=given.frames,
        progress=with_bar,
    )
    network = model.reading_encoder.backbone.network
    print(
        *_describe(report, has_network=bool(network and not isinstance(network.module, MobileNet))), sep="\n"
    )
    print(f"Saved {path}")


def _describe(report: ExportReport, *, has_network: bool) -> Iterator[str]:
    written, unquantised = report.written, report.unquantised
    sample = "rendered frames" if report.rendered else "frames"
    for subject, file in (("The file", written), ("Without --int8 it", unquantised)):
        if file:
            most = math.ceil(1000 * file.largest_difference) / 1000
            yield (
                f"{subject} agrees with predict on {file.agreed:,} of {file.frames:,} {sample}, and no "
                f"probability is off by more than {most:.3f}. It takes {file.megabytes:.1f} MB, and does "
                f"{file.frames_per_second:,.1f} frames a second on one core."
            )
    if unquantised and not has_network:
        yield (
            "This backbone has no transformer to quantise, so --int8 gains no speed. "
            "It only stores the classifier in 16 bits."
        )
    if report.is_student:
        yield "It is the student alone, which answers even where `predict` would hand over."
    if report.rendered:
        yield "Those frames show toys, and not your classes. Name FOOTAGE after MODEL to check on your own."
    elif not report.is_student and written.agreed < _EXPECTED_AGREEMENT * written.frames:
        yield (
            "That is under 99 %. A frame can change its class only if its two best probabilities are within "
            f"{min(2 * written.largest_difference, 1):.2f} of each other."
        )
