"""Geometric augmentation as a choice of window: the part of the plane, in the image's pixels, that fills the input.

A window is x1, y1, x2, y2. Where it reaches past the image, the input is black.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from aqfnet_d2.boxes import box_areas, intersections
from aqfnet_d2.runtime.resize import resize

_MIN_IOUS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, None)
_TRIALS = 40
_CROPS_AT_OBJECTS = 0.65


def rescaled(window: np.ndarray, factor: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A window `factor` times as large, at a random place inside the old one or around it."""
    sides = window[2:] - window[:2]
    start = window[:2] + rng.random(2) * sides * (1 - factor)
    return np.concatenate([start, start + sides * factor])


def crop_at_object(
    frame: Sequence[int], sides: Sequence[float], boxes: np.ndarray, appeal: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A window of the given sides, inside the frame if it fits. Most hold an object; the rest teach the background."""
    kind, which, *places = rng.random(4).tolist()
    chances, box = appeal.cumsum(), None
    if len(boxes) and chances[-1] and kind < _CROPS_AT_OBJECTS:
        box = boxes[chances.searchsorted(which * chances[-1], "right")].tolist()
    start = []
    for axis in (0, 1):
        room = frame[axis] - sides[axis]
        first, last = (0, room) if box is None else (box[axis + 2] - sides[axis], box[axis])  # Where it holds the box.
        start.append(round(min(max(first + places[axis] * (last - first), min(room, 0)), max(room, 0))))
    return np.array([*start, start[0] + sides[0], start[1] + sides[1]])


def holds_centres(window: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    return (window[..., 0] < x) & (x < window[..., 2]) & (window[..., 1] < y) & (y < window[..., 3])


def iou_crop(window: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """SSD's crop, as torchvision has it: a part that holds some object's centre and overlaps it by a drawn IoU."""
    sides = window[2:] - window[:2]
    best_possible = box_areas(boxes).max(initial=0) / (0.3**2 * sides.prod())
    while (min_iou := _MIN_IOUS[rng.integers(len(_MIN_IOUS))]) is not None:
        if min_iou > best_possible:  # As nearly always with tiny objects.
            continue
        sizes = rng.uniform(0.3, 1.0, (_TRIALS, 2)) * sides
        starts = window[:2] + rng.random((_TRIALS, 2)) * (sides - sizes)
        for crop in np.hstack([starts, starts + sizes])[abs(np.log2(sizes[:, 0] / sizes[:, 1])) <= 1]:
            held = boxes[holds_centres(crop, boxes)]
            shared = intersections(crop, held)
            if (shared >= min_iou * (box_areas(crop) + box_areas(held) - shared)).any():
                return crop
    return window


def render(
    picture: np.ndarray, window: np.ndarray, canvas: np.ndarray, colour: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Resample a BGR picture's window, once, onto a black RGB canvas.

    Returns the part of the picture that was used and the part of the canvas that it fills, each as two corners in
    whole pixels.
    """
    edges = window.tolist()
    left, right, x1, x2 = _span(edges[0], edges[2], picture.shape[1], canvas.shape[1])
    top, bottom, y1, y2 = _span(edges[1], edges[3], picture.shape[0], canvas.shape[0])
    if right > left and bottom > top and x2 > x1 and y2 > y1:
        part, place = picture[top:bottom, left:right], canvas[y1:y2, x1:x2]
        if part.shape != place.shape:
            image = torch.from_numpy(np.ascontiguousarray(part)).permute(2, 0, 1)
            part = resize(image, place.shape[:2]).permute(1, 2, 0).numpy()
        cv2.cvtColor(part, cv2.COLOR_BGR2RGB, dst=place)
        if colour is not None:
            cv2.transform(place, colour, dst=place)
    return np.array([[left, top], [right, bottom]]), np.array([[x1, y1], [x2, y2]])


def _span(start: float, end: float, picture_side: int, canvas_side: int) -> list[int]:
    """Along one axis: the window's ends within the picture, and where those fall on the canvas."""
    source = [min(max(round(edge), 0), picture_side) for edge in (start, end)]
    return source + [min(max(round((edge - start) * canvas_side / (end - start)), 0), canvas_side) for edge in source]
