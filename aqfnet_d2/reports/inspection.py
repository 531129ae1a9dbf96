"""What `aqfnet inspect` says about a data set."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from tabulate import tabulate

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.datasets.records import Dataset, Problem, Record, Split, read_record
from aqfnet_d2.errors import InputError
from aqfnet_d2.listing import Ledger
from aqfnet_d2.progress import Progress


def with_images_decoded(dataset: Dataset, progress: Progress) -> Dataset:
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
        checked = progress(map_ahead(check, split.records, 16), name, len(split.records), "image")
        splits[name] = replace(split, records=list(checked))
    return replace(dataset, splits=splits, problems=problems)


def summarise(dataset: Dataset) -> dict[str, Any]:
    splits = {
        name: {
            "images": len(split.records),
            "images_missing_or_damaged": sum(not record.readable for record in split.records),
            "images_without_boxes": sum(not len(record.classes) for record in split.records),
            "images_without_label_file": sum(not record.has_label_file for record in split.records),
            "boxes": sum(len(record.classes) for record in split.records),
            "ignored_regions": sum(len(record.ignored) for record in split.records),
            "classes": dict(zip(split.class_names, class_counts(split).tolist(), strict=True)),
        }
        for name, split in dataset.splits.items()
    }
    problems = [asdict(problem) for problem in dataset.problems]
    return {"format": dataset.format, "splits": splits, "problems": problems, "files": asdict(dataset.ledger)}


def as_text(summary: dict[str, Any]) -> str:
    splits = summary["splits"]
    totals = [key for key in next(iter(splits.values())) if key != "classes"]
    names = dict.fromkeys(name for split in splits.values() for name in split["classes"])
    rows = [[key.replace("_", " "), *(split[key] for split in splits.values())] for key in totals]
    rows += [[f"· {name}", *(split["classes"].get(name) for split in splits.values())] for name in names]
    lines = [tabulate(rows, [summary["format"], *splits], intfmt=","), "", "Files:", str(Ledger(**summary["files"]))]
    lines += ["", f"Problems: {len(summary['problems'])}"]
    return "\n".join(lines + [problem["message"] for problem in summary["problems"]])


def class_counts(split: Split) -> np.ndarray:
    classes = np.concatenate([np.zeros(0, np.int64), *(record.classes for record in split.records)])
    return np.bincount(classes, minlength=len(split.class_names))
