"""Labels as a file states them, before they are checked against the image."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from aqfnet_d2.datasets.readers.tree import Tree

Corners = tuple[float, float, float, float]


class Label(NamedTuple):
    corners: Corners
    name: str | None  # None marks an ignored region.
    place: int | str  # A line number, or words that find the label in its file.
    crowd: bool = False
    area: float = -1.0  # Negative if the file gives none.


@dataclass
class ImageLabels:
    image: Path | None  # None if it was not found.
    source: Path
    labels: list[Label] = field(default_factory=list)
    name: str = ""  # What the label file calls the image.
    size: tuple[float, float] | None = None  # The width and height that the label file states.
    image_id: int | str | None = None
    normalised: bool = False


@dataclass
class SplitLabels:
    classes: dict[str, int] = field(default_factory=dict)  # Name to id, in order.
    images: list[ImageLabels] = field(default_factory=list)


def enclosing(points: Sequence[float]) -> Corners:
    """The upright box around x, y, x, y, ..."""
    xs, ys = points[0::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def read_lines(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8-sig").splitlines()


def read_rows(
    image: Path, file: Path, parse: Callable[[str, int], Label | None], tree: Tree, normalised: bool = False
) -> ImageLabels | None:
    """A text file with one label a line. `parse` raises ValueError, with the cause, for a line that it cannot read.

    An image with no file has no objects. One whose file cannot be read is left out: its objects are unknown.
    """
    labels, failures = [], 0
    try:
        lines = read_lines(file)
    except FileNotFoundError:
        lines = []
    except (OSError, UnicodeDecodeError):
        tree.report("unreadable label file", f"{file}: cannot be read as UTF-8 text")
        return None
    for number, line in enumerate(lines, 1):
        try:
            if line.strip(" \t,;") and not line.startswith("# ") and (label := parse(line, number)):
                labels.append(label)
        except ValueError as error:
            failures += 1
            tree.report("unreadable row", f"{file}:{number}: {error}: {line[:80]!r}")
    return None if failures and not labels else ImageLabels(image, file, labels, normalised=normalised)


def read_label_folders(
    tree: Tree, folders: set[Path], parse: Callable[[str, int], Label | None]
) -> list[tuple[str, ImageLabels]]:
    """Each image in the `images` folder beside one of `folders`, with its split and its rows."""
    label_folder = {folder.parent / "images": folder for folder in sorted(folders, reverse=True)}
    files = {(file.parent, file.stem): file for file in tree.labels(".txt") if file.parent in folders}
    labelled_folders, found = {folder for folder, _ in files}, []
    for image in tree.images:
        if folder := label_folder.get(image.parent):
            file = files.pop((folder, image.stem), None)
            if file is None and folder in labelled_folders:
                tree.report("no label file", f"{image}: no label file; taken to have no objects")
            if labels := read_rows(image, file or folder / f"{image.stem}.txt", parse, tree):
                found.append((tree.split_of(folder), labels))
    for file in files.values():
        tree.report("missing image", f"{file}: no image of this name")
    return found


def group_by_split(
    found: list[tuple[str, ImageLabels]], classes: dict[str, int] | None = None
) -> dict[str, SplitLabels]:
    """Without `classes`, they are the names that occur anywhere, in alphabetical order."""
    if classes is None:
        names = {label.name for _, image in found for label in image.labels if label.name is not None}
        classes = {name: index for index, name in enumerate(sorted(names))}
    images = defaultdict(list)
    for split, labels in found:
        images[split].append(labels)
    return {split: SplitLabels(classes, members) for split, members in images.items()}
