"""Labels as a file states them, before they are checked against the image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.errors import InputError

Corners = tuple[float, float, float, float]


class Label(NamedTuple):
    corners: Corners
    name: str | None  # None marks an ignored region.
    place: int | str  # A line number, or words that find the label in its file.
    crowd: bool = False
    area: float = -1.0  # Negative if the file gives none.


@dataclass
class ImageLabels:
    format: str
    image: Path | None  # None if it was not found.
    source: Path | None  # None for an image that is taken to have no objects, since it has no label file.
    labels: list[Label] = field(default_factory=list)
    name: str = ""  # What the label file calls the image.
    size: tuple[float, float] | None = None  # The width and height that the label file states.
    image_id: int | str | None = None
    normalised: bool = False
    classes: dict[str, int] | None = None  # Names to ids, if the format lists its classes.
    split: str | None = None  # If the labels, or their file's name, give one.
    is_whole: bool = True  # False if one of its objects could not be read.

    def spoil(self, tree: Tree, kind: str, message: str) -> None:
        """Leaves the image out, since training would take the object that could not be read for background."""
        self.is_whole = False
        tree.report(kind, f"{message}; {self.image.name if self.image else self.name} is left out")


def enclosing(points: Sequence[float]) -> Corners:
    """The upright box around x, y, x, y, ..."""
    xs, ys = points[0::2], points[1::2]
    if not all(map(math.isfinite, points)):
        raise ValueError("a coordinate is not a finite number")
    return min(xs), min(ys), max(xs), max(ys)


def turned(corners: Corners, radians: float) -> Corners:
    """The upright box around one that is turned about its centre."""
    x1, y1, x2, y2 = enclosing(corners)
    cos, sin, width, height = abs(math.cos(radians)), abs(math.sin(radians)), x2 - x1, y2 - y1
    grow_x, grow_y = (width * cos + height * sin - width) / 2, (width * sin + height * cos - height) / 2
    return x1 - grow_x, y1 - grow_y, x2 + grow_x, y2 + grow_y


def around(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def read_lines(file: Path) -> list[str]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{file}: cannot be read as UTF-8 text") from error
    if "\0" in text:  # UTF-16 without its mark decodes as UTF-8.
        raise InputError(f"{file}: cannot be read as UTF-8 text")
    return text.splitlines()


def opening_of(file: Path, length: int) -> bytes:
    """A file's first bytes, by which its kind is told. Without the zeros that UTF-16 puts between letters."""
    try:
        with file.open("rb") as stream:
            return stream.read(length).replace(b"\0", b"")
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
