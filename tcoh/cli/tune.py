"""tcoh tune MODEL INPUT... --out=MODEL2 [--labelled=DIR]

Improves a model from unlabelled videos and folders. MODEL2 may be MODEL. `tcoh undo` takes the tuning back.
"""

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

    from tcoh.classifier.stream import encode_labelled, encode_shots, read_shots
    from tcoh.classifier.tuning import add_labelled, check_strategy, make_tuner
    from tcoh.cli import learning_reports as reports
    from tcoh.data.footage import check_videos, find_labelled, find_sources

    check_strategy(given.strategy)
    with footage.summing_skips() as on_skip:
        sources = find_sources(inputs, on_skip=on_skip)
        labelled = given.labelled and find_labelled(user_path(given.labelled), min_classes=1, on_skip=on_skip)
    check_videos(sources)
    report: list[str] = []
    damage: list[InputError] = []
    with footage.model_output(given.out) as out:
        model = before = footage.open_model(name, history=True)
        if labelled:
            model, added = add_labelled(
                model, encode_labelled(labelled, model.encoder, given.fps, footage.progress)
            )
            report += reports.labelled_report(added, before.knowledge.classes, model.knowledge.classes)
            for line in reports.confusion_warnings(added):
                footage.say(line)
        if sources:
            tuner = make_tuner(model, given.strategy)
            shots = footage.progress(read_shots(sources, model.size, given.fps, damage.append, model.framing))
            for chunk in encode_shots(filter(tuner.tally.novel, shots), model.encoder):
                tuner.feed(chunk.novel())
            if damage and not (labelled or tuner.tally.read):
                raise damage[0]
            tuner.flush()
            model = tuner.result()
            report += reports.tally_report(tuner.tally, sources)
        learned_from = [f"--labelled={given.labelled}"] * bool(labelled) + inputs
        out.save(before.after(model, footage.now(), f"tune {footage.some_of(learned_from)}"))
    print(*report, *reports.method_report(before, model), f"Saved {out.path}", sep="\n")
    if damage:
        raise InputError(
            f"{len(damage):,} of the files could not be read to the end. The model has learned from all the "
            "rest, and is saved.\n" + footage.some_of(list(map(str, damage)), "\n")
        )
