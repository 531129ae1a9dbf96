"""Finds out which radiometric format a file has, and reads it."""

import struct
from collections import defaultdict
from pathlib import Path

import numpy as np

from aqfnet_d2.errors import InputError
from aqfnet_d2.pictures.frame import open_frame
from aqfnet_d2.pictures.header import open_photo
from aqfnet_d2.pictures.radiometry import dji, flir
from aqfnet_d2.pictures.radiometry.physics import ZERO_CELSIUS, Conditions, NoTemperatures, Thermogram

_HOTTEST_GROUND = 150  # °C. A TIFF whose median is above this holds kelvin or counts.


def read_temperatures(
    path: str | Path,
    *,
    emissivity: float | None = None,
    distance: float | None = None,
    humidity: float | None = None,
    reflected: float | None = None,
) -> np.ndarray:
    """°C as an (H, W) float32 array at the sensor's resolution, with NaN in gaps.

    The file's own settings apply, except for those given: the distance in metres, the humidity in percent and the
    reflected temperature in °C. A file with no temperatures that can be trusted raises `InputError`.
    """
    conditions = Conditions(emissivity, distance, humidity, reflected)
    thermogram = temperatures_of(Path(path), conditions)
    if thermogram.scene is None and conditions.given():
        raise InputError(f"{path}: it holds finished temperatures, so {', '.join(conditions.given())} cannot change")
    return thermogram.celsius


def temperatures_of(path: Path, conditions: Conditions) -> Thermogram:
    with open_photo(path) as (photo, _):
        segments, (width, height) = getattr(photo, "applist", []), photo.size if photo else (0, 0)
    frame = open_frame(path, whole=True) if photo is None else None
    try:
        if frame is not None:
            return Thermogram(finished_temperatures(frame.values, frame.valid), None)
        with np.errstate(all="ignore"):  # Less than nothing may be left of a very cold pixel, which is then NaN.
            return _from_segments(segments, (height, width), conditions)
    except NoTemperatures as error:
        raise NoTemperatures(f"{path}: no temperatures: {error}") from None
    except (InputError, struct.error, LookupError, ValueError, ArithmeticError) as error:
        raise NoTemperatures(f"{path}: no temperatures: its radiometric data is damaged") from error


def finished_temperatures(values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """A raster's (H, W, bands) values as °C."""
    if values.dtype.kind != "f" or values.shape[2] != 1:
        raise NoTemperatures("only a TIFF with one band of floats is known to hold °C")
    known = (values[:, :, 0] > -ZERO_CELSIUS) & (values[:, :, 0] < 1e4) & (True if valid is None else valid)
    celsius = np.where(known, values[:, :, 0], np.nan).astype(np.float32)
    if known.any() and np.median(celsius[known]) > _HOTTEST_GROUND:
        raise NoTemperatures("its values are too high to be °C")
    return celsius


def _from_segments(segments: list[tuple[str, bytes]], size: tuple[int, int], conditions: Conditions) -> Thermogram:
    if from_flir := [content for _, content in segments if content.startswith(flir.SEGMENT_START)]:
        return flir.read(from_flir, conditions)
    joined: dict[str, bytes] = defaultdict(bytes)
    for name, content in segments:
        joined[name] += content
    if dji.format_of(joined, size) is None:
        raise NoTemperatures("it is a plain picture")
    return dji.read(joined, size, conditions)
