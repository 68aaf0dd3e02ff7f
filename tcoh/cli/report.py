"""tcoh report WORKDIR... [--out=DIR]

Prints the summary of a finished job and redraws its plot, from the saved results alone. Several jobs of one
kind are compared in one table and one plot.
"""

import contextlib
from collections.abc import Sequence

from absl import flags

from tcoh.cli.arguments import parse, path_or_url
from tcoh.errors import InputError
from tcoh.scale.buckets import Folder
from tcoh.storage import check_writable


def main(arguments: Sequence[str]) -> None:
    given = flags.FlagValues()
    purpose = "The folder for summary.md and curves.png. Default: the workdir, or `report` for several."
    flags.DEFINE_string("out", None, purpose, flag_values=given)
    workdirs = list(dict.fromkeys(map(path_or_url, parse(given, __doc__, arguments, least=1))))

    from tcoh.report.render import write_report
    from tcoh.report.results import RECORD, TABLES, read_results

    location = path_or_url(given.out or "report") if given.out or len(workdirs) > 1 else workdirs[0]
    with contextlib.ExitStack() as held:
        folders = {each: held.enter_context(Folder(each)) for each in dict.fromkeys([*workdirs, location])}
        for folder in folders.values():
            folder.pull(RECORD, *TABLES)
        paths, out = [folders[each].path for each in workdirs], folders[location].path
        results = read_results(paths)
        if (out / RECORD).exists() and [each.resolve() for each in paths] != [out.resolve()]:
            raise InputError(f"--out={location} is a workdir, whose own summary would be replaced")
        check_writable(out / "curves.png")
        summary = write_report(results, out)
        folders[location].push()
    print(f"{summary}\nPlot: {location}/curves.png")
