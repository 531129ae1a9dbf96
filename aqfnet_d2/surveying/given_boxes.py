"""Reads any detector's boxes, in the form that `aqfnet predict` writes."""

import json
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

import numpy as np

from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError
from aqfnet_d2.pictures import Frame


class Row(NamedTuple):
    file_name: str
    box: tuple[float, float, float, float]  # x1, y1, x2, y2
    score: float
    class_name: str


@dataclass(frozen=True)
class GivenBoxes:
    source: Path
    class_names: list[str]
    rows: dict[Path, list[Row]]  # By the frame's file.
    absent: list[str]  # The names that fit no file.

    @classmethod
    def read(cls, source: Path, names: dict[Path, str]) -> Self:
        """`names` has each frame's path below the flight's folder."""
        by_name = defaultdict(list)
        for row in _read_rows(source):
            by_name[row.file_name].append(row)
        files = _find_files(source, list(by_name), names)
        if by_name and not files:
            raise InputError(f"{source}: none of its files, such as {next(iter(by_name))}, is among the frames")
        class_names = sorted({row.class_name for rows in by_name.values() for row in rows})
        absent = [name for name in by_name if name not in files]
        return cls(source, class_names, {file: by_name[name] for name, file in files.items()}, absent)

    def of(self, frame: Frame) -> Detections:
        if frame.path not in self.rows:
            return Detections.none(frame.size)
        _, corners, scores, names = zip(*self.rows[frame.path], strict=True)
        boxes, (height, width) = np.array(corners), frame.size
        if (boxes[:, :2] > [width + 1, height + 1]).any() or (boxes[:, 2:] < -1).any():
            raise InputError(f"{self.source}: a box lies outside {frame.name}, which is {width}×{height} pixels")
        classes = np.array([self.class_names.index(name) for name in names])
        return Detections(boxes.clip(0, [width, height] * 2), np.array(scores), classes, frame.size)


def _read_rows(source: Path) -> list[Row]:
    try:
        content = json.loads(source.read_bytes())
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: not JSON: {error}") from error
    if not isinstance(content, list):
        raise InputError(f"{source}: must be a list of boxes, as `aqfnet predict` writes")
    rows = [_row(entry, f"{source}: box {number}") for number, entry in enumerate(content, 1)]
    if rows and max(max(row.box) for row in rows) <= 2:
        raise InputError(f"{source}: its boxes are shares of the frame; they must be x, y, width and height in pixels")
    return rows


def _row(entry: Any, where: str) -> Row:
    if not (isinstance(entry, dict) and isinstance(entry.get("file_name"), str)):
        raise InputError(f"{where} has no file_name")
    box, score = entry.get("bbox"), entry.get("score", 1)
    if not (isinstance(box, list) and len(box) == 4 and all(map(_is_number, box)) and min(box[2:]) >= 0):
        raise InputError(f"{where}: bbox must be [x, y, width, height] in pixels, not {json.dumps(box)[:60]}")
    if not (_is_number(score) and 0 <= score <= 1):
        raise InputError(f"{where}: score must be from 0 to 1, not {json.dumps(score)[:60]}")
    x, y, width, height = map(float, box)
    class_name = entry.get("category_name") or entry.get("category_id", "object")
    return Row(entry["file_name"], (x, y, x + width, y + height), float(score), str(class_name))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e9  # NaN is not.


def _find_files(source: Path, stated: list[str], names: dict[Path, str]) -> dict[str, Path]:
    """Each stated name's file. The detector may have run from another folder, or on another machine.

    All names are therefore read in one way: as paths below our folder, else as the ends of our files' paths, with as
    few of their leading folders dropped as need be. So another flight's DJI_0001.JPG is not taken for ours.
    """
    paths = {name: _parts(name.replace("\\", "/")) for name in stated}
    by_ending = defaultdict(list)
    for file, name in names.items():
        below = _parts(name)
        whole = _parts(str(file))[: -len(below)] + below
        for start in range(len(whole)):
            by_ending[whole[start:]].append(file)
    exact = {_parts(name): [file] for file, name in names.items()}

    for dropped in range(max(map(len, paths.values()), default=0)):
        fits = {name: exact.get(parts[dropped:]) or by_ending[parts[dropped:]] for name, parts in paths.items()}
        claimed: dict[Path, str] = {}
        for name, files in fits.items():
            if len(files) > 1:
                raise InputError(f"{source}: {name} could be {names[files[0]]} or {names[files[1]]}")
            if files and claimed.setdefault(files[0], name) != name:
                raise InputError(f"{source}: {claimed[files[0]]} and {name} could both be {names[files[0]]}")
        if claimed:
            return {name: file for file, name in claimed.items()}
    return {}


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", path)).parts  # macOS writes an accent as a character apart.
