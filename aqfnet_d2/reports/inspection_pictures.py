"""What `aqfnet inspect` draws about a data set."""

from pathlib import Path

import numpy as np

from aqfnet_d2.datasets.records import Dataset, Split, read_record
from aqfnet_d2.reports.drawing import draw_boxes, save_jpeg
from aqfnet_d2.reports.inspection import class_counts
from aqfnet_d2.reports.plotting import MOST_CLASSES, figure

_SAMPLES = 6
_SIZE_BANDS = {"< 8 px": 0, "8–16": 8, "16–32": 16, "32–96": 32, "≥ 96": 96}  # AI-TOD's three, then COCO's.


def save_pictures(dataset: Dataset, out: Path) -> None:
    for name, split in dataset.splits.items():
        if any(len(record.classes) for record in split.records):
            _plot_statistics(split, out / f"{name}_statistics.png")
        records = split.readable().records
        for number, index in enumerate(np.random.default_rng(0).permutation(len(records))[:_SAMPLES]):
            record = records[index]
            drawn = draw_boxes(read_record(record), record.boxes, record.classes, split.class_names)
            save_jpeg(drawn, out / f"{name}_sample_{number}.jpg")


def _plot_statistics(split: Split, path: Path) -> None:
    boxes = np.concatenate([record.boxes for record in split.records])
    sides = boxes[:, 2:] - boxes[:, :2]
    counts = class_counts(split)
    shown = np.argsort(-counts, kind="stable")[:MOST_CLASSES][::-1]
    with figure(path, 2, 2, (6, 4.2), split.class_names) as (classes, shapes, bands, density):
        classes.bar_label(classes.barh(range(len(shown)), counts[shown]), fmt="{:,.0f}", fontsize="small", padding=2)
        classes.set_yticks(range(len(shown)), [split.class_names[index] for index in shown])
        classes.set(title="Boxes by class")

        reach = np.percentile(sides, 99)
        shapes.hist2d(*sides.T, bins=min(50, int(reach) + 1), range=[(0, reach)] * 2, cmap="viridis", cmin=1)
        shapes.set(title="Box sizes", xlabel="width, px", ylabel="height, px")

        in_band = np.histogram(np.sqrt(sides.prod(1)), [*_SIZE_BANDS.values(), np.inf])[0]
        bands.bar_label(bands.bar(list(_SIZE_BANDS), 100 * in_band / len(sides)), fmt="{:.1f}%")
        bands.set(title="Very tiny, tiny, small, medium, large", xlabel="√area", ylabel="% of boxes")

        density.hist([record.object_count for record in split.records], bins=40)
        density.set(title="Objects per image", xlabel="objects", ylabel="images")
