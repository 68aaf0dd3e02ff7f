"""tcoh report WORKDIR... [--out=DIR]

Prints the summary of a finished job and redraws its plot, from the saved results alone. Several jobs of one
kind are compared in one table and one plot.
"""

from collections.abc import Sequence

from absl import flags

from tcoh.cli.arguments import parse, user_path
from tcoh.errors import InputError
from tcoh.storage import check_writable


def main(arguments: Sequence[str]) -> None:
    given = flags.FlagValues()
    purpose = "The folder for summary.md and curves.png. Default: the workdir, or `report` for several."
    flags.DEFINE_string("out", None, purpose, flag_values=given)
    workdirs = list(dict.fromkeys(map(user_path, parse(given, __doc__, arguments, least=1))))

    from tcoh.report.render import write_report
    from tcoh.report.results import RECORD, read_results

    results = read_results(workdirs)
    out = user_path(given.out or "report") if given.out or len(workdirs) > 1 else workdirs[0]
    if (out / RECORD).exists() and [each.resolve() for each in workdirs] != [out.resolve()]:
        raise InputError(f"--out={out} is a workdir, whose own summary would be replaced")
    check_writable(out / "curves.png")
    print(f"{write_report(results, out)}\nPlot: {out / 'curves.png'}")
