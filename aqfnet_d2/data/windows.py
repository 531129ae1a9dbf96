"""Geometric augmentation as a choice of window: the part of the plane, in the image's pixels, that fills the input.

A window is x1, y1, x2, y2. Where it reaches past the image, the input is black.
"""

import cv2
import numpy as np
import torch

from aqfnet_d2.boxes import box_areas, intersections
from aqfnet_d2.modeling.resize import resize

_MIN_IOUS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, None)
_TRIALS = 40
_CROPS_AT_OBJECTS = 0.9


def rescaled(window: np.ndarray, factor: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A window `factor` times as large, at a random place inside the old one or around it."""
    sides = window[2:] - window[:2]
    start = window[:2] + rng.random(2) * sides * (1 - factor)
    return np.concatenate([start, start + sides * factor])


def crop_at_object(frame: np.ndarray, sides: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A window of the given sides, inside the frame if it fits. Most hold an object; the rest teach the background."""
    point = rng.random(2) * frame[2:]
    if len(boxes) and rng.random() < _CROPS_AT_OBJECTS:
        point = rng.choice(boxes).reshape(2, 2).mean(0)
    room = frame[2:] - sides
    start = (point - rng.random(2) * sides).clip(np.minimum(room, 0), np.maximum(room, 0)).round()
    return np.concatenate([start, start + sides])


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

    Returns the part of the picture that was used and the part of the canvas that it fills, in whole pixels.
    """
    scale = np.tile(canvas.shape[1::-1] / (window[2:] - window[:2]), 2)
    source = window.round().clip(0, np.tile(picture.shape[1::-1], 2)).astype(int)
    target = ((source - np.tile(window[:2], 2)) * scale).round().clip(0, np.tile(canvas.shape[1::-1], 2)).astype(int)
    if (source[2:] > source[:2]).all() and (target[2:] > target[:2]).all():
        part = np.ascontiguousarray(picture[source[1] : source[3], source[0] : source[2]])
        place = canvas[target[1] : target[3], target[0] : target[2]]
        resized = resize(torch.from_numpy(part).permute(2, 0, 1), place.shape[:2]).permute(1, 2, 0).numpy()
        cv2.cvtColor(resized, cv2.COLOR_BGR2RGB, dst=place)
        if colour is not None:
            cv2.transform(place, colour, dst=place)
    return source, target
