"""A frame's focal length in pixels, with a table of thermal cameras for what their files omit."""

import math
from collections import defaultdict
from typing import NamedTuple

from PIL import ExifTags

from aqfnet_d2.pictures.header import Header

_FULL_FRAME_DIAGONAL = math.hypot(36, 24)
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # By FocalPlaneResolutionUnit.
_WIDEST_THERMAL = 1280  # A wider picture is from the visible camera, which writes the same model name.
_SMALL_TAU_WIDTH = 336  # FLIR's smaller core has the same pixels as the large one.
Tag = ExifTags.Base


class ThermalCamera(NamedTuple):
    sensor_width: float  # Millimetres.
    lens: float = math.nan  # Millimetres, if it comes with only one.


_TAU = ThermalCamera(640 * 0.017)
THERMAL_CAMERAS = {  # By EXIF's model name.
    **dict.fromkeys(["FLIR", "XT", "XT2", "ZXT2", "XTR", "VUE PRO R", "DUO PRO R"], _TAU),
    "XT S": ThermalCamera(640 * 0.017, 19.0),
    "MAVIC2-ENTERPRISE-ADVANCED": ThermalCamera(640 * 0.012, 9.1),
    **dict.fromkeys(["M3T", "M3TD", "M30T"], ThermalCamera(640 * 0.012, 9.1)),
    **dict.fromkeys(["M4T", "M4TD"], ThermalCamera(640 * 0.012, 12.0)),
    "ZH20T": ThermalCamera(640 * 0.012, 13.5),
    "ZH20N": ThermalCamera(640 * 0.012),
    "H30T": ThermalCamera(1280 * 0.012, 24.0),
}


def focal_length(optics: dict[int, float], model: str, header: Header) -> float:
    """From EXIF's numbers, else from the table, else NaN."""
    tags = defaultdict(lambda: math.nan, optics)
    lens, across, down = tags[Tag.FocalLength], tags[Tag.FocalPlaneXResolution], tags[Tag.FocalPlaneYResolution]
    unit = _MILLIMETRES.get(optics.get(Tag.FocalPlaneResolutionUnit, 2), math.nan)  # type: ignore[call-overload]
    zoom = tags[Tag.DigitalZoomRatio] if tags[Tag.DigitalZoomRatio] > 1 else 1.0
    width = header.height if header.orientation >= 5 else header.width

    if lens > 0 and across > 0 and down > 0 and unit > 0:
        if not math.isclose(across, down, rel_tol=0.05):  # FLIR's cameras put the sensor's size in these tags.
            return zoom * lens * width / (across * unit)
        as_taken = tags[Tag.ExifImageWidth]
        return zoom * lens * across / unit * (width / as_taken if as_taken > 0 else 1)
    if tags[Tag.FocalLengthIn35mmFilm] > 0:
        return zoom * tags[Tag.FocalLengthIn35mmFilm] * math.hypot(header.width, header.height) / _FULL_FRAME_DIAGONAL
    camera = THERMAL_CAMERAS.get(model.upper())
    if camera is None or width > _WIDEST_THERMAL:
        return math.nan
    share_of_sensor = width / 640 if width == _SMALL_TAU_WIDTH else 1
    return zoom * (lens if lens > 0 else camera.lens) * width / (camera.sensor_width * share_of_sensor)
