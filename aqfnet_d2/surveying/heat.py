"""A box's temperatures: its extremes, and a reference from the healthy surface around it."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aqfnet_d2.boxes import box_sides, intersections
from aqfnet_d2.pictures import Frame
from aqfnet_d2.pictures.frame import Window, WindowedFrame
from aqfnet_d2.pictures.radiometry import Conditions, NoTemperatures, temperatures_of
from aqfnet_d2.pictures.radiometry.physics import Scene
from aqfnet_d2.pictures.radiometry.reading import finished_temperatures

SEVERITIES = ("low", "medium", "high")
_HALO = 2  # Sensor pixels around a box that its defect still warms.
_RING = (4, 12)  # The least and greatest width of the ring beyond that; otherwise half of the box's side.
_SECOND_SURFACE_SHARE = 0.25
_COLD, _HOT = re.compile(r"cold|cool|low[ _-]?temp|低温", re.I), re.compile(r"(?<!s)hot|warm|热", re.I)


class BoxHeat(NamedTuple):
    """°C; all NaN if the box has no temperatures."""

    highest: float = math.nan
    lowest: float = math.nan
    middle: float = math.nan  # The mean of the box's central part.
    around: float = math.nan  # The surface that most of the ring around it is.
    warmer_around: float = math.nan  # A warmer one that is a good part of the ring too; else the same.


class Heat(NamedTuple):
    boxes: list[BoxHeat]
    span: tuple[float, float] | None = None  # The frame's range in °C, without its extremes; None if it has none.
    scene: Scene | None = None
    lacks: str = ""  # Why there are no temperatures.


class Reading(NamedTuple):
    temperature: float  # The maximum; for a cold defect, the minimum.
    reference: float

    @property
    def delta(self) -> float:
        return self.temperature - self.reference


class Thermometer(NamedTuple):
    read: Callable[[Window, tuple[int, int] | None], np.ndarray]  # A window of the sensor's pixels, as °C.
    size: tuple[int, int]  # The sensor's; a picture may be larger.
    scene: Scene | None

    @classmethod
    def of(cls, frame: Frame, conditions: Conditions) -> "Thermometer":
        """Raises `NoTemperatures`."""
        assert frame.path is not None
        if isinstance(frame, WindowedFrame):
            finished_temperatures(*frame.raster.sample())
            return cls(lambda window, size: finished_temperatures(*frame.read(window, size)), frame.size, None)
        celsius, scene = temperatures_of(frame.path, conditions)
        return cls(lambda window, _: celsius[window[1] : window[3], window[0] : window[2]], celsius.shape, scene)


def measure_heat(frame: Frame, boxes: np.ndarray, conditions: Conditions) -> Heat:
    try:
        thermometer = Thermometer.of(frame, conditions)
    except NoTemperatures as reason:
        return Heat([BoxHeat()] * len(boxes), lacks=str(reason).rpartition("no temperatures: ")[2])
    height, width = thermometer.size
    whole = thermometer.read((0, 0, width, height), (min(height, 512), min(width, 512)))
    known = whole[np.isfinite(whole)][:: max(1, whole.size // 20_011)]
    span = tuple(np.percentile(known, [0.5, 99.9]).tolist()) if len(known) else None
    on_sensor = boxes * np.tile([width / frame.size[1], height / frame.size[0]], 2)
    return Heat([_measure_box(thermometer, box, on_sensor) for box in on_sensor], span, thermometer.scene)


def read_defect(sightings: Sequence[BoxHeat], class_name: str) -> list[Reading]:
    """Each sighting's reading. A defect is cold if its class says so or, failing that, if most of its boxes are."""
    contrasts = [heat.middle - heat.around for heat in sightings if math.isfinite(heat.middle - heat.around)]
    looks_cold = bool(contrasts) and np.median(contrasts) < 0 and _reaches_further_down(sightings)
    if _COLD.search(class_name) or (looks_cold and not _HOT.search(class_name)):
        return [Reading(heat.lowest, heat.warmer_around) for heat in sightings]
    # A sunlit module is warmer than the ground beside it; but a surface as hot as the defect is not the module.
    return [
        Reading(heat.highest, heat.warmer_around if heat.warmer_around < heat.highest - 1 else heat.around)
        for heat in sightings
    ]


def typical_reading(readings: Sequence[Reading]) -> Reading | None:
    """The one of median ΔT, or the milder of the middle two, so that a glint in one frame does not decide."""
    known = sorted((reading for reading in readings if math.isfinite(reading.delta)), key=lambda r: abs(r.delta))
    return known[(len(known) - 1) // 2] if known else None


def suggest_severity(delta: float, thresholds: Sequence[float]) -> str:
    return SEVERITIES[sum(abs(delta) >= threshold for threshold in thresholds)]


def _reaches_further_down(sightings: Sequence[BoxHeat]) -> bool:
    return bool(np.nanmedian([2 * heat.around - heat.lowest - heat.highest for heat in sightings]) > 0)


def _measure_box(thermometer: Thermometer, box: np.ndarray, all_boxes: np.ndarray) -> BoxHeat:
    reach = _HALO + np.clip(box_sides(box).min() / 2, *_RING)
    outer = np.concatenate([np.floor(box[:2] - reach), np.ceil(box[2:] + reach)]).clip(0, thermometer.size[::-1] * 2)
    x1, y1, x2, y2 = outer.astype(int).tolist()
    if x2 <= x1 or y2 <= y1:
        return BoxHeat()
    celsius = thermometer.read((x1, y1, x2, y2), None)
    xs, ys = np.arange(x1, x2) + 0.5, np.arange(y1, y2)[:, None] + 0.5

    def within(corners: np.ndarray, margin: float | np.ndarray) -> np.ndarray:
        (left, top), (right, bottom) = corners[:2] - margin, corners[2:] + margin
        return (xs >= left) & (xs <= right) & (ys >= top) & (ys <= bottom)

    known = np.isfinite(celsius)
    inside, core = (celsius[known & within(box, margin)] for margin in (0.49, 0.5 - box_sides(box) / 4))
    in_a_box = np.any([within(other, _HALO) for other in all_boxes[intersections(outer, all_boxes) > 0]], 0)
    ring = celsius[known & ~in_a_box]
    if len(ring) < 8:  # Among other defects.
        ring = celsius[known & ~within(box, _HALO)]
    if not (len(inside) and len(core) and len(ring)):
        return BoxHeat()
    return BoxHeat(float(inside.max()), float(inside.min()), float(core.mean()), *_surfaces(np.sort(ring)))


def _surfaces(ring: np.ndarray) -> tuple[float, float]:
    """Of sorted temperatures: the commonest level, and a clearly warmer one if enough share it."""

    def commonest(values: np.ndarray) -> tuple[float, float]:
        count = max(1, len(values) // 3)
        widths = values[count - 1 :] - values[: len(values) - count + 1]
        return float(np.median(values[widths.argmin() :][:count])), float(widths.min())

    level, width = commonest(ring)
    warmer = ring[ring > level + max(2.0, 4 * width)]
    return level, commonest(warmer)[0] if len(warmer) >= _SECOND_SURFACE_SHARE * len(ring) else level
