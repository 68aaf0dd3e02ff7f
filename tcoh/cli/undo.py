"""tcoh undo MODEL [--steps=N] [--out=MODEL2] [--list]

Takes back the last `tune` or `watch` that saved MODEL, or the last N of them. A model keeps five.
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
    flags.DEFINE_integer("steps", 1, "How many tunings to take back. Default: 1.", 1, flag_values=given)
    flags.DEFINE_bool(
        "list", False, "Print the tunings as CSV, last first, and change nothing.", flag_values=given
    )
    (name,) = parse(given, __doc__, arguments, least=1, most=1)

    if given.list:
        if given.out or given["steps"].present:
            raise InputError("--list changes nothing, so it takes neither --out nor --steps")
        history = footage.open_model(name, history=True).history
        write = footage.csv_output(("steps", "time", "tuning"))
        for number, step in enumerate(history, start=1):
            write([number, step.time, step.description])
        return
    with footage.model_output(given.out or name) as out:
        model = footage.open_model(name, history=True)
        if not model.history:
            raise InputError(f"{name}: there is no tuning to undo.")
        if given.steps > len(model.history):
            raise InputError(f"--steps={given.steps} is too many. {name} can go back {len(model.history)}.")
        undone, kept = model.history[: given.steps], model.history[given.steps :]
        out.save(dataclasses.replace(model, knowledge=undone[-1].before, history=kept))
    print("Took back the last tuning." if given.steps == 1 else f"Took back the last {given.steps} tunings.")
    print(f"Saved {out.path}")
