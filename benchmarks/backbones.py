"""Accuracy after `tune` against the cost of a frame, for several backbones.

Each result is added to the CSV --out as it comes, and what is there already is not measured again.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from absl import app, flags
from real_sets import balanced_accuracy, encoded_set, fitted_and_tuned, spaced

from tcoh.data import places
from tcoh.features.registry import make_encoder
from tcoh.io.compilations import cache_compilations
from tcoh.io.text import csv_line

BACKBONES = {
    "MobileNetV3-S, 224 px": ("timm/mobilenetv3_small_100.lamb_in1k+histograms", 224),
    "MobileNetV2, 224 px": ("timm/mobilenetv2_100.ra_in1k+histograms", 224),
    "DINOv2-S, 112 px": ("auto", 112),
    "DINOv2-S with registers, 112 px": ("facebook/dinov2-with-registers-small+histograms", 112),
    "DINOv2-B, 112 px": ("facebook/dinov2-base+histograms", 112),
    "DINOv2-S, 224 px": ("auto", 224),
    "DINOv2-B, 224 px": ("facebook/dinov2-base+histograms", 224),
    "histograms, 32 px": ("histograms", 32),
}
_DATA_DIR = flags.DEFINE_string(
    "data_dir", None, "The folder that holds footage/ and natural/.", required=True
)
_OUT = flags.DEFINE_string("out", None, "The CSV of every split's accuracy.", required=True)
_PLOT = flags.DEFINE_string("plot", None, "A PNG file for accuracy against cost.")
_CHOSEN = flags.DEFINE_multi_enum(
    "only", list(BACKBONES)[:-2], list(BACKBONES), "The backbones to measure. Default: all but the last two."
)
_SETS = flags.DEFINE_list(
    "sets", "cutlery,gestures,kerb/home,trains/away,cycling/away,tools/away", "Or others."
)
_COLUMNS = ("backbone", "set", "split", "accuracy", "milliseconds")
_TIMED = 16


def milliseconds(backbone: str, size: int) -> float:
    """Of processor time for a frame: the least of three tries."""
    encoder, times = make_encoder(backbone, size), []
    frames = list(np.random.default_rng(0).integers(256, size=(_TIMED, size, size, 3), dtype=np.uint8))
    for _ in range(4):
        began = time.process_time()
        encoder(frames, _TIMED)
        times.append(time.process_time() - began)
    return 1000 * min(times[1:]) / _TIMED


def measure(title: str, out: Path) -> None:
    done, cost = pd.read_csv(out).query("backbone == @title"), None
    for name in (name for name in _SETS.value if name not in set(done.set)):
        splits, footage, encoded = encoded_set(Path(_DATA_DIR.value), name, *BACKBONES[title])
        cost, lines = cost or milliseconds(*BACKBONES[title]), []
        for split in spaced(splits):
            model, test = fitted_and_tuned(footage, encoded, split)[1], places.split_of(footage, split).test
            accuracy = balanced_accuracy(model, encoded.embeddings[test], footage.labels[test])
            lines.append(csv_line([title, name, split, f"{accuracy:.2f}", f"{cost:.2f}"]))
        with out.open("a") as file:
            file.writelines(lines)
        print(*lines, sep="", end="", file=sys.stderr)
    jax.clear_caches()


def table_of(found: pd.DataFrame) -> pd.DataFrame:
    """Each set's mean with its range. The mean of the sets is given for a backbone that has them all."""
    cells = found.groupby(["backbone", "set"], sort=False).accuracy
    table = cells.agg(lambda runs: f"{runs.mean():.1f} ({runs.min():.0f} to {runs.max():.0f})").unstack()
    means, costs = (
        cells.mean().unstack().mean(axis=1, skipna=False),
        found.groupby("backbone").milliseconds.min(),
    )
    table = table[found.set.unique()].rename(columns=lambda name: name.replace("/", ", "))
    table.insert(0, "mean", means.map("{:.1f}".format, na_action="ignore"))
    table.insert(0, "ms a frame", costs.map("{:.3g}".format))
    return table.loc[costs.sort_values().index].fillna("")


def plot(found: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    means = found.pivot_table("accuracy", "backbone", "set")
    costs = found.groupby("backbone").milliseconds.min().sort_values()
    panels = {f"mean of {means.shape[1]} sets": means.mean(axis=1, skipna=False)}
    panels |= {name.replace("/", ", "): means[name] for name in ("cutlery", "tools/away") if name in means}
    figure = Figure((3.4 * len(panels) + 2.6, 3.4), layout="constrained")
    for axes, (title, values) in zip(
        figure.subplots(1, len(panels), sharex=True, squeeze=False)[0], panels.items(), strict=True
    ):
        for (name, cost), marker in zip(costs.items(), "osD^vP*Xh", strict=False):
            axes.plot(cost, values[name], marker, markersize=8, label=name)
        axes.set(title=title, xscale="log", xlabel="processor time for a frame, ms")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("balanced accuracy after tuning, %")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def main(_: Sequence[str]) -> None:
    cache_compilations()
    if not (out := Path(_OUT.value)).exists():
        out.write_text(csv_line(_COLUMNS))
    for title in _CHOSEN.value:
        measure(title, out)
    print(table_of(found := pd.read_csv(out)).to_markdown(disable_numparse=True))
    if _PLOT.value:
        plot(found, Path(_PLOT.value))


if __name__ == "__main__":
    app.run(main)
