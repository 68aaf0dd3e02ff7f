"""tcoh report WORKDIR... [--out=DIR] [--format=latex|markdown|csv] [--against=METHOD] [--measure=NAME]

Prints the summary of a job and redraws its plot, from the saved results alone. It says what an unfinished job
lacks. Several jobs of one kind are compared in one table and one plot.

With --format it prints only a table for a paper. That pools jobs which differ only in their seeds, and gives
each method's paired difference from another.
"""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from tcoh.cli.arguments import Flag, parse, path_or_url
from tcoh.errors import InputError, unknown_choice
from tcoh.io.buckets import Folder
from tcoh.io.storage import check_writable

_FORMATS = ("latex", "markdown", "csv")
FLAGS = {
    "out": Flag("The folder for summary.md and curves.png. Default: the workdir, or `report` for several."),
    "format": Flag(f"Prints a table for a paper: {', '.join(_FORMATS)}."),
    "against": Flag(
        "With --format, the STRATEGY or MODEL/STRATEGY that differences are from. Default: the first."
    ),
    "measure": Flag("With --format, a column of measures.csv, such as f1_50. Default: the accuracy."),
}


def main(arguments: Sequence[str]) -> None:
    given, names = parse(__doc__, arguments, FLAGS, least=1)
    workdirs = list(dict.fromkeys(map(path_or_url, names)))
    if given.format not in (None, *_FORMATS):
        raise unknown_choice("--format", given.format, _FORMATS)
    if not given.format and (given.against or given.measure):
        raise InputError(f"--{'against' if given.against else 'measure'} needs --format")

    from tcoh.report.record import RECORD
    from tcoh.report.render import write_report
    from tcoh.report.results import TABLES, read_results

    location = path_or_url(given.out or "report") if given.out or len(workdirs) > 1 else workdirs[0]
    with contextlib.ExitStack() as held:
        folders = {
            workdir: held.enter_context(Folder(workdir)) for workdir in dict.fromkeys([*workdirs, location])
        }
        for folder in folders.values():
            folder.pull(RECORD, *TABLES, "parts", "memory.png")
        paths, out = [folders[workdir].path for workdir in workdirs], folders[location].path
        printed = given.format and _table(paths, given.format, given.against, given.measure or "accuracy")
        if given.out or not given.format:
            results = read_results(paths)
            if (out / RECORD).exists() and [path.resolve() for path in paths] != [out.resolve()]:
                raise InputError(f"--out={location} is a workdir, whose own summary would be replaced")
            check_writable(out / "curves.png")
            summary = write_report(results, out)
            folders[location].push()
            printed = printed or f"{summary}\nPlot: {location}/curves.png\n"
    print(printed, end="")


def _table(workdirs: Sequence[Path], form: str, against: str | None, measure: str) -> str:
    from tcoh.report import formats
    from tcoh.report.comparison import compare
    from tcoh.report.results import read_jobs
    from tcoh.report.summary import missing_report

    jobs = read_jobs(workdirs)
    table = compare(jobs, against, measure)
    notes = [formats.caption(table, jobs[0].results.experiment, measure)]
    if missing := [f"{lacking} in {job.name}" for job in jobs for lacking in job.results.missing]:
        notes.append(missing_report(missing))
        print(notes[-1], file=sys.stderr)
    if form == "csv":
        return formats.as_csv(table)
    return formats.as_latex(table, notes) if form == "latex" else formats.as_markdown(table, notes)
