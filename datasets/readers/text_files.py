"""Formats with one text file an image and one label a line: VisDrone, DOTA and YOLO. The rows tell which."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from aqfnet_d2.datasets.readers import dota, visdrone, yolo
from aqfnet_d2.datasets.readers.descriptions import Description
from aqfnet_d2.datasets.readers.labels import ImageLabels, Label, read_lines
from aqfnet_d2.datasets.readers.naming import has_word, plain_split
from aqfnet_d2.datasets.readers.pairing import ImageIndex
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.errors import InputError

Parse = Callable[[str, int], Label | None]  # Raises ValueError, with the cause, for a row that it cannot read.
_PARSERS: dict[str, Parse] = {"YOLO": partial(yolo.parse, None, False), "VisDrone": visdrone.parse, "DOTA": dota.parse}
_ROWS_TRIED = 200
Described = dict[Path, tuple[Description, set[str]]]  # For each image that a data.yaml lists: that, and its splits.


class Dialect(NamedTuple):
    format: str
    parse: Parse
    classes: dict[str, int] | None


def read(tree: Tree, index: ImageIndex, descriptions: list[Description]) -> list[ImageLabels]:
    """An image with no label file has no objects, if others in its folder have one or a data.yaml lists it."""
    files = tree.with_suffix(".txt") if descriptions else tree.label_files(".txt")
    files = [file for file in files if not tree.is_settled(file) and not yolo.is_class_list(file)]
    image_of, described = index.pair(files), _described_images(descriptions, tree)
    by_folder = defaultdict(list)
    for file in files:
        if file in image_of or not plain_split(file.stem):
            by_folder[file.parent].append(file)

    found, dialect_of, class_lists = [], dict[Path, Dialect](), yolo.ClassLists(tree)
    for folder, members in by_folder.items():
        images = [image_of[file] for file in members if file in image_of]
        owner = _owner(folder, images, descriptions, described)
        kind = _format_of([file for file in members if file in image_of] or members, folder, bool(images))
        if kind is None:
            continue
        dialect = _dialect(kind, owner, class_lists, folder, images)
        for file in members:
            image = image_of.get(file)
            if image is None and not _holds_rows(file, kind):
                continue
            if image and owner and owner.places and image not in described:
                for unlisted in (file, image):
                    tree.leave(unlisted, f"in no split of {owner.file.name}")
                continue
            found.append(_read_rows(file, image, dialect, tree))
            if image and kind == "YOLO" and dialect.classes is None and not dialect_of:
                tree.report("no class names", f"{folder}: no data.yaml or classes.txt, so classes go by their numbers")
            if image:
                dialect_of.setdefault(image.parent, dialect)

    if not tree.is_one_file or descriptions:
        found += _without_label_file(tree, {labels.image for labels in found}, dialect_of, described)
    return [copy for labels in found for copy in _in_each_split(labels, described)]


def _described_images(descriptions: list[Description], tree: Tree) -> Described:
    splits_at: Described = {}
    for description in descriptions:
        for split, place in description.places:
            splits_at.setdefault(place, (description, set()))[1].add(split)
    described = {}
    for image in tree.images if splits_at else []:
        # The nearest place decides: `train: images` and `val: images/val` do not overlap.
        if nearest := next((place for place in (image, *image.parents) if place in splits_at), None):
            described[image] = splits_at[nearest]
    return described


def _owner(
    folder: Path, images: list[Path], descriptions: list[Description], described: Described
) -> Description | None:
    """The description that lists a folder's images, or else the nearest above it."""
    listing = (described[image][0] for image in images if image in described)
    above = (one for parent in (folder, *folder.parents) for one in descriptions if one.file.parent == parent)
    return next(listing, None) or next(above, None)


def _format_of(files: list[Path], folder: Path, has_images: bool) -> str | None:
    """The format that most rows fit. If none fits, text beside images is still taken for labels, to be reported."""
    if has_word(folder.name, "labeltxt|annfiles?"):
        return "DOTA"
    rows = list(islice((line for file in files for line in _lines_or_none(file) if _is_row(line)), _ROWS_TRIED))
    votes = Counter(next((kind for kind, parse in _PARSERS.items() if _fits(parse, row)), None) for row in rows)
    del votes[None]
    if votes:
        return votes.most_common(1)[0][0]
    if has_images:
        return "VisDrone" if folder.name == "annotations" and "VisDrone" in str(folder) else "YOLO"
    return None


def _dialect(kind: str, owner: Description | None, lists: yolo.ClassLists, folder: Path, images: list[Path]) -> Dialect:
    if kind != "YOLO":
        return Dialect(kind, _PARSERS[kind], visdrone.CLASS_IDS if kind == "VisDrone" else None)
    names = owner.names if owner else lists.names_for(folder, images[0].parent) if images else None
    return _yolo(names, bool(owner and owner.has_poses))


def _yolo(names: dict[int, str] | None, poses: bool) -> Dialect:
    first_ids = {name: number for number, name in reversed((names or {}).items())}
    classes = dict(sorted(first_ids.items(), key=lambda item: item[1]))
    return Dialect("YOLO", partial(yolo.parse, names, poses), classes or None)


def _read_rows(file: Path, image: Path | None, dialect: Dialect, tree: Tree) -> ImageLabels:
    labels = ImageLabels(dialect.format, image, file, name=file.stem, classes=dialect.classes)
    labels.normalised = dialect.format == "YOLO"
    try:
        lines = read_lines(file) if image else []
    except InputError as error:
        labels.spoil(tree, "unreadable label file", str(error))
        return labels
    for number, line in enumerate(lines, 1):
        try:
            if _is_row(line) and (label := dialect.parse(line, number)):
                labels.labels.append(label)
        except ValueError as error:
            labels.spoil(tree, "unreadable row", f"{file}:{number}: {error}: {line[:80]!r}")
    return labels


def _without_label_file(
    tree: Tree,
    labelled: set[Path | None],
    dialect_of: dict[Path, Dialect],
    described: Described,
) -> Iterable[ImageLabels]:
    for image in (image for image in tree.images if image not in labelled and not tree.is_settled(image)):
        dialect = dialect_of.get(image.parent)
        if dialect is None and image in described:
            dialect = _yolo(described[image][0].names, False)
        if dialect is None and image.parent.parent.name.startswith("VisDrone2019-DET-test"):  # It comes unlabelled.
            dialect = Dialect("VisDrone", visdrone.parse, visdrone.CLASS_IDS)
        if dialect:
            yield ImageLabels(dialect.format, image, None, classes=dialect.classes)


def _in_each_split(labels: ImageLabels, described: Described) -> list[ImageLabels]:
    if labels.image not in described:
        return [labels]
    return [replace(labels, split=split) for split in sorted(described[labels.image][1])]


def _is_row(line: str) -> bool:
    return bool(line.strip(" \t,;")) and not line.startswith("# ")


def _holds_rows(file: Path, kind: str) -> bool:
    """Whether a file that has no image is a label file, and not a note."""
    rows = list(filter(_is_row, _lines_or_none(file)))
    return not rows or any(_fits(_PARSERS[kind], row) for row in rows)


def _lines_or_none(file: Path) -> list[str]:
    with suppress(InputError):  # Reported when it is read for its labels.
        return read_lines(file)
    return []


def _fits(parse: Parse, row: str) -> bool:
    try:
        parse(row, 0)
    except ValueError:
        return False
    return True
