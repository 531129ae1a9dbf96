"""The plots and tables of `aqfnet eval`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from tabulate import tabulate

from aqfnet_d2.datasets.evaluation.evaluator import Evaluation
from aqfnet_d2.datasets.evaluation.operating_point import THRESHOLDS
from aqfnet_d2.reports.plotting import MOST_CLASSES, figure, legend, plot_confusion


def class_table(evaluation: Evaluation, names: Sequence[str]) -> str:
    boxes = np.bincount(np.concatenate([r.classes[~r.crowd] for r in evaluation.records]), minlength=len(names))
    rows = [
        [name, boxes[i], *(evaluation.scores[p].get(f"AP-{name}") for p in ("coco_100", "coco_500"))]
        for i, name in enumerate(names)
    ]
    return tabulate(rows, ["Class", "Boxes", "AP, COCO 100", "AP, COCO 500"], floatfmt=".1f", disable_numparse=[0])


def plot_evaluation(evaluation: Evaluation, names: Sequence[str], level_bounds: Sequence[int], out: Path) -> None:
    point = evaluation.operating_point
    shown = np.sort(np.argsort(-point.confusion[:-1].sum(1), kind="stable")[:MOST_CLASSES])
    threshold = THRESHOLDS[point.best]

    with figure(out / "curves.png", 1, 2, (6, 4.5), names) as (by_class, by_threshold):
        curves = {names[index]: evaluation.precision[0, :, index, 0, -1] for index in shown}
        curves = {name: curve for name, curve in curves.items() if not np.isnan(curve).all()}
        by_class.set_prop_cycle(color=[colormaps["tab20"](2 * i % 20 + i // 10) for i in range(20)])
        for curve in curves.values():
            by_class.plot(np.linspace(0, 1, len(curve)), curve)
        by_class.set(xlabel="recall", ylabel="precision", title="By class, at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
        legend(by_class, list(curves))
        by_threshold.plot(THRESHOLDS, np.stack([point.precision, point.recall, point.f1], 1))
        by_threshold.axvline(threshold, color="grey", linestyle=":")
        title = f"All classes: best F1 {point.f1[point.best]:.2f} at {threshold:.2f}"
        by_threshold.set(xlabel="score threshold", title=title, xlim=(0, 1), ylim=(0, 1.02))
        legend(by_threshold, ["precision", "recall", "F1"])

    side = 3.5 + 0.35 * len(shown)
    with figure(out / "confusion.png", 1, 1, (side, side), names) as (axes,):
        kept = [*shown, len(names)]
        labels = [*(names[index] for index in shown), "background"]
        plot_confusion(axes, point.confusion[np.ix_(kept, kept)], labels, f"Score ≥ {threshold:.2f}, IoU ≥ 0.5")

    if evaluation.level_confusion is not None:
        with figure(out / "count_levels.png", 1, 1, (5, 5)) as (axes,):
            labels = [*(f"≤ {bound}" for bound in level_bounds), f"> {level_bounds[-1]}"]
            plot_confusion(axes, evaluation.level_confusion, labels, "CCM: images by object count")
