"""Where, when and with what a frame was taken, as its EXIF and XMP state it. Any of it may be absent or wrong."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import ExifTags

from aqfnet_d2.pictures.cameras import focal_length
from aqfnet_d2.pictures.header import open_photo, read_header

# XMP comes as attributes or as elements, under many prefixes, and on the XT2 inside EXIF, where no XMP reader looks.
_XMP_VALUE = re.compile(rb":(\w{3,40})(?:\s*=\s*[\"']|>)\s*([-+\w.]{1,40})")
_XMP_TAG = 700
_FLIR_SEGMENT = b"FLIR\0"
Tag = ExifTags.Base


@dataclass(frozen=True)
class Shot:
    """NaN stands for what the file does not say."""

    latitude: float = math.nan
    longitude: float = math.nan
    height: float = math.nan  # Metres above the take-off point.
    altitude: float = math.nan  # Metres above the sea or the ellipsoid.
    position_error: float = math.nan  # Metres, from a receiver with an RTK fix.
    yaw: float = math.nan  # The camera's, in degrees clockwise from north.
    pitch: float = math.nan  # -90 is straight down.
    roll: float = math.nan
    focal_length: float = math.nan  # Pixels.
    camera: str = ""
    time: str = ""  # By the camera's clock, as 2025-01-17 11:13:43.
    is_thermal: bool = False  # False if the file does not say.

    @property
    def has_position(self) -> bool:
        return not math.isnan(self.latitude)


def read_shot(path: Path) -> Shot:
    header = read_header(path)
    with open_photo(path) as (photo, exif):
        gps, optics = exif.get_ifd(ExifTags.IFD.GPSInfo), exif.get_ifd(ExifTags.IFD.Exif)
        segments = [content for name, content in getattr(photo, "applist", []) if name == "APP1"]
        is_radiometric = any(segment.startswith(_FLIR_SEGMENT) for segment in segments)
        packets = [segment for segment in segments if not segment.startswith(_FLIR_SEGMENT)]
        packets += [exif.get(_XMP_TAG), photo and photo.info.get("xmp")]
        camera = str(exif.get(Tag.Model, "")).strip("\0 ")
    found = _XMP_VALUE.findall(b" ".join(packet for packet in packets if isinstance(packet, bytes)))
    xmp = {name.decode().lower(): value.decode() for name, value in found}

    def stated(*names: str) -> float:
        return next((value for name in names if math.isfinite(value := number(xmp.get(name)))), math.nan)

    latitude, longitude = _degrees(gps, 1, "S"), _degrees(gps, 3, "W")
    if not _is_a_fix(latitude, longitude):
        latitude, longitude = stated("gpslatitude", "latitude"), stated("gpslongitude", "gpslongtitude", "longitude")
    if not _is_a_fix(latitude, longitude):
        latitude = longitude = math.nan
    yaw, pitch, roll = (stated(f"gimbal{axis}degree", f"camera{axis}degree") for axis in ("yaw", "pitch", "roll"))
    if yaw == pitch == roll == 0:  # What a drone writes when it does not know.
        yaw = pitch = roll = math.nan
    if header.orientation != 1:  # Turned after it was taken.
        yaw = math.nan
    altitude = stated("absolutealtitude")
    time = re.fullmatch(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d:\d\d:\d\d).*", str(optics.get(Tag.DateTimeOriginal)))
    return Shot(
        latitude=latitude,
        longitude=longitude,
        height=stated("relativealtitude", "abovegroundaltitude", "mavrelativealtitude"),
        altitude=altitude if math.isfinite(altitude) else number(gps.get(ExifTags.GPS.GPSAltitude)),
        position_error=max(stated("rtkstdlon"), stated("rtkstdlat")) if stated("rtkflag") == 50 else math.nan,
        yaw=yaw,
        pitch=pitch,
        roll=roll,
        focal_length=focal_length({tag: number(value) for tag, value in optics.items()}, camera, header),
        camera=camera,
        time="{}-{}-{} {}".format(*time.groups()) if time else "",
        is_thermal=is_radiometric or xmp.get("imagesource") == "InfraredCamera",
    )


def number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan


def _is_a_fix(latitude: float, longitude: float) -> bool:
    return abs(latitude) <= 90 and abs(longitude) <= 180 and not latitude == longitude == 0


def _degrees(gps: dict[int, Any], reference_tag: int, negative: str) -> float:
    parts = gps.get(reference_tag + 1)
    if not isinstance(parts, tuple) or reference_tag not in gps:
        return math.nan
    value = sum(number(part) / 60**place for place, part in enumerate(parts))
    return -value if negative in str(gps[reference_tag]).upper() else value
