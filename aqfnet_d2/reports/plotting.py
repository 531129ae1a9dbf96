"""What the plots share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aqfnet_d2.reports.fonts import font_for

MOST_CLASSES = 30  # Beyond this, a plot shows the most frequent ones.


@contextmanager
def figure(
    target: Path | BinaryIO, rows: int, columns: int, panel: tuple[float, float], texts: Sequence[str] = ()
) -> Iterator[Any]:
    """A flat array of axes, saved as PNG when the block ends. `texts` are users' words that must be drawn as typed."""
    path = font_for("".join(texts))
    font_manager.fontManager.addfont(path)
    family = ["DejaVu Sans", font_manager.FontProperties(fname=path).get_name()]
    style: Any = {"font.family": family, "text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style):
        canvas = Figure(figsize=(columns * panel[0], rows * panel[1]), layout="constrained")
        yield canvas.subplots(rows, columns, squeeze=False).ravel()
        canvas.savefig(target, format="png", dpi=110)


def legend(axes: Axes, labels: Sequence[str]) -> None:
    """Labels are passed explicitly, since Matplotlib hides those that start with an underscore."""
    axes.legend(axes.get_lines()[: len(labels)], labels, fontsize="small", frameon=False)


def plot_confusion(axes: Axes, counts: np.ndarray, names: Sequence[str], title: str) -> None:
    """Shaded by each row's shares, with the counts written in."""
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true", title=title)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize="x-small")
