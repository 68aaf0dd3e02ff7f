"""tcoh pictures --config=NAME_OR_FILE --out=DIR [--data_dir=DIR] [--config.KEY=VALUE ...]

Pre-trains the config's HTM, and draws its filter bank, one node's groups and some labelled clips.
"""

from collections.abc import Sequence

from tcoh.cli.arguments import parse_experiment_flags
from tcoh.storage import check_writable, write_atomically


def main(arguments: Sequence[str]) -> None:
    experiment, out, data_dir = parse_experiment_flags(
        __doc__, arguments, "out", "The folder for the pictures."
    )
    from tcoh.experiments.pictures import draw_pictures

    check_writable(out / "filters.png")
    for name, picture in draw_pictures(next(iter(experiment.resolved().values())), data_dir).items():
        write_atomically(out / name, picture)
        print(out / name)
