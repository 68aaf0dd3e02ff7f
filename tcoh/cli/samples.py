"""tcoh samples FOLDER

Writes rendered videos of five toys: FOLDER/labelled in one place, FOLDER/unlabelled in three others, and
FOLDER/test in all four.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli.arguments import parse
from tcoh.storage import user_path


def main(arguments: Sequence[str]) -> None:
    (folder,) = parse(flags.FlagValues(), __doc__, arguments, least=1, most=1)

    from tcoh.classifier.samples import write_samples

    write_samples(user_path(folder), on_file=print)
    print("These videos are synthetic.")
