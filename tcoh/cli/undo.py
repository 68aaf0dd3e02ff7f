"""tcoh undo MODEL [--out=MODEL2]

Takes back the last `tune` or `watch` that saved MODEL.
"""

import dataclasses
from collections.abc import Sequence

from absl import flags

from tcoh.cli import footage
from tcoh.cli.arguments import parse
from tcoh.errors import InputError


def main(arguments: Sequence[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_string("out", None, "The model file to write. Default: MODEL.", flag_values=given)
    (name,) = parse(given, __doc__, arguments, least=1, most=1)

    from tcoh.classifier.model_file import save_model

    model = footage.open_model(name)
    if model.previous is None:
        raise InputError(f"{name}: there is no tuning to undo. A model keeps one earlier state.")
    out = footage.model_output(given.out or name)
    save_model(dataclasses.replace(model, knowledge=model.previous, previous=None), out)
    print(f"Took back the last tuning.\nSaved {out}")
