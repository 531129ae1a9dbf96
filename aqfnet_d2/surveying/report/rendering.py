"""A frame as an inspector sees it. Temperatures are painted on a known scale, which the camera's own picture lacks."""

import math
from functools import cached_property

import cv2
import numpy as np

from aqfnet_d2.pictures import Frame, open_frame
from aqfnet_d2.pictures.frame import WINDOWED_PIXELS, Window, WindowedFrame
from aqfnet_d2.pictures.radiometry import Conditions, temperatures_of
from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.heat import Thermometer

Span = tuple[float, float]  # °C at the two ends of a scale.
GREY = np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(256, 1, 3)
HEAT = cv2.applyColorMap(GREY, cv2.COLORMAP_INFERNO)
_LEAST_SPAN = 4.0  # Kelvin, so that noise does not look like heat.


class Rendering:
    """Gives any window of a frame, reduced if need be, as 8-bit BGR."""

    def __init__(self, surveyed: SurveyFrame, conditions: Conditions) -> None:
        self.surveyed, self.conditions = surveyed, conditions
        self.size = surveyed.size
        self.whole = (0, 0, self.size[1], self.size[0])
        self.span = _own_span(surveyed)

    def paint(
        self, window: Window, longest_side: float, span: Span | None = None, colours: np.ndarray = HEAT
    ) -> np.ndarray:
        size, span = _reduced(window, longest_side), span or self.span
        if span is None:
            return _resized(self._frame.cut(window, size), size)
        if math.prod(self.size) > WINDOWED_PIXELS:
            celsius = self._thermometer.read(window, size)
        else:
            celsius = self._celsius[window[1] : window[3], window[0] : window[2]]
        levels = np.fmax((celsius - span[0]) * (255 / (span[1] - span[0])), 0)  # Gaps are NaN, and turn black.
        return cv2.LUT(cv2.cvtColor(_resized(cv2.convertScaleAbs(levels), size), cv2.COLOR_GRAY2BGR), colours)

    def valid(self, longest_side: float) -> np.ndarray | None:
        """0 in an orthomosaic's gaps and 1 elsewhere, at the size that `paint` gives the whole frame."""
        if self.surveyed.georeference is None:
            return None
        frame, size = self._frame, _reduced(self.whole, longest_side)
        valid = frame.read(self.whole, size)[1] if isinstance(frame, WindowedFrame) else frame.valid
        return None if valid is None else _resized(valid.astype(np.uint8), size)

    @cached_property
    def _frame(self) -> Frame:
        return open_frame(self.surveyed.path)

    @cached_property
    def _thermometer(self) -> Thermometer:
        return Thermometer.of(self._frame, self.conditions)

    @cached_property
    def _celsius(self) -> np.ndarray:
        """At the picture's size, in which boxes are measured. The sensor may be smaller."""
        return _resized(temperatures_of(self.surveyed.path, self.conditions).celsius, self.size)


def rounded_span(low: float, high: float) -> Span:
    widening = max(0.0, _LEAST_SPAN - (high - low)) / 2
    return float(np.floor(low - widening)), float(np.ceil(high + widening))


def palette(colours: np.ndarray) -> list[str]:
    """Evenly spaced CSS colours, for a scale's bar."""
    return ["#" + bytes(colour[::-1]).hex() for colour in colours[::15, 0].tolist()]


def _own_span(frame: SurveyFrame) -> Span | None:
    """The frame's usual range, widened towards its boxes' extremes, but not so far that the rest goes dark."""
    if frame.heat.span is None:
        return None
    low, high = frame.heat.span
    extremes = [low, high, *(value for box in frame.heat.boxes for value in (box.lowest, box.highest))]
    reach = max(high - low, _LEAST_SPAN)
    return rounded_span(max(np.nanmin(extremes), low - reach / 2), min(np.nanmax(extremes), high + reach))


def _reduced(window: Window, longest_side: float) -> tuple[int, int]:
    height, width = window[3] - window[1], window[2] - window[0]
    shrink = min(1.0, longest_side / max(height, width))
    return max(1, round(height * shrink)), max(1, round(width * shrink))


def _resized(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if values.shape[:2] == size:
        return values
    return cv2.resize(values, size[::-1], interpolation=cv2.INTER_AREA if size[0] < len(values) else cv2.INTER_LINEAR)
