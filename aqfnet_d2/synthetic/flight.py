"""A synthetic survey flight: overlapping frames of one plant, with a drone's metadata and a noisy GPS."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image
from pyproj import Proj

from aqfnet_d2.synthetic.plant import METRES_PER_PIXEL, Plant, photograph

SITE = Proj(proj="aeqd", lon_0=-5.0, lat_0=38.0, ellps="WGS84")  # Its origin is the plant's north-west corner.
_HEIGHT = 30.0
_PIXELS_PER_MILLIMETRE = 50.0


class Shot(NamedTuple):
    path: Path
    boxes: np.ndarray  # The defects that are wholly in view, in the frame's pixels.


def coordinates_of(pixels: np.ndarray) -> np.ndarray:
    """(N, 2) of the plant's pixels to longitude and latitude."""
    east, south = pixels.T * METRES_PER_PIXEL
    return np.column_stack(SITE(east, -south, inverse=True))


def write_flight(folder: Path, plant: Plant, side: int, gps_noise: float, rng: np.random.Generator) -> list[Shot]:
    """Passes north and south, with 70% overlap along them and 50% across. `gps_noise` is metres on each axis."""
    folder.mkdir(parents=True, exist_ok=True)
    tops, lefts = (
        np.linspace(0, extent - side, 1 + round((extent - side) / (step * side))).astype(int)
        for extent, step in zip(plant.heat.shape, (0.3, 0.5), strict=True)
    )
    shots: list[Shot] = []
    for line, left in enumerate(lefts):
        southward = line % 2 == 0
        for top in tops if southward else tops[::-1]:
            heat, boxes = plant.heat[top : top + side, left : left + side], plant.boxes - [left, top, left, top]
            if southward:
                heat, boxes = heat[::-1, ::-1].copy(), side - boxes[:, [2, 3, 0, 1]]
            centre = np.array([left, top]) + side / 2 + rng.normal(0, gps_noise / METRES_PER_PIXEL, 2)
            path = folder / f"synthetic_{len(shots):04d}.jpg"
            longitude, latitude = coordinates_of(centre[None])[0]
            exif, xmp = _metadata(longitude, latitude, yaw=180 * southward)
            Image.fromarray(photograph(heat, rng)).save(path, quality=92, exif=exif, xmp=xmp)
            shots.append(Shot(path, boxes[((boxes >= 0) & (boxes <= side)).all(1)]))
    return shots


def _metadata(longitude: float, latitude: float, yaw: float) -> tuple[Image.Exif, bytes]:
    tag, exif = ExifTags.Base, Image.Exif()
    exif[tag.Model] = "synthetic"
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: _sexagesimal(latitude), 3: "W", 4: _sexagesimal(-longitude)}
    exif[ExifTags.IFD.Exif] = {
        tag.FocalLength: _HEIGHT / METRES_PER_PIXEL / _PIXELS_PER_MILLIMETRE,
        tag.FocalPlaneXResolution: _PIXELS_PER_MILLIMETRE,
        tag.FocalPlaneYResolution: _PIXELS_PER_MILLIMETRE,
        tag.FocalPlaneResolutionUnit: 4,
    }
    values = {"RelativeAltitude": _HEIGHT, "GimbalYawDegree": yaw, "GimbalPitchDegree": -90, "GimbalRollDegree": 0}
    attributes = " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in values.items())
    xmp = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {attributes}/></rdf:RDF></x:xmpmeta>'
    )
    return exif, xmp.encode()


def _sexagesimal(degrees: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(float(degrees) * 3600, 60)
    return (*divmod(minutes, 60), round(seconds, 4))
