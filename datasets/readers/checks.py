"""Checks stated labels against their images, and turns them into records."""

import numpy as np

from aqfnet_d2.datasets.readers.labels import ImageLabels, SplitLabels
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.datasets.records import Record, Split
from aqfnet_d2.errors import InputError
from aqfnet_d2.images import read_header

MAX_BOXES = 20_000


def check_split(name: str, label_format: str, labels: SplitLabels, tree: Tree) -> Split:
    index_of: dict[str | None, int] = {None: -1}
    index_of.update((name, index) for index, name in enumerate(labels.classes))
    ids = [image.image_id for image in labels.images]
    if None in ids or len(set(ids)) < len(ids):
        ids = list(range(len(ids)))

    records: dict[str, Record] = {}
    for image_id, image in zip(ids, labels.images, strict=True):
        if len(image.labels) > MAX_BOXES:
            raise InputError(f"{image.source}: {len(image.labels):,} boxes on one image; the limit is {MAX_BOXES:,}")
        assert image_id is not None
        record = _check_image(image, image_id, index_of, tree)
        if record and records.setdefault(record.file_name, record) is not record:
            tree.report("image labelled twice", f"{image.source}: {record.file_name} already has labels, which stand")
    return Split(name, label_format, list(labels.classes), list(labels.classes.values()), list(records.values()))


def _check_image(image: ImageLabels, image_id: int | str, index_of: dict[str | None, int], tree: Tree) -> Record | None:
    stated = image.size if image.size and min(image.size) >= 1 else None  # Some tools write 0 × 0.
    header = _header(image, tree)
    if header:
        width, height, orientation = header
    elif stated:
        width, height, orientation = round(stated[0]), round(stated[1]), 1
    else:
        return None

    boxes = np.array([label.corners for label in image.labels], dtype=np.float64).reshape(-1, 4)
    if image.normalised:
        boxes *= (width, height, width, height)
    if stated and stated != (width, height):
        if orientation < 5 or stated != (height, width):
            sizes = f"{stated[0]:g}×{stated[1]:g}, but {image.image} is {width}×{height}"
            tree.report("wrong image size", f"{image.source}: the labels are for an image of {sizes}")
            return None
        boxes = _turn_upright(boxes, orientation, width, height)

    with np.errstate(invalid="ignore"):  # An infinite coordinate is reported below.
        sides = boxes[:, 2:] - boxes[:, :2]
        box_areas = sides[:, 0] * sides[:, 1]
    usable = ((sides > 0) & (sides < np.inf) & (boxes[:, 2:] > 0) & (boxes[:, :2] < (width, height))).all(1)
    for index in np.flatnonzero(~usable):
        place = image.labels[index].place
        where = f"{image.source}:{place}" if isinstance(place, int) else f"{image.source}: {place}"
        tree.report("bad box", f"{where}: the box {boxes[index].round(1).tolist()} has no area inside the image")

    classes = np.array([index_of[label.name] for label in image.labels], dtype=np.int64)
    areas = np.array([label.area for label in image.labels], dtype=np.float64)
    kept = usable & (classes >= 0)
    return Record(
        file_name=str(image.image or image.source.parent / image.name),
        image_id=image_id,
        width=width,
        height=height,
        boxes=boxes[kept],
        classes=classes[kept],
        areas=np.where(areas >= 0, areas, box_areas)[kept],
        crowd=np.array([label.crowd for label in image.labels], dtype=bool)[kept],
        ignored=boxes[usable & (classes < 0)],
        readable=header is not None,
    )


def _header(image: ImageLabels, tree: Tree) -> tuple[int, int, int] | None:
    if image.image is None:
        tree.report("missing image", f"{image.source}: cannot find the image {image.name}")
        return None
    try:
        return read_header(image.image)
    except InputError as error:
        tree.report("unreadable image", str(error))
        return None


def _turn_upright(boxes: np.ndarray, orientation: int, width: int, height: int) -> np.ndarray:
    """For labels drawn by a tool that ignored an EXIF orientation of 5 to 8."""
    y1, x1, y2, x2 = boxes.T
    if orientation in (6, 7):
        x1, x2 = width - x2, width - x1
    if orientation in (7, 8):
        y1, y2 = height - y2, height - y1
    return np.stack([x1, y1, x2, y2], 1)
