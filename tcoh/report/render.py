"""The summary and plot of each kind of experiment."""

from pathlib import Path

from tcoh.io.storage import write_atomically
from tcoh.report import plots, summary
from tcoh.report.method_pictures import plot_memory
from tcoh.report.results import Results


def write_report(results: Results, folder: Path) -> str:
    """Writes `summary.md`, `curves.png` and any `memory.png`, and returns the summary."""
    curves = results.curves
    if results.experiment == "baseline":
        curves, repeats = summary.without_folds(curves)
        title = summary.caption(curves, results.descriptions, repeats)
        tables = [summary.size_table(curves)]
        variant = curves.test_set.where(curves.test_set != curves.batch.astype(str), "")
        lines = curves.assign(strategy=variant.where(variant != "", curves.strategy), test_set="")
        plot = plots.plot_curves(lines, title, "training patterns a class", log=True)
    elif results.experiment == "semi_supervised":
        title = summary.caption(curves, results.descriptions)
        tables, plot = [summary.error_table(curves)], plots.plot_curves(curves, title, "evaluation")
    elif results.experiment == "places":
        title = summary.caption(curves, results.descriptions, "splits", "Balanced accuracy")
        tables = [
            summary.split_table(curves),
            summary.footage_table(curves),
            summary.search_table(results.search),
            summary.divergence_report(curves),
        ]
        has_curves = curves.batch.max() > 2
        plot = plots.plot_curves(curves, title, "batch") if has_curves else plots.plot_splits(curves, title)
    else:
        title = summary.caption(curves, results.descriptions)
        tables = [
            summary.gain_table(curves),
            summary.ONE_START,
            summary.measure_table(curves),
            summary.divergence_report(curves),
            summary.guard_report(results.batches),
        ]
        plot = plots.plot_curves(curves, title, "batch")
    text = "\n\n".join(filter(None, [title, summary.missing_report(results.missing), *tables])) + "\n"
    write_atomically(folder / "summary.md", text)
    write_atomically(folder / "curves.png", plot)
    if len(results.memory):
        write_atomically(folder / "memory.png", plot_memory(results.memory, results.descriptions[0]))
    else:
        (folder / "memory.png").unlink(missing_ok=True)  # That of an earlier report in this folder.
    return text
