"""tcoh run --config=NAME_OR_FILE --workdir=DIR [--data_dir=DIR] [--config.KEY=VALUE ...]

Runs an experiment, or resumes it. --config.KEY=VALUE overrides one setting, as in --config.runs=3 or
--config.strategies=supt,sst_a.
"""

from collections.abc import Sequence

from tqdm import tqdm

from tcoh.cli.arguments import parse_experiment_flags


def main(arguments: Sequence[str]) -> None:
    experiment, workdir, data_dir = parse_experiment_flags(
        __doc__, arguments, "workdir", "The folder for the results."
    )
    from tcoh.experiments.job import run_job

    with tqdm(unit="run", leave=False, delay=1e-9, mininterval=0, miniters=0, smoothing=0) as bar:

        def show(activity: str, done: int, total: int) -> None:
            bar.total = total
            bar.set_description(activity, refresh=False)
            bar.update(done - bar.n)

        summary = run_job(experiment, workdir, data_dir, show)
    print(f"{summary}\nPlot: {workdir / 'curves.png'}\nCurves: {workdir / 'curves.csv'}")
