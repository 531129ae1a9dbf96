"""A frame as an inspector sees it. Temperatures are painted on a known scale, which the camera's own picture lacks."""

from contextlib import suppress

import cv2
import numpy as np

from aqfnet_d2.pictures import open_frame
from aqfnet_d2.pictures.frame import Window, WindowedFrame
from aqfnet_d2.pictures.radiometry import Conditions, NoTemperatures
from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.heat import Thermometer

Span = tuple[float, float]  # °C at the two ends of a scale.
GREY = np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(256, 1, 3)
HEAT = cv2.applyColorMap(GREY, cv2.COLORMAP_INFERNO)
_LEAST_SPAN = 4.0  # Kelvin, so that noise does not look like heat.


class Rendering:
    """Gives any window of a frame, reduced if need be, as 8-bit BGR."""

    def __init__(self, surveyed: SurveyFrame, conditions: Conditions) -> None:
        self.frame = open_frame(surveyed.path)
        self.size = self.frame.size
        self.whole = (0, 0, self.size[1], self.size[0])
        self.thermometer = None
        if surveyed.heat.span:
            with suppress(NoTemperatures):
                self.thermometer = Thermometer.of(self.frame, conditions)
        self.span = _own_span(surveyed) if self.thermometer else None

    def paint(
        self, window: Window, longest_side: float, span: Span | None = None, colours: np.ndarray = HEAT
    ) -> np.ndarray:
        size, span = _reduced(window, longest_side), span or self.span
        if self.thermometer is None or span is None:
            return _resized(self.frame.cut(window, size), size)
        if self.thermometer.size == self.size:
            celsius = self.thermometer.read(window, size)
        else:  # The picture is larger than the sensor, and boxes are in the picture's pixels.
            sensor = self.thermometer.read((0, 0, self.thermometer.size[1], self.thermometer.size[0]), None)
            celsius = _resized(sensor, self.size)[window[1] : window[3], window[0] : window[2]]
        levels = np.nan_to_num((celsius - span[0]) * (255 / (span[1] - span[0]))).clip(0, 255).round()
        return cv2.applyColorMap(_resized(levels.astype(np.uint8), size), colours)

    def valid(self, longest_side: float) -> np.ndarray | None:
        """0 where the file declares a gap and 1 elsewhere, at the size that `paint` gives the whole frame."""
        size = _reduced(self.whole, longest_side)
        valid = self.frame.read(self.whole, size)[1] if isinstance(self.frame, WindowedFrame) else self.frame.valid
        return None if valid is None else _resized(valid.astype(np.uint8), size)


def rounded_span(low: float, high: float) -> Span:
    widening = max(0.0, _LEAST_SPAN - (high - low)) / 2
    return float(np.floor(low - widening)), float(np.ceil(high + widening))


def palette(colours: np.ndarray) -> list[str]:
    """Evenly spaced CSS colours, for a scale's bar."""
    return ["#" + bytes(colour[::-1]).hex() for colour in colours[::15, 0].tolist()]


def _own_span(frame: SurveyFrame) -> Span:
    """The frame's usual range, widened towards its boxes' extremes, but not so far that the rest goes dark."""
    assert frame.heat.span is not None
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
