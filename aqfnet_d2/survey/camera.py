"""Where a frame was taken from, by its EXIF and XMP, and where its pixels meet flat ground."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

# DJI writes XMP as attributes or as elements, and on the XT2 inside the EXIF block, where no XMP reader looks.
_DJI_VALUE = re.compile(rb"drone-dji:(\w+)(?:\s*=\s*[\"']|>)\s*([-+]?[\d.]+)")
_METADATA_BYTES = 1 << 21
_FULL_FRAME_DIAGONAL = math.hypot(36, 24)
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # By FocalPlaneResolutionUnit.
_LOWEST_RAY = math.radians(10)  # Nearer the horizon, one degree of error moves a point by over half the height.
Tag = ExifTags.Base


class NoPosition(Exception):
    """Says what the frame lacks."""


@dataclass(frozen=True)
class Camera:
    latitude: float
    longitude: float
    height: float  # Metres above the ground.
    yaw: float  # Degrees clockwise from north.
    pitch: float  # -90 is straight down.
    roll: float
    focal_length: float  # Pixels.
    size: tuple[int, int]  # Width and height.

    def ground_offsets(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) pixels to metres east and north of the camera. NaN where the ray is too close to the horizon."""
        right, down = ((pixels - np.array(self.size) / 2) / self.focal_length).T
        attitude = Rotation.from_euler("ZYX", [self.yaw, self.pitch, self.roll], degrees=True).as_matrix()
        north, east, below = attitude @ np.stack([np.ones_like(right), right, down])
        steep = np.arctan2(below, np.hypot(north, east)) >= _LOWEST_RAY
        return np.stack([east, north], 1) * (self.height / np.where(steep, below, np.nan))[:, None]


def read_camera(path: Path, height: float | None = None) -> Camera:
    """`height` replaces the frame's own, which is measured from the take-off point."""
    with path.open("rb") as file:
        dji = {name.decode(): _number(value) for name, value in _DJI_VALUE.findall(file.read(_METADATA_BYTES))}
    with Image.open(path) as image:
        size, exif = image.size, image.getexif()
        gps, optics = exif.get_ifd(ExifTags.IFD.GPSInfo), exif.get_ifd(ExifTags.IFD.Exif)

    latitude, longitude = _degrees(gps, 1, "S"), _degrees(gps, 3, "W")
    if math.isnan(latitude + longitude):
        latitude, longitude = dji.get("GpsLatitude", math.nan), dji.get("GpsLongitude", math.nan)
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:  # 0, 0 means no fix.
        raise NoPosition("no GPS position")
    height = height or dji.get("RelativeAltitude", math.nan)
    if not height > 0:
        raise NoPosition("no height above the ground")
    yaw, pitch, roll = (dji.get(f"Gimbal{axis}Degree", math.nan) for axis in ("Yaw", "Pitch", "Roll"))
    if math.isnan(yaw + pitch + roll):
        raise NoPosition("no gimbal angles")
    if exif.get(Tag.Orientation, 1) not in (0, 1):
        raise NoPosition("rotated after it was taken")
    return Camera(latitude, longitude, height, yaw, pitch, roll, _focal_length(optics, size), size)


def _focal_length(optics: dict[int, Any], size: tuple[int, int]) -> float:
    tags = (Tag.FocalLength, Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution, Tag.FocalLengthIn35mmFilm)
    millimetres, across, down, equivalent = (_number(optics.get(tag)) for tag in tags)
    zoom = max(1.0, _number(optics.get(Tag.DigitalZoomRatio)))
    unit = _MILLIMETRES.get(optics.get(Tag.FocalPlaneResolutionUnit, 2), math.nan)
    if millimetres > 0 and across > 0 and down > 0 and unit > 0:
        if not math.isclose(across, down, rel_tol=0.05):  # FLIR's cameras put the sensor's size in these tags.
            return zoom * millimetres * size[0] / (across * unit)
        as_taken = _number(optics.get(Tag.ExifImageWidth))
        return zoom * millimetres * across / unit * (size[0] / as_taken if as_taken > 0 else 1)
    if equivalent > 0:
        return zoom * equivalent * math.hypot(*size) / _FULL_FRAME_DIAGONAL
    raise NoPosition("no focal length")


def _degrees(gps: dict[int, Any], reference_tag: int, negative: str) -> float:
    parts = gps.get(reference_tag + 1)
    if not isinstance(parts, tuple) or reference_tag not in gps:
        return math.nan
    value = sum(_number(part) / 60**place for place, part in enumerate(parts))
    return -value if negative in str(gps[reference_tag]).upper() else value


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan
