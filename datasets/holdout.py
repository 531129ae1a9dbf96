"""A validation split for data that comes without one.

An image's name alone decides its side, so adding images moves none. Frames are held out in runs, since neighbours in
a flight show the same ground.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from aqfnet_d2.datasets.records import Split
from aqfnet_d2.errors import InputError
from aqfnet_d2.files import encode

HoldOut = Callable[[Split], tuple[Split, Split]]
ONE_IN = 10
_SHORT_RUN, _LONG_RUN = 5, 10  # Runs are short among the first hundred frames, so that a small set has one too.
_LARGEST_SHARE = 1 / 3
_FRAME_NUMBER = re.compile(r"(?<!\d)\d{1,7}(?!\d)")  # Longer ones are dates and times.
_COPY_SUFFIX = re.compile(r"(_[a-z]+)?\.rf\.\w+$| ?\(\d+\)$| - copy$")  # Roboflow's copies, and Windows'.


def hold_out(split: Split) -> tuple[Split, Split]:
    """Train and val. Files with identical content go to one side, since a copy in train would flatter the score."""
    names = [Path(record.file_name) for record in split.records]
    order = np.array(sorted(range(len(names)), key=lambda index: _natural_order(names[index])))
    _, first, copy_of = np.unique(split.fingerprints[order], return_index=True, return_inverse=True)
    if len(first) < 2:
        raise InputError(f"{split.name}: training needs at least two different images, so that one can be held out")
    original = np.empty_like(order)
    original[order] = order[first[copy_of]]

    held = np.array([_is_held(name.stem) for name in names])[original]
    has_objects = np.array([record.object_count > 0 for record in split.records])
    if held.mean() > _LARGEST_SHARE or not (held & has_objects).any() or not (~held & has_objects).any():
        # Too few images, or names that the rule cannot spread: the first tenth, from the first that has an object.
        originals = order[np.sort(first)]
        start = int(has_objects[originals].argmax())
        held = np.isin(original, originals[start : start + max(1, len(originals) // ONE_IN)])
    return divide(split, held)


def hold_out_as_format_1(split: Split) -> tuple[Split, Split]:
    """What a run that was begun in checkpoint format 1 held out: a seeded tenth of the distinct files."""
    _, first, copy_of = np.unique(split.fingerprints, return_index=True, return_inverse=True)
    chosen = np.random.default_rng(0).permutation(len(first))[: max(1, round(0.1 * len(first)))]
    return divide(split, np.isin(first[copy_of], np.sort(first)[chosen]))


def divide(split: Split, held: np.ndarray) -> tuple[Split, Split]:
    train, val = (
        [record for record, side in zip(split.records, held, strict=True) if side == s] for s in (False, True)
    )
    return replace(split, records=train), replace(split, name=f"{split.name}, held out", records=val)


def _is_held(stem: str) -> bool:
    """Of each ten runs of frame numbers, one is drawn."""
    stem = _COPY_SUFFIX.sub("", stem.lower()) or stem
    numbers = _FRAME_NUMBER.findall(stem)
    if not numbers or re.search("[0-9a-f]{8}", re.sub(r"\d{8,}", "", stem)):  # No frame number, or a random name.
        return _draw(stem) == 0
    frame = int(max(reversed(numbers), key=len))
    length = _SHORT_RUN if frame < _LONG_RUN * ONE_IN else _LONG_RUN
    cycle, run = divmod(frame // length, ONE_IN)
    return run == _draw(f"{length} {cycle}")


def _draw(text: str) -> int:
    return int.from_bytes(hashlib.sha256(encode(text)).digest()) % ONE_IN


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
