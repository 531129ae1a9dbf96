"""What `aqfnet inspect` says and draws about a data set."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate
from tqdm import tqdm

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.data.cache import read_record
from aqfnet_d2.datasets.records import Dataset, Problem, Record, Split
from aqfnet_d2.errors import InputError
from aqfnet_d2.reports.drawing import draw_boxes, save_jpeg
from aqfnet_d2.reports.plotting import MOST_CLASSES, figure

_SAMPLES = 6
_SIZE_BANDS = {"< 8 px": 0, "8–16": 8, "16–32": 16, "32–96": 32, "≥ 96": 96}  # AI-TOD's three, then COCO's.


def with_images_decoded(dataset: Dataset) -> Dataset:
    """Decodes every image, to find the damage that a header does not show."""
    problems = list(dataset.problems)

    def check(record: Record) -> Record:
        try:
            if record.readable:
                read_record(record)
        except InputError as error:
            problems.append(Problem("unreadable image", str(error)))
            return replace(record, readable=False)
        return record

    splits = {}
    for name, split in dataset.splits.items():
        checked = tqdm(map_ahead(check, split.records, 16), name, len(split.records), leave=False, disable=None)
        splits[name] = replace(split, records=list(checked))
    return Dataset(dataset.format, splits, problems)


def summarise(dataset: Dataset) -> dict[str, Any]:
    splits = {
        name: {
            "images": len(split.records),
            "images_missing_or_damaged": sum(not record.readable for record in split.records),
            "images_without_boxes": sum(not len(record.classes) for record in split.records),
            "boxes": sum(len(record.classes) for record in split.records),
            "ignored_regions": sum(len(record.ignored) for record in split.records),
            "classes": dict(zip(split.class_names, _class_counts(split).tolist(), strict=True)),
        }
        for name, split in dataset.splits.items()
    }
    return {"format": dataset.format, "splits": splits, "problems": [asdict(problem) for problem in dataset.problems]}


def as_text(summary: dict[str, Any]) -> str:
    splits = summary["splits"]
    totals = [key for key in next(iter(splits.values())) if key != "classes"]
    names = dict.fromkeys(name for split in splits.values() for name in split["classes"])
    rows = [[key.replace("_", " "), *(split[key] for split in splits.values())] for key in totals]
    rows += [[f"· {name}", *(split["classes"].get(name) for split in splits.values())] for name in names]
    lines = [tabulate(rows, [summary["format"], *splits], intfmt=","), "", f"Problems: {len(summary['problems'])}"]
    return "\n".join(lines + [problem["message"] for problem in summary["problems"]])


def save_pictures(dataset: Dataset, out: Path) -> None:
    for name, split in dataset.splits.items():
        if any(len(record.classes) for record in split.records):
            _plot_statistics(split, out / f"{name}_statistics.png")
        records = split.readable().records
        for number, index in enumerate(np.random.default_rng(0).permutation(len(records))[:_SAMPLES]):
            record = records[index]
            drawn = draw_boxes(read_record(record), record.boxes, record.classes, split.class_names)
            save_jpeg(drawn, out / f"{name}_sample_{number}.jpg")


def _class_counts(split: Split) -> np.ndarray:
    classes = np.concatenate([np.zeros(0, np.int64), *(record.classes for record in split.records)])
    return np.bincount(classes, minlength=len(split.class_names))


def _plot_statistics(split: Split, path: Path) -> None:
    boxes = np.concatenate([record.boxes for record in split.records])
    sides = boxes[:, 2:] - boxes[:, :2]
    counts = _class_counts(split)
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
