"""tcoh samples FOLDER [--by_place]

Writes rendered videos of five toys: FOLDER/labelled in one place, FOLDER/unlabelled in three others, and
FOLDER/test in all four.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli.arguments import parse
from tcoh.storage import user_path


def main(arguments: Sequence[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_bool(
        "by_place", False, "Write FOLDER/PLACE/CLASS/CLIP, for --config=places.", flag_values=given
    )
    (folder,) = parse(given, __doc__, arguments, least=1, most=1)

    from tcoh.classifier.samples import write_samples

    write_samples(user_path(folder), on_file=print, by_place=given.by_place)
    print("These videos are synthetic.")
