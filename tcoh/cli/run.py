"""tcoh run --config=NAME_OR_FILE --workdir=DIR [--data_dir=DIR] [--config.KEY=VALUE ...]

Runs an experiment, or resumes it. --config.KEY=VALUE overrides one setting, as in --config.runs=3 or
--config.strategies=supt,sst_a.
"""

from collections.abc import Sequence

from absl import flags
from tqdm import tqdm

from tcoh.cli.arguments import parse, require, user_path

_OVERRIDE = "--config."


def main(arguments: Sequence[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_string("config", None, "A name from `tcoh configs`, or a YAML file.", flag_values=given)
    flags.DEFINE_string("workdir", None, "The folder for the results.", flag_values=given)
    flags.DEFINE_string("data_dir", None, "Where the data set is. Default: download it.", flag_values=given)
    overrides = {each[2:].partition("=")[0] for each in arguments if each.startswith(_OVERRIDE)}
    for name in overrides:
        flags.DEFINE_string(name, None, "Overrides a setting.", flag_values=given)
    parse(given, __doc__, arguments, most=0)
    require(given, "config", "workdir")

    from tcoh.experiments.config import load_experiment
    from tcoh.experiments.job import run_job

    experiment = load_experiment(
        given.config, {name.removeprefix("config."): given[name].value for name in overrides}
    )
    workdir = user_path(given.workdir)
    data_dir = user_path(given.data_dir) if given.data_dir else None
    with tqdm(unit="run", leave=False, delay=1e-9, mininterval=0, miniters=0, smoothing=0) as bar:

        def show(activity: str, done: int, total: int) -> None:
            bar.total = total
            bar.set_description(activity, refresh=False)
            bar.update(done - bar.n)

        summary = run_job(experiment, workdir, data_dir, show)
    print(f"{summary}\nPlot: {workdir / 'curves.png'}\nCurves: {workdir / 'curves.csv'}")
