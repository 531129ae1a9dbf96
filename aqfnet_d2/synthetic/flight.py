"""A synthetic survey flight over a picture of the ground, with a drone's metadata and the errors of real flights."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from pyproj import Proj

from aqfnet_d2.boxes import to_xywh
from aqfnet_d2.files import write_json
from aqfnet_d2.surveying.views import Camera, attitude
from aqfnet_d2.synthetic.drone_jpeg import write_drone_jpeg
from aqfnet_d2.synthetic.plant import CLASSES, METRES_PER_PIXEL, Plant, photograph, to_celsius

SITE = Proj(proj="aeqd", lon_0=-5.0, lat_0=38.0, ellps="WGS84")  # Its origin is the plant's north-west corner.
HEIGHT = 30.0
_STEPS = (0.3, 0.5)  # From frame to frame and from line to line, as shares of a frame.
_TAKE_OFF = datetime(2026, 6, 21, 11, 30)


@dataclass(frozen=True)
class Errors:
    """The defaults are of the size that real flights have."""

    gps: float = 1.0  # Metres on each axis, drawn for each frame.
    yaw_offset: float = 25.0  # Degrees between the stated yaw and the true one.
    half_turn_line: int | None = 1  # This line's pictures are turned 180° from their stated yaw.
    tilt: float = 1.0  # Degrees by which each frame is not level, though it says so.
    stated_height: float = 42.0  # The take-off point lies lower than the plant.
    slope: float = 0.04  # The ground rises to the east.


class Shot(NamedTuple):
    path: Path
    boxes: np.ndarray  # The defects that are wholly in view, in the frame's pixels.
    defects: np.ndarray  # Their indices in the plant.
    to_frame: np.ndarray  # The homography from the plant's pixels.


def coordinates_of(pixels: np.ndarray) -> np.ndarray:
    """(N, 2) of the plant's pixels to longitude and latitude."""
    east, south = pixels.T * METRES_PER_PIXEL
    return np.column_stack(SITE(east, -south, inverse=True))


def ground_for(lines: int, frames_per_line: int, size: tuple[int, int]) -> tuple[int, int]:
    """The height and width of the plant over which `write_flight` flies so."""
    return round(size[0] * (1 + _STEPS[0] * (frames_per_line - 1))), round(size[1] * (1 + _STEPS[1] * (lines - 1)))


def write_flight(
    folder: Path,
    plant: Plant,
    errors: Errors,
    rng: np.random.Generator,
    size: tuple[int, int] = (256, 320),
    radiometric: bool = True,
) -> list[Shot]:
    """Lines north and south, with 70% overlap along them and 50% across. `size` is a frame's height and width."""
    folder.mkdir(parents=True, exist_ok=True)
    rows, columns = (
        np.linspace(side / 2, extent - side / 2, 1 + round((extent - side) / (step * side)))
        for extent, side, step in zip(plant.heat.shape, size, _STEPS, strict=True)
    )
    stops = [(line, x, y) for line, x in enumerate(columns) for y in rows[:: -1 if line % 2 else 1]]
    shots, ground = [], float(plant.heat[::16, ::16].min())
    for number, (line, x, y) in enumerate(stops):
        yaw, (pitch, roll) = 0 if line % 2 else 180, rng.normal(0, errors.tilt, 2)
        centre = np.array([x * METRES_PER_PIXEL, -y * METRES_PER_PIXEL, HEIGHT])
        camera = Camera(centre, attitude(yaw, pitch - 90, 0) @ _rolled(roll), HEIGHT / METRES_PER_PIXEL, size)
        to_frame = _ground_to_frame(plant, camera, errors.slope)
        centred = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV counts from a pixel's centre.
        warp = np.linalg.inv(centred) @ to_frame @ centred
        picture = photograph(cv2.warpPerspective(plant.heat, warp, size[::-1], borderValue=(ground,)), rng)

        path = folder / f"synthetic_{number:04d}_T.jpg"
        east, north = (centre[:2] + rng.normal(0, errors.gps, 2)).tolist()
        write_drone_jpeg(
            path,
            picture,
            to_celsius(picture) if radiometric else None,
            position=SITE(east, north, inverse=True),
            height=errors.stated_height,
            yaw=yaw + errors.yaw_offset + 180 * (line == errors.half_turn_line),
            focal_length=camera.focal_length,
            time=_TAKE_OFF + timedelta(seconds=2 * number),
        )
        corners = np.append(plant.boxes.reshape(-1, 2, 2), np.ones((len(plant.boxes), 2, 1)), 2) @ to_frame.T
        boxes = np.sort(corners[..., :2] / corners[..., 2:], 1).reshape(-1, 4)
        in_view = np.flatnonzero(((boxes >= 0) & (boxes <= size[::-1] * 2)).all(1))
        shots.append(Shot(path, boxes[in_view], in_view, to_frame))
    return shots


def write_true_boxes(path: Path, plant: Plant, shots: Iterable[Shot]) -> Path:
    """What a perfect detector would give, in the form that `aqfnet predict` writes."""
    rows = [
        {"file_name": shot.path.name, "category_name": CLASSES[plant.classes[defect]], "bbox": box, "score": 1.0}
        | {"defect": defect}
        for shot in shots
        for box, defect in zip(to_xywh(shot.boxes).round(2).tolist(), shot.defects.tolist(), strict=True)
    ]
    write_json(path, rows)
    return path


def _rolled(degrees: float) -> np.ndarray:
    """A tilt about the picture's vertical axis. Looking straight down, a gimbal's roll would only turn the picture."""
    return cv2.Rodrigues(np.radians([0.0, degrees, 0.0]))[0]


def _ground_to_frame(plant: Plant, camera: Camera, slope: float) -> np.ndarray:
    """The homography from the plant's pixels."""
    middle = plant.heat.shape[1] / 2
    to_site = METRES_PER_PIXEL * np.array([[1, 0, 0], [0, -1, 0], [slope, 0, -slope * middle]])
    lens = np.array(
        [[camera.focal_length, 0, camera.size[1] / 2], [0, camera.focal_length, camera.size[0] / 2], [0, 0, 1]]
    )
    return lens @ camera.rotation.T @ (to_site - np.outer(camera.centre, [0, 0, 1]))
