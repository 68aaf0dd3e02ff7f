"""Pictures of an HTM's parts and of the clips that it learns from."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from tcoh.report.plots import PLAIN_TEXT, png

Tiles = Float[np.ndarray, "row column height width"]  # NaN is left blank.


def plot_filters(filters: Float[np.ndarray, "filter side side"]) -> bytes:
    """Level 1's filters, ten to a row."""
    padded = np.pad(filters, ((0, -len(filters) % 10), (0, 0), (0, 0)), constant_values=np.nan)
    tiles = 0.5 + 0.5 * padded.reshape(-1, 10, *filters.shape[1:]) / np.abs(filters).max()
    title = f"The {len(filters)} dilobe filters: red is positive and blue negative"
    return plot_tiles(tiles, title, colours="coolwarm", inches=0.7)


@mpl.rc_context(PLAIN_TEXT)
def plot_tiles(
    tiles: Tiles, title: str, row_names: Sequence[str] = (), *, colours: str = "gray", inches: float = 0.5
) -> bytes:
    """A grid of small pictures in 0..1, each `inches` wide."""
    rows, columns, height, _ = tiles.shape
    framed = np.pad(tiles, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=np.nan)
    figure = Figure(figsize=(max(inches * columns + 1.5, 7), inches * rows + 0.6), layout="constrained")
    axes = figure.add_subplot(frameon=False, xticks=[])
    axes.imshow(
        np.block([list(row) for row in framed]), cmap=colours, vmin=0, vmax=1, interpolation="nearest"
    )
    axes.set_yticks((np.arange(len(row_names)) + 0.5) * (height + 2), row_names, fontsize=8)
    axes.tick_params(length=0)
    figure.suptitle(title, fontsize=10, wrap=True)
    return png(figure)
