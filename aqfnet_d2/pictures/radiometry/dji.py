"""DJI's radiometric JPEGs. APP3 holds the counts, APP4 the settings and APP5 a table; radiance is taken as T⁴."""

import struct
from dataclasses import replace
from typing import Any

import numpy as np

from aqfnet_d2.pictures.radiometry.physics import (
    ZERO_CELSIUS,
    Atmosphere,
    Conditions,
    NoTemperatures,
    Scene,
    Thermogram,
    received_radiance,
    surface_radiance,
)

COUNTS_PER_KELVIN = 64
_NAMED_START = b"\xff\xd2\xd1\xff"  # Then the format's name. The settings follow at byte 32.
_DIRP_START = b"\xaa\x55"
_USUAL_SENSORS = [(512, 640), (1024, 1280)]
_WHOLE_TRANSMISSION = 1 << 14
# Metres, for the columns of the transmission table. The sensors' maker uses this axis in all of its cores.
_STEPS = [(0.25, 0.05, 20), (1.3, 0.1, 8), (2.2, 0.2, 10), (4.5, 0.5, 8), (9, 1, 6), (16, 2, 8), (35, 5, 4)]
_DISTANCES = np.concatenate([start + step * np.arange(count) for start, step, count in _STEPS])


def _sensors(picture_size: tuple[int, int]) -> dict[int, tuple[int, int]]:
    """Heights and widths, by the bytes of their counts. A picture may be larger than its sensor."""
    return {2 * height * width: (height, width) for height, width in [picture_size, *_USUAL_SENSORS]}


def format_of(segments: dict[str, bytes], picture_size: tuple[int, int]) -> str | None:
    """None if the file holds no counts."""
    settings, sensors = segments.get("APP4", b""), _sensors(picture_size)
    if len(settings) in sensors:  # The XT S has the segments the other way round.
        return "dirp"
    if len(segments.get("APP3", b"")) not in sensors:
        return None
    if settings.startswith(_NAMED_START):
        return settings[4:8].decode("ascii", "replace")
    return "dirp" if settings.startswith(_DIRP_START) else "iirp"


def read(segments: dict[str, bytes], picture_size: tuple[int, int], conditions: Conditions) -> Thermogram:
    kind = format_of(segments, picture_size)
    if kind not in ("iirp", "girp"):
        raise NoTemperatures(f"DJI's {kind} format needs a calibration that only DJI's own software has")
    counts = np.frombuffer(segments["APP3"], "<u2").reshape(_sensors(picture_size)[len(segments["APP3"])])
    settings = segments["APP4"][32 * segments["APP4"].startswith(_NAMED_START) :]
    return (_read_iirp if kind == "iirp" else _read_girp)(counts, settings, segments["APP5"], conditions)


def _read_iirp(counts: np.ndarray, settings: bytes, table: bytes, conditions: Conditions) -> Thermogram:
    """Counts are kelvin as received. The table gives the transmission at each distance, at the file's humidity."""
    air, distance, emissivity, humidity, reflected = struct.unpack_from("<5f", settings)
    own = Scene(emissivity, distance, 100 * humidity, reflected, air)
    scene = own.under(conditions)

    values = np.frombuffer(table, "<u2")
    start = np.flatnonzero(values == _WHOLE_TRANSMISSION)[0]  # Past the header, if there is one.
    by_distance = values[start : start + len(_DISTANCES)] / _WHOLE_TRANSMISSION
    furthest = _DISTANCES[by_distance.argmin()]  # Some tables just repeat their last value from 5 m on.
    tabled = replace(own, distance=min(scene.distance, max(furthest, own.distance)))
    # The standard atmosphere carries the table over to other humidities and longer distances.
    change = Atmosphere().transmission(scene) / Atmosphere().transmission(tabled)
    tau = float(np.interp(tabled.distance, _DISTANCES, by_distance)) * change
    return _corrected((counts / COUNTS_PER_KELVIN) ** 4, scene, tau)


def _read_girp(counts: np.ndarray, settings: bytes, table: bytes, conditions: Conditions) -> Thermogram:
    """The table gives tenths of °C for each count, at the file's own settings."""
    humidity, decimetres, emissivity, reflected = struct.unpack_from("<4h", settings, 4)
    own = Scene(emissivity / 100, decimetres / 10, humidity, reflected / 10, air=reflected / 10)
    surface = _radiance(np.frombuffer(table, "<i2")[counts] / 10)
    tau = Atmosphere().transmission(own)
    received = received_radiance(surface, own.emissivity, tau, _radiance(own.reflected), _radiance(own.air))
    scene = own.under(conditions)
    return _corrected(received, scene, Atmosphere().transmission(scene))


def _corrected(received: np.ndarray, scene: Scene, tau: float) -> Thermogram:
    surface = surface_radiance(received, scene.emissivity, tau, _radiance(scene.reflected), _radiance(scene.air))
    return Thermogram((surface**0.25 - ZERO_CELSIUS).astype(np.float32), scene)


def _radiance(celsius: Any) -> Any:
    return (celsius + ZERO_CELSIUS) ** 4
