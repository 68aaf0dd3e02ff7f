"""tcoh tune MODEL INPUT... --out=MODEL2 [--labelled=LABELS]

Improves a model from unlabelled videos and folders. MODEL2 may be MODEL. `tcoh undo` takes the tuning back.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse, require
from tcoh.errors import InputError, some_of


def main(arguments: Sequence[str]) -> None:
    given = footage.footage_flags(learns=True)
    flags.DEFINE_string("out", None, "The model file to write.", flag_values=given)
    flags.DEFINE_string(
        "labelled",
        None,
        "Corrections and new classes: a folder of classes, or a CSV of ranges.",
        flag_values=given,
    )
    footage.define_regions(given, "They replace the model's.")
    footage.define_strategy(given)
    name, *inputs = parse(given, __doc__, arguments, least=1)
    require(given, "out")

    damage: list[InputError] = []
    with footage.model_output(given.out) as out:
        model = footage.load(name, history=True).tune(
            inputs,
            labelled=given.labelled or None,
            regions=given.region,
            fps=given.fps,
            strategy=given.strategy,
            on_damage=damage.append,
        )
        out.save(model.state)
    print(model.report, f"Saved {out.path}", sep="\n")
    if damage:
        raise InputError(
            f"{len(damage):,} of the files could not be read to the end. The model has learned from all the "
            "rest, and is saved.\n" + some_of(list(map(str, damage)), "\n")
        )
