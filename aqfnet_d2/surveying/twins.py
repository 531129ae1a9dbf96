"""A drone may save each shot as thermal, wide and zoomed. Only one kind is surveyed, or all would count twice."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from aqfnet_d2.errors import InputError
from aqfnet_d2.pictures import read_header
from aqfnet_d2.pictures.shot import Shot, read_shot

KINDS = ("thermal", "visible", "zoom", "screen")  # In order of preference.
_BY_LETTER = {"T": "thermal", "R": "thermal", "V": "visible", "W": "visible", "Z": "zoom", "S": "screen"}
_LETTER = re.compile(rf"(?<=\d)_([{''.join(_BY_LETTER)}])(?![a-z0-9])", re.I)  # As in DJI_0007_T.JPG.
_SAME_MOMENT = (0, -1, 1)  # Seconds. Two cameras of one drone do not fire quite together.
_SAME_PLACE = 2e-4  # Degrees: about 20 m.


@dataclass(frozen=True)
class Picture:
    path: Path
    kind: str  # Empty if neither its name nor its content says.
    shot_name: str  # Its stem without the kind's letter.
    second: int | None
    shot: Shot
    size: tuple[int, int]

    @classmethod
    def of(cls, path: Path) -> Self:
        try:
            shot, size = read_shot(path), read_header(path)[:2]
        except InputError:  # Reported when it is read.
            shot, size = Shot(), (0, 0)
        letter = _LETTER.search(path.stem)
        kind = "thermal" if shot.is_thermal else _BY_LETTER[letter[1].upper()] if letter else ""
        return cls(path, kind, _LETTER.sub("", path.stem), _second(shot.time), shot, size)


class Choice(NamedTuple):
    kind: str  # Empty if no shot was saved twice, so that all files are surveyed.
    set_aside: dict[Path, str]  # The files of the other kinds, each with its kind.
    twins: dict[Path, Path]  # For a thermal frame, the visible-light picture of the same shot.


def choose_kind(files: Collection[Path], wanted: str | None = None, with_boxes: Collection[Path] = ()) -> Choice:
    """Unless one is `wanted`, the first of `KINDS` is surveyed: among those `with_boxes`, if any files have them."""
    pictures = _by_kind([Picture.of(file) for file in files])
    present = [kind for kind in KINDS if kind in pictures]
    if wanted and wanted not in present:
        raise InputError(f"kind {wanted}: there are no such frames" + f", only {', '.join(present)}" * bool(present))
    boxed = [kind for kind in present if any(picture.path in with_boxes for picture in pictures[kind])]
    kind = wanted or next(iter(boxed or present), "")

    set_aside, twins = dict[Path, str](), dict[Path, Path]()
    for other in (other for other in present if other != kind):
        pairs = {ours.path: theirs.path for ours, theirs in _same_shots(pictures[kind], pictures[other])}
        if pairs or wanted:  # Otherwise the letters in the names may mean something else.
            set_aside |= {picture.path: other for picture in pictures[other]}
        if kind == "thermal" and other != "screen":
            twins = pairs | twins
    return Choice(kind if set_aside else "", set_aside, twins)


def _by_kind(pictures: list[Picture]) -> dict[str, list[Picture]]:
    """An unmarked picture is visible if its camera, known by its size, fired with a thermal one: so on the XT2."""
    kinds = defaultdict(list)
    for picture in pictures:
        kinds[picture.kind].append(picture)
    unmarked, thermal = kinds.pop("", []), kinds.get("thermal", [])
    thermal_sizes = {picture.size for picture in thermal}
    unmarked = [picture for picture in unmarked if picture.size not in thermal_sizes]
    visible_sizes = {theirs.size for _, theirs in _same_shots(thermal, unmarked)}
    if visible_sizes:
        kinds["visible"] += [picture for picture in unmarked if picture.size in visible_sizes]
    return dict(kinds)


def _same_shots(ours: list[Picture], theirs: list[Picture]) -> Iterator[tuple[Picture, Picture]]:
    """By name or, since some drones number the two apart, by the clock."""
    by_name, by_second = defaultdict(list), defaultdict(list)
    for picture in theirs:
        by_name[picture.shot_name].append(picture)
        by_second[picture.second].append(picture)
    for picture in ours:
        named = sorted(by_name[picture.shot_name], key=lambda other: other.path.parent != picture.path.parent)
        timed = [] if picture.second is None else [o for gap in _SAME_MOMENT for o in by_second[picture.second + gap]]
        if twin := next((other for other in named + timed if _could_be_one_shot(picture, other)), None):
            yield picture, twin


def _could_be_one_shot(first: Picture, second: Picture) -> bool:
    """Numbers in names start again with each flight. What a file does not state is not held against it."""
    if first.second is not None and second.second is not None and abs(first.second - second.second) > 2:
        return False
    gap = math.hypot(first.shot.latitude - second.shot.latitude, first.shot.longitude - second.shot.longitude)
    return not gap > _SAME_PLACE


def _second(time: str) -> int | None:
    try:
        return round((datetime.fromisoformat(time) - datetime.min).total_seconds())
    except ValueError:  # Absent, or all zeros.
        return None
