"""Checks stated labels against their images, and turns them into records."""

from pathlib import Path

import numpy as np

from aqfnet_d2.boxes import box_areas
from aqfnet_d2.datasets.readers.labels import ImageLabels
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.datasets.records import Record, Split
from aqfnet_d2.errors import InputError
from aqfnet_d2.pictures import Header, read_header
from aqfnet_d2.pictures.header import GitLfsPointer

MAX_BOXES = 20_000
# Troubles that come by the thousand. Each is one line, with how many images it touches.
_TALLIED = {
    "no label file": "{count} have no label file, and are taken to have no objects",
    "Git LFS pointers": "{count} are Git LFS pointers, not pictures; run `git lfs pull`",
    "unconfirmed rotation": (
        "{count} have labels, and an EXIF rotation that their size cannot confirm. The labels are taken to be for the "
        "upright picture; `aqfnet inspect --out` draws some"
    ),
}
Tallies = dict[str, list[Path]]


def check_split(name: str, images: list[ImageLabels], classes: dict[str, int], tree: Tree, tallies: Tallies) -> Split:
    index_of: dict[str | None, int] = {None: -1}
    index_of.update((name, index) for index, name in enumerate(classes))
    ids = [image.image_id for image in images]
    if None in ids or len(set(ids)) < len(ids):
        ids = list(range(len(ids)))

    records = []
    for image_id, image in zip(ids, images, strict=True):
        if len(image.labels) > MAX_BOXES:
            raise InputError(f"{image.source}: {len(image.labels):,} boxes on one image; the limit is {MAX_BOXES:,}")
        assert image_id is not None
        if not image.is_whole:
            _leave(image, "its labels cannot all be read", tree)
        elif record := _check_image(image, image_id, index_of, tree, tallies):
            records.append(record)
    if any(record.crowd.any() for record in records) and not any(record.object_count for record in records):
        tree.report("only crowd boxes", f"{name}: every box has `iscrowd` set, which marks a region and not an object")
    formats = " + ".join(dict.fromkeys(image.format for image in images))
    return Split(name, formats, list(classes), list(classes.values()), records)


def report_tallies(tallies: Tallies, tree: Tree) -> None:
    for kind, images in tallies.items():
        count = f"{len(images):,} of its images, such as {images[0]},"
        tree.report(kind, f"{tree.path}: {_TALLIED[kind].format(count=count)}")


def _check_image(
    image: ImageLabels, image_id: int | str, index_of: dict[str | None, int], tree: Tree, tallies: Tallies
) -> Record | None:
    stated = image.size if image.size and min(image.size) >= 1 else None  # Some tools write 0 × 0.
    header = _header(image, tree, tallies)
    if header:
        width, height, orientation, _ = header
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
            _leave(image, "its labels are for another size", tree)
            return None
        boxes = _turn_upright(boxes, orientation, width, height)

    if image.image and header:
        tree.use(image.image, "images")
        if image.source is None:
            tallies.setdefault("no label file", []).append(image.image)
        elif orientation != 1 and image.labels and not (stated and orientation >= 5 and width != height):
            tallies.setdefault("unconfirmed rotation", []).append(image.image)

    usable = ((boxes[:, 2:] > boxes[:, :2]) & (boxes[:, 2:] > 0) & (boxes[:, :2] < (width, height))).all(1)
    for index in np.flatnonzero(~usable):
        place = image.labels[index].place
        where = f"{image.source}:{place}" if isinstance(place, int) else f"{image.source}: {place}"
        tree.report("bad box", f"{where}: the box {boxes[index].round(1).tolist()} has no area inside the image")

    classes = np.array([index_of[label.name] for label in image.labels], dtype=np.int64)
    areas = np.array([label.area for label in image.labels], dtype=np.float64)
    kept = usable & (classes >= 0)
    return Record(
        file_name=str(image.image or Path(str(image.source)).parent / image.name),
        image_id=image_id,
        width=width,
        height=height,
        boxes=boxes[kept],
        classes=classes[kept],
        areas=np.where(areas >= 0, areas, box_areas(boxes))[kept],
        crowd=np.array([label.crowd for label in image.labels], dtype=bool)[kept],
        ignored=boxes[usable & (classes < 0)],
        readable=header is not None,
        has_label_file=image.source is not None,
    )


def _header(image: ImageLabels, tree: Tree, tallies: Tallies) -> Header | None:
    if image.image is None:
        tree.report("missing image", f"{image.source}: cannot find the image {image.name}")
        return None
    try:
        return read_header(image.image)
    except GitLfsPointer:
        tallies.setdefault("Git LFS pointers", []).append(image.image)
    except InputError as error:
        tree.report("unreadable image", str(error))
    _leave(image, "an image that cannot be read", tree)
    return None


def _leave(image: ImageLabels, reason: str, tree: Tree) -> None:
    if image.image:
        tree.leave(image.image, reason)


def _turn_upright(boxes: np.ndarray, orientation: int, width: int, height: int) -> np.ndarray:
    """For labels drawn by a tool that ignored an EXIF orientation of 5 to 8."""
    y1, x1, y2, x2 = boxes.T
    if orientation in (6, 7):
        x1, x2 = width - x2, width - x1
    if orientation in (7, 8):
        y1, y2 = height - y2, height - y1
    return np.stack([x1, y1, x2, y2], 1)
