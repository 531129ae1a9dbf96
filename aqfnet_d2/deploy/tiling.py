"""Cuts a frame that is far larger than the training images into overlapping tiles, and joins what they find."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from aqfnet_d2.boxes import box_areas, find_overlaps, unrepeated
from aqfnet_d2.detections import Detections
from aqfnet_d2.linking import best_of_each, link

OVERLAP = 0.2
_EDGE = 2.0  # A box within this many pixels of a tile's edge is taken to be cut by it.
_SAME_OBJECT_IOU = 0.4
_REPEAT_IOU = 0.5


def tile_windows(height: int, width: int, tile: Sequence[int]) -> np.ndarray:
    """(rows, columns, 4) as x1, y1, x2, y2, evenly spread, and overlapping by at least OVERLAP."""
    top, left = (
        np.linspace(0, max(side - size, 0), 1 + max(0, math.ceil((side - size) / (size * (1 - OVERLAP))))).round()
        for side, size in zip((height, width), tile, strict=True)
    )
    x, y = np.meshgrid(left.astype(int), top.astype(int))
    return np.stack([x, y, x + tile[1], y + tile[0]], -1)


def merge_tiles(found: Sequence[Detections], windows: np.ndarray) -> Detections:
    """`found` has each tile's detections in the frame's pixels, row by row.

    Two tiles' boxes are one object if they agree inside the region that both tiles see. Two objects in one tile
    are never joined, so those that touch stay apart.
    """
    found = [_without_repeats(tile) for tile in found]
    places = list(np.ndindex(windows.shape[:2]))
    parts, cut_flags = zip(*(_without_slivers(f, windows, *p) for f, p in zip(found, places, strict=True)), strict=True)
    everything = Detections.joined(parts)
    is_cut, counts = np.concatenate(cut_flags), [len(part.scores) for part in parts]
    members = dict(zip(places, np.split(np.arange(len(is_cut)), np.cumsum(counts)[:-1]), strict=True))

    groups = link(np.repeat(np.arange(len(places)), counts), _same_objects(everything, members, windows))
    best = best_of_each(groups, everything.scores - is_cut)  # A whole view beats any cut one.
    hull = everything.boxes[best]
    np.minimum.at(hull[:, :2], groups, everything.boxes[:, :2])
    np.maximum.at(hull[:, 2:], groups, everything.boxes[:, 2:])
    merged = replace(everything[best], boxes=np.where(is_cut[best, None], hull, everything.boxes[best]))
    return merged.best_first()


def _without_repeats(found: Detections) -> Detections:
    """An object that a tile boxed twice would be left over after merging, since each box takes one twin."""
    found = found.best_first()
    return found[unrepeated(found.boxes, _REPEAT_IOU, found.classes)]


def _without_slivers(found: Detections, windows: np.ndarray, row: int, column: int) -> tuple[Detections, np.ndarray]:
    """Drops cut boxes of which the next tile sees more. Also says which of the rest are cut."""
    boxes, window = found.boxes, windows[row, column]
    is_cut, sliver = np.zeros((2, len(boxes)), dtype=bool)
    for edge, (r, c) in enumerate([(row, column - 1), (row - 1, column), (row, column + 1), (row + 1, column)]):
        if 0 <= r < windows.shape[0] and 0 <= c < windows.shape[1]:
            opposite, outward = (edge + 2) % 4, 1 if edge >= 2 else -1
            touches = abs(boxes[:, edge] - window[edge]) <= _EDGE
            is_cut |= touches
            sliver |= touches & (outward * (boxes[:, opposite] - windows[r, c, opposite]) > _EDGE)
    kept = ~sliver & (box_areas(boxes) > 0)  # A box in the black past the frame was clipped to nothing.
    return found[kept], is_cut[kept]


def _same_objects(found: Detections, members: dict[tuple[int, ...], np.ndarray], windows: np.ndarray) -> np.ndarray:
    """Pairs (P, 2) of detections from neighbouring tiles, the surest first."""
    sides: list[list[tuple[np.ndarray, np.ndarray]]] = [[], []]
    for here, (down, right) in product(members, [(0, 1), (1, -1), (1, 0), (1, 1)]):
        if (there := (here[0] + down, here[1] + right)) in members:
            low = np.tile(np.maximum(windows[here][:2], windows[there][:2]), 2)
            high = np.tile(np.minimum(windows[here][2:], windows[there][2:]), 2)
            for side, indices in zip(sides, (members[here], members[there]), strict=True):
                clipped = found.boxes[indices].clip(low, high)
                inside = (clipped[:, 2:] > clipped[:, :2]).all(1)
                side.append((indices[inside], clipped[inside]))
    if not sides[0]:
        return np.zeros((0, 2), dtype=np.int64)
    (first, first_boxes), (second, second_boxes) = (zip(*side, strict=True) for side in sides)
    candidates = find_overlaps(first_boxes, second_boxes, _SAME_OBJECT_IOU)
    pairs = np.stack([np.concatenate(first)[candidates.first], np.concatenate(second)[candidates.second]], 1)
    same_class = found.classes[pairs[:, 0]] == found.classes[pairs[:, 1]]
    sureness = candidates.ious * found.scores[pairs].min(1) * np.where(same_class, 1, 0.5)
    return pairs[np.argsort(-sureness, kind="stable")]
