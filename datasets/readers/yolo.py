"""YOLO: rows of a class number and a box or polygon in fractions of the image; and the lists that name the classes."""

import re
from collections import defaultdict
from pathlib import Path

from aqfnet_d2.datasets.readers.labels import Label, around, enclosing, read_lines
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.errors import InputError

_CLASS_LIST = re.compile(r".*\.(names|labels)|_?(predefined_)?(class(es)?|labels?|names)(_?(names?|list))?\.txt")


def parse(names: dict[int, str] | None, poses: bool, line: str, number: int) -> Label:
    """Without `names`, a class is called by its number."""
    try:
        index, *values = map(float, line.split())
    except ValueError:
        raise ValueError("expected numbers, with spaces between them and a point for decimals") from None
    if len(values) == 5 or poses:  # A score, or keypoints, after the box.
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise ValueError("expected a class, then a box or a polygon")
    if not index.is_integer() or index < 0 or (names is not None and int(index) not in names):
        raise ValueError(f"class {index:g} has no name")
    if not all(-1 <= value <= 2 for value in values):
        raise ValueError("coordinates must be fractions of the image")
    corners = enclosing(values if len(values) > 4 else around(*values))
    return Label(corners, str(int(index)) if names is None else names[int(index)], number)


def is_class_list(file: Path) -> bool:
    return bool(_CLASS_LIST.fullmatch(file.name.lower()))


def read_class_list(file: Path) -> dict[int, str]:
    return dict(enumerate(line.strip() for line in read_lines(file) if line.strip()))


class ClassLists:
    """Each folder of labels takes the list nearest to it."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.by_folder = defaultdict(list)
        for file in filter(is_class_list, tree.files):
            self.by_folder[file.parent].append(file)

    def names_for(self, label_folder: Path, image_folder: Path) -> dict[int, str] | None:
        near = (self.by_folder.get(folder) for folder in (label_folder, image_folder, *label_folder.parents))
        files = next(filter(None, near), [file for files in self.by_folder.values() for file in files])
        lists = list(map(read_class_list, files))
        for file, names in zip(files, lists, strict=True):
            if names != lists[0]:
                raise InputError(f"{label_folder}: both {files[0]} and {file} could name its classes, and they differ")
            self.tree.use(file, "class names")
        return lists[0] if lists else None
