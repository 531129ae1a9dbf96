"""Our splits in Detectron2's `DatasetCatalog`, and its data sets as our splits.

Detectron2 is imported only when it is needed: importing it runs `register_builtin`, which imports this module.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from aqfnet_d2.boxes import box_areas
from aqfnet_d2.datasets.records import Record, Split
from aqfnet_d2.errors import InputError

_LOADERS: dict[str, Callable[[], Split]] = {}


def _catalogs() -> tuple[Any, Any]:
    from detectron2.data.catalog import DatasetCatalog, MetadataCatalog

    return DatasetCatalog, MetadataCatalog


def is_registered(name: object) -> bool:
    return name in _catalogs()[0].keys()  # noqa: SIM118 (with `in` alone, the catalog would read the data set)


def register_lazily(name: str, read: Callable[[], Split], classes: dict[int, str] | None) -> None:
    """`classes` maps the labels' ids to names. With None, the metadata is set when the labels are first read."""
    data_sets, metadata = _catalogs()

    def set_metadata(classes: dict[int, str]) -> None:
        index_of = {class_id: index for index, class_id in enumerate(classes)}
        metadata.get(name).set(thing_classes=list(classes.values()), thing_dataset_id_to_contiguous_id=index_of)

    def load() -> Split:
        split = read()
        if classes is None:
            set_metadata(dict(zip(split.class_ids, split.class_names, strict=True)))
            return split
        return replace(split.with_classes(list(classes.values()), list(classes)), class_ids=list(classes))

    data_sets.register(name, lambda: [to_dict(record) for record in load().records])
    _LOADERS[name] = load
    if classes is not None:
        set_metadata(classes)


def load_registered(name: str) -> Split:
    """One of ours, or one that a lab registered in Detectron2's own way."""
    if name in _LOADERS:
        return _LOADERS[name]()
    records = from_dicts(_catalogs()[0].get(name))
    return Split(name, "Detectron2", *registered_classes(name), records)


def registered_classes(name: str) -> tuple[list[str], list[int]]:
    """Names and ids, once the data set has been read."""
    metadata = _catalogs()[1].get(name)
    if not metadata.get("thing_classes"):
        raise InputError(f"data set {name} has no `thing_classes` in its metadata")
    id_of = {index: id_ for id_, index in metadata.get("thing_dataset_id_to_contiguous_id", {}).items()}
    return list(metadata.thing_classes), [id_of.get(index, index) for index in range(len(metadata.thing_classes))]


def registered_names(name: str) -> list[str]:
    return load_registered(name).class_names


def dataset_dicts(names: str) -> list[dict[str, Any]]:
    """For a stock loader. Release 0.6's own `get_detection_dataset_dicts` fails on today's NumPy."""
    return _catalogs()[0].get(names)


def to_dict(record: Record) -> dict[str, Any]:
    from detectron2.structures import BoxMode

    rows = zip(record.boxes.tolist(), record.classes.tolist(), record.crowd.tolist(), strict=True)
    return {
        "file_name": record.file_name,
        "image_id": record.image_id,
        "height": record.height,
        "width": record.width,
        "annotations": [
            {"bbox": box, "bbox_mode": BoxMode.XYXY_ABS, "category_id": index, "iscrowd": int(crowd)}
            for box, index, crowd in rows
        ],
    }


def from_dicts(items: Iterable[dict[str, Any]]) -> list[Record]:
    return [_from_dict(item, index) for index, item in enumerate(items)]


def _from_dict(item: dict[str, Any], index: int) -> Record:
    from detectron2.structures import BoxMode

    objects = item.get("annotations", [])
    corners = [BoxMode.convert(list(o["bbox"]), BoxMode(o["bbox_mode"]), BoxMode.XYXY_ABS) for o in objects]
    boxes = np.array(corners, dtype=np.float64).reshape(-1, 4)
    return Record(
        file_name=item["file_name"],
        image_id=item.get("image_id", index),
        width=item["width"],
        height=item["height"],
        boxes=boxes,
        classes=np.array([o["category_id"] for o in objects], dtype=np.int64),
        areas=box_areas(boxes),
        crowd=np.array([o.get("iscrowd", 0) for o in objects], dtype=bool),
        ignored=np.zeros((0, 4)),
    )
