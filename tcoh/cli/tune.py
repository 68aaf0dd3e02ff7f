"""tcoh tune MODEL INPUT... --out=MODEL2 [--labelled=DIR]

Improves a model from unlabelled videos and folders. MODEL2 may be MODEL. `tcoh undo` takes the tuning back.
"""

import dataclasses
from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse, require
from tcoh.errors import InputError
from tcoh.storage import user_path


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=True)
    flags.DEFINE_string("out", None, "The model file to write.", flag_values=given)
    flags.DEFINE_string(
        "labelled", None, "Corrections and new classes, a folder for each class.", flag_values=given
    )
    footage.define_strategy(given)
    name, *inputs = parse(given, __doc__, arguments, least=1)
    require(given, "out")
    if not inputs and not given.labelled:
        raise InputError(
            "nothing to learn from: name a video or a folder after the model, or give --labelled"
        )

    from tcoh.classifier.model_file import save_model
    from tcoh.classifier.stream import encode_labelled, encode_shots, read_shots
    from tcoh.classifier.tuning import add_labelled, check_strategy, make_tuner
    from tcoh.cli import learning_reports as reports
    from tcoh.data.footage import find_labelled, find_sources

    check_strategy(given.strategy)
    model = before = footage.open_model(name)
    sources = find_sources(inputs, on_skip=footage.report_skip)
    out, report = footage.model_output(given.out), []
    if given.labelled:
        labelled = find_labelled(user_path(given.labelled), min_classes=1, on_skip=footage.report_skip)
        model, added = add_labelled(
            model, encode_labelled(labelled, model.encoder, given.fps, footage.progress)
        )
        report += reports.labelled_report(added, before.knowledge.classes, model.knowledge.classes)
        for line in reports.confusion_warnings(added):
            footage.say(line)
    if sources:
        tuner = make_tuner(model, given.strategy)
        shots = footage.progress(read_shots(sources, model.encoder.size, given.fps))
        for chunk in encode_shots(filter(tuner.tally.novel, shots), model.encoder):
            tuner.feed(chunk.novel())
        tuner.flush()
        model = tuner.result()
        report += reports.tally_report(tuner.tally, sources)
    save_model(dataclasses.replace(model, previous=before.knowledge) if given.labelled else model, out)
    print(*report, *reports.method_report(before, model), f"Saved {out}", sep="\n")
