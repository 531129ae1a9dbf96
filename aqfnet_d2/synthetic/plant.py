"""A synthetic solar plant seen from above by a thermal camera, with the paper's four defects."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

CLASSES = ["single hot spot", "large-area hot spot", "abnormal low temperature", "diode short circuit"]
METRES_PER_PIXEL = 0.04
_MODULE = np.array([27, 48])  # Width and height in pixels.
_PITCH = _MODULE + 2
_AISLE = 26


class Plant(NamedTuple):
    heat: np.ndarray  # (H, W) float32, in grey levels.
    boxes: np.ndarray  # (N, 4) as x1, y1, x2, y2
    classes: np.ndarray


def make_plant(height: int, width: int, defect_rate: float, rng: np.random.Generator) -> Plant:
    """Tables of two rows of modules on mottled ground. Each module has a defect with probability `defect_rate`."""
    mottle = rng.normal(0, 9, (height // 24 + 2, width // 24 + 2)).astype(np.float32)
    heat = cv2.resize(mottle, (width, height), interpolation=cv2.INTER_CUBIC) + np.float32(rng.uniform(45, 70))
    level, boxes, classes = rng.uniform(115, 140), [], []
    tables = range(-rng.integers(2 * _PITCH[1] + _AISLE), height, 2 * _PITCH[1] + _AISLE)
    for table, row, left in product(tables, (0, 1), range(-rng.integers(_PITCH[0]), width, _PITCH[0])):
        corner = np.array([left, table + row * _PITCH[1]])
        (x1, y1), (x2, y2) = corner.clip(0), (corner + _MODULE).clip(0)
        module = heat[y1:y2, x1:x2]
        module[:] = level + rng.normal(0, 3)
        if module.shape[::-1] == tuple(_MODULE) and rng.random() < defect_rate:
            classes.append(int(rng.integers(len(CLASSES))))
            boxes.append(_add_defect(module, classes[-1], rng) + np.tile(corner, 2))
    return Plant(heat, np.array(boxes, dtype=np.float64).reshape(-1, 4), np.array(classes, dtype=np.int64))


def _add_defect(module: np.ndarray, kind: int, rng: np.random.Generator) -> np.ndarray:
    if CLASSES[kind] == "diode short circuit":  # One of the module's three strings of cells runs warm.
        left = rng.integers(3) * _MODULE[0] // 3
        module[:, left : left + _MODULE[0] // 3] += rng.uniform(35, 55)
        return np.array([left, 0, left + _MODULE[0] // 3, _MODULE[1]])
    smallest, largest, change = [(8, 12, 100), (18, 26, 80), (14, 24, -55)][kind]
    size = rng.integers(smallest, largest, 2)
    x, y = rng.integers(0, _MODULE - size + 1)
    across, down = np.meshgrid(*(np.linspace(-1, 1, side) for side in size))
    module[y : y + size[1], x : x + size[0]] += change * rng.uniform(0.8, 1.1) * (across**4 + down**4 <= 1.1)
    return np.array([x, y, x + size[0], y + size[1]])


def to_celsius(heat: np.ndarray) -> np.ndarray:
    """Ground of about 30 °C, modules of about 44, and hot spots up to 22 K above those."""
    return 18 + heat / 5


def photograph(heat: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A grey uint8 picture, with a lens's blur and a sensor's noise."""
    blurred = cv2.GaussianBlur(heat, (0, 0), 0.8)
    return (blurred + 2.5 * rng.standard_normal(heat.shape, dtype=np.float32)).clip(0, 255).astype(np.uint8)
