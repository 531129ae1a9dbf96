"""Writes a JPEG as a DJI drone would: with GPS, gimbal angles and, if given, temperatures in the `iirp` format."""

import io
import struct
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from aqfnet_d2.pictures.radiometry.dji import COUNTS_PER_KELVIN
from aqfnet_d2.pictures.radiometry.physics import ZERO_CELSIUS

_PIXELS_PER_MILLIMETRE = 50.0
_SEGMENT_BYTES = 65_532


def write_drone_jpeg(
    path: Path,
    picture: np.ndarray,
    celsius: np.ndarray | None,
    *,
    position: tuple[float, float],
    height: float,
    yaw: float,
    focal_length: float,
    time: datetime,
    pitch: float = -90.0,
) -> None:
    """`position` is a longitude and a latitude, and the focal length is in pixels."""
    (longitude, latitude), tag, exif = position, ExifTags.Base, Image.Exif()
    exif[tag.Model] = "synthetic"
    exif[ExifTags.IFD.GPSInfo] = {
        1: "NS"[int(latitude < 0)],
        2: _sexagesimal(abs(latitude)),
        3: "EW"[int(longitude < 0)],
        4: _sexagesimal(abs(longitude)),
    }
    exif[ExifTags.IFD.Exif] = {
        tag.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}",
        tag.FocalLength: focal_length / _PIXELS_PER_MILLIMETRE,
        tag.FocalPlaneXResolution: _PIXELS_PER_MILLIMETRE,
        tag.FocalPlaneYResolution: _PIXELS_PER_MILLIMETRE,
        tag.FocalPlaneResolutionUnit: 4,
    }
    values = {"RelativeAltitude": height, "GimbalYawDegree": yaw, "GimbalPitchDegree": pitch, "GimbalRollDegree": 0}
    attributes = " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in values.items())
    xmp = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {attributes}/></rdf:RDF></x:xmpmeta>'
    )
    content, extra = io.BytesIO(), b"" if celsius is None else _radiometric_segments(celsius)
    Image.fromarray(picture).save(content, "JPEG", quality=92, exif=exif, xmp=xmp.encode(), extra=extra)
    path.write_bytes(content.getvalue())


def _radiometric_segments(celsius: np.ndarray) -> bytes:
    """A black body at no distance, so that the counts are the temperatures."""
    counts = ((celsius + ZERO_CELSIUS) * COUNTS_PER_KELVIN).round().astype("<u2").tobytes()
    air, distance, emissivity, humidity, reflected = 25, 0, 1, 0.5, 25
    settings = struct.pack("<5f", air, distance, emissivity, humidity, reflected)
    transmissions = np.linspace(1 << 14, 13_000, 64).astype("<u2").tobytes()
    parts = [(3, counts[start : start + _SEGMENT_BYTES]) for start in range(0, len(counts), _SEGMENT_BYTES)]
    parts += [(4, settings), (5, transmissions)]
    return b"".join(struct.pack(">BBH", 0xFF, 0xE0 + number, len(part) + 2) + part for number, part in parts)


def _sexagesimal(degrees: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(float(degrees) * 3600, 60)
    return (*divmod(minutes, 60), round(seconds, 4))
