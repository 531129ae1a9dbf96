"""From a file's own numbers to the 8-bit picture that a network sees.

Thermal values get one fixed gain, so that a degree of contrast looks the same in every frame; only the offset follows
the scene. Other wide pictures, such as 16-bit colour, are stretched.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np

from aqfnet_d2.errors import InputError

LEVELS_PER_KELVIN = 6.0
_CENTRE_LEVEL = 120.0
_LINEAR_LEVELS = (14.0, 226.0)  # Outside these, contrast fades instead of clipping.
_COUNTS_PER_KELVIN = np.array([10, 25, 64, 100])  # Decikelvin, FLIR's 0.04 K, DJI's 1/64 K and centikelvin.
_EARTH_KELVIN = 300.0
_WIDEST_SCENE = 120.0  # Kelvin, from the 5th to the 95th percentile. A wider picture is not thermal.
_FURTHEST_CENTRE = 15.0  # Kelvin from the median, so that a large hot roof leaves the rest in the linear part.
_GAP_BELOW = -1000  # Mapping tools fill gaps with -9999 and the like.
_STUCK_LEVELS = 2400.0  # This far from the scene, 400 K, a value is a fault of the sensor.
_MOST_SAMPLES = 1 << 18


class Tone(NamedTuple):
    """A grey level is `gain` × value + `offset`."""

    gain: float = 1.0
    offset: float = 0.0
    is_thermal: bool = False
    typical: float = 0.0  # The value that stands in for wide gaps.

    @classmethod
    def of(cls, values: np.ndarray, valid: np.ndarray | None = None) -> Self:
        """For (H, W, 1 or 3) values, or a sample of them."""
        if values.dtype == np.uint8 or _are_bytes(values):
            return cls()
        step = max(1, int((values.shape[0] * values.shape[1] / _MOST_SAMPLES) ** 0.5))
        known = known_pixels(values[::step, ::step], None if valid is None else valid[::step, ::step])
        sample = values[::step, ::step][known].astype(np.float64)
        if not len(sample):
            return cls(0.0)
        lowest, low, median, high, highest = np.percentile(sample, [0.01, 5, 50, 95, 99.99]).tolist()
        is_grey, is_float = (sample == sample[:, :1]).all(), values.dtype.kind == "f"
        if is_float and lowest >= 0 and highest <= 1:
            return cls(255.0)
        kelvin = _units_per_kelvin(median)
        if is_grey and high - low <= _WIDEST_SCENE * kelvin:
            reach, gain = _FURTHEST_CENTRE * kelvin, LEVELS_PER_KELVIN / kelvin
            centre = float(np.clip((low + high) / 2, median - reach, median + reach))
            return cls(gain, _CENTRE_LEVEL - gain * centre, True, median)
        if is_float and lowest >= 0 and highest <= 255:
            return cls()
        gain = 255 / max(highest - lowest, 1e-12)
        return cls(gain, -gain * lowest, False, median)

    def __call__(self, values: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
        """(H, W, 1 or 3) values to an (H, W, 3) uint8 picture."""
        if values.dtype != np.uint8:
            values = self._levels(values, valid)
        return cv2.cvtColor(values, cv2.COLOR_GRAY2BGR) if values.shape[2] == 1 else np.ascontiguousarray(values)

    def _levels(self, values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            levels = values[:, :, : 1 if self.is_thermal else 3].astype(np.float32) * self.gain + self.offset
        if self.is_thermal:
            known = known_pixels(values, valid) & (abs(levels[:, :, 0] - _CENTRE_LEVEL) < _STUCK_LEVELS)
            levels = _roll_off(_fill_gaps(levels[:, :, 0], known, self.gain * self.typical + self.offset))[:, :, None]
        elif valid is not None:
            levels[~valid] = 0
        return np.nan_to_num(levels, copy=False).clip(0, 255).round().astype(np.uint8)


def to_picture(pixels: np.ndarray) -> np.ndarray:
    """(H, W), (H, W, 1), BGR or BGRA, of any number type, to 8-bit BGR."""
    values = colour_bands(pixels)
    return Tone.of(values)(values)


def colour_bands(pixels: np.ndarray) -> np.ndarray:
    """(H, W, 1 or 3): the array without its alpha."""
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size or pixels.dtype.kind not in "uif":
        raise InputError(f"an image must be (H, W) or (H, W, 1, 3 or 4) numbers, not {pixels.shape} {pixels.dtype}")
    return pixels[:, :, :3]


def known_pixels(values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """(H, W): false for declared gaps, and for the values that tools and stuck sensors write in place of one."""
    highest = np.iinfo(values.dtype).max if values.dtype.kind in "ui" else 1e30
    known = ((values > _GAP_BELOW) & (values < highest)).all(2) & (values != 0).any(2)
    return known if valid is None else known & valid


def _are_bytes(values: np.ndarray) -> bool:
    """Whether this is an 8-bit picture in a wider type, as Detectron2 hands one over."""
    return bool(values.min() >= 0 and values.max() <= 255 and (values.astype(np.uint8) == values).all())


def _units_per_kelvin(median: float) -> float:
    """1 for degrees. Counts are proportional to kelvin, so their size on an earthly scene gives their unit away."""
    if median < 1000:
        return 1.0
    return float(_COUNTS_PER_KELVIN[abs(np.log(_COUNTS_PER_KELVIN * _EARTH_KELVIN / median)).argmin()])


def _fill_gaps(levels: np.ndarray, known: np.ndarray, typical: float) -> np.ndarray:
    """A gap takes the mean of the known pixels that touch it, so that it looks like no object."""
    if known.all():
        return levels
    total, count = (cv2.boxFilter(x, -1, (3, 3), normalize=False) for x in (np.where(known, levels, 0), 1.0 * known))
    return np.where(known, levels, np.where(count > 0.5, total / count.clip(1), typical))


def _roll_off(levels: np.ndarray) -> np.ndarray:
    low, high = _LINEAR_LEVELS
    under, over = (low - levels).clip(0), (levels - high).clip(0)
    return levels.clip(low, high) - under / (1 + under / low) + over / (1 + over / (255 - high))
