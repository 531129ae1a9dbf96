"""What every reader gives."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from aqfnet_d2.errors import InputError
from aqfnet_d2.fingerprints import fingerprints
from aqfnet_d2.listing import Ledger
from aqfnet_d2.pictures import read_picture

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Record:
    """One image and its labels. Boxes are x1, y1, x2, y2 in pixels of the upright image."""

    file_name: str
    image_id: int | str
    width: int
    height: int
    boxes: np.ndarray  # (N, 4) float64
    classes: np.ndarray  # (N,) from 0
    areas: np.ndarray  # (N,): COCO's `area`, else the box's
    crowd: np.ndarray  # (N,) bool
    ignored: np.ndarray  # (M, 4): regions that nobody labelled
    readable: bool = True  # False if the labels are known but the image is missing or damaged.
    has_label_file: bool = True

    @property
    def object_count(self) -> int:
        return len(self.crowd) - int(self.crowd.sum())


@dataclass(frozen=True)
class Problem:
    """Something that was skipped. `message` starts with the file, and its line if it has one."""

    kind: str
    message: str


@dataclass(frozen=True)
class Split:
    name: str
    format: str
    class_names: list[str]
    class_ids: list[int]  # The label files' own.
    records: list[Record]
    origin: "Dataset | None" = None  # All that was read with it.

    @cached_property
    def fingerprints(self) -> np.ndarray:
        return fingerprints(record.file_name for record in self.records)

    def readable(self) -> "Split":
        return replace(self, records=[record for record in self.records if record.readable])

    def with_classes(self, names: Sequence[str], ids: Sequence[int]) -> "Split":
        """The labels as indices into `names`. A class keeps this split's id for it, or else gets one from `ids`."""
        if list(names) == self.class_names:
            return self
        index_of = {name: index for index, name in enumerate(names)}
        new_index = np.array([index_of.get(name, -1) for name in self.class_names], dtype=np.int64)
        if (new_index < 0).all():
            raise InputError(f"{self.name} has none of the model's classes: {self.class_names[:5]}, {list(names)[:5]}")
        if unknown := [name for name in self.class_names if name not in index_of]:
            logger.warning(f"{self.name}: the model lacks these classes, so their boxes are left out: {unknown}")

        own_id = dict(zip(self.class_names, self.class_ids, strict=True))
        spare = max(*self.class_ids, *ids) + 1
        new_ids = [
            own_id.get(name, spare + index if given in self.class_ids else given)
            for index, (name, given) in enumerate(zip(names, ids, strict=True))
        ]
        records = [_relabel(record, new_index[record.classes]) for record in self.records]
        return replace(self, class_names=list(names), class_ids=new_ids, records=records)


@dataclass(frozen=True)
class Dataset:
    format: str
    splits: dict[str, Split]  # Some of "train", "val" and "test". Images of no named split are "train".
    problems: list[Problem] = field(default_factory=list)
    ledger: Ledger = field(default_factory=Ledger)


def read_record(record: Record) -> np.ndarray:
    picture = read_picture(record.file_name)
    if picture.shape[:2] != (record.height, record.width):
        sizes = f"{picture.shape[1]}×{picture.shape[0]}, but its labels are for {record.width}×{record.height}"
        raise InputError(f"{record.file_name} is {sizes}")
    return picture


def _relabel(record: Record, classes: np.ndarray) -> Record:
    kept = classes >= 0
    return replace(
        record, boxes=record.boxes[kept], classes=classes[kept], areas=record.areas[kept], crowd=record.crowd[kept]
    )
