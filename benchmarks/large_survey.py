"""A synthetic survey of any size, whose frames are placed exactly and not registered."""

import math
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from pyproj import CRS, Proj

from aqfnet_d2.detections import Detections
from aqfnet_d2.fingerprints import fingerprint
from aqfnet_d2.pictures import open_frame
from aqfnet_d2.pictures.radiometry import Conditions
from aqfnet_d2.surveying.coverage import measure_coverage
from aqfnet_d2.surveying.findings import findings_and_candidates
from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.heat import measure_heat
from aqfnet_d2.surveying.placement import PICTURES, Placement
from aqfnet_d2.surveying.placing import Site
from aqfnet_d2.surveying.result import Settings, Survey
from aqfnet_d2.surveying.terrain import Terrain
from aqfnet_d2.surveying.views import Camera, attitude
from aqfnet_d2.synthetic.drone_jpeg import write_drone_jpeg
from aqfnet_d2.synthetic.plant import CLASSES, METRES_PER_PIXEL, make_plant, photograph, to_celsius

_CRS = CRS(proj="tmerc", lon_0=-5, lat_0=38, datum="WGS84")
_SIZE, _STEP = (512, 640), (192, 400)  # A frame's height and width, and the pixels from one to the next.
_HEIGHT = 30.0
_PIXELS_PER_MODULE = 2100


def synthetic_survey(folder: Path, finding_count: int, frame_count: int) -> Survey:
    """Writes radiometric frames of a synthetic plant into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(0), math.ceil((2 * frame_count) ** 0.5)
    corners = np.column_stack(np.divmod(np.arange(frame_count), rows)) * _STEP[::-1]
    width, height = (corners.max(0) + _SIZE[::-1]).tolist()
    spare_count = 1.2 * finding_count + 20  # Some defects fall outside the frames.
    plant = make_plant(height, width, spare_count * _PIXELS_PER_MODULE / (height * width), rng)

    def in_view(boxes: np.ndarray, corner: np.ndarray) -> np.ndarray:
        return (boxes[:, :2] >= corner).all(1) & (boxes[:, 2:] <= corner + _SIZE[::-1]).all(1)

    visible = np.flatnonzero(np.any([in_view(plant.boxes, corner) for corner in corners], 0))
    chosen = rng.permutation(visible)[:finding_count]
    boxes, classes, scores = plant.boxes[chosen], plant.classes[chosen], rng.uniform(0.45, 0.95, len(chosen))

    frames, placements = [], {}
    for index, corner in enumerate(corners):
        east, south = (corner + np.array(_SIZE[::-1]) / 2) * METRES_PER_PIXEL
        camera = Camera(np.array([east, -south, _HEIGHT]), attitude(0, -90, 0), _HEIGHT / METRES_PER_PIXEL, _SIZE)
        placements[index] = Placement(camera, Terrain.flat(0), _SIZE, PICTURES, 1.0, block=0)
        path = folder / f"synthetic_{index:04d}_T.jpg"
        picture = photograph(plant.heat[corner[1] :, corner[0] :][: _SIZE[0], : _SIZE[1]], rng)
        write_drone_jpeg(
            path,
            picture,
            to_celsius(picture),
            position=Proj(_CRS)(east, -south, inverse=True),
            height=_HEIGHT,
            yaw=0,
            focal_length=camera.focal_length,
            time=datetime(2026, 6, 21, 11) + timedelta(seconds=2 * index),
        )
        seen = in_view(boxes, corner)
        own_scores = scores[seen] + rng.uniform(-0.04, 0.04, seen.sum())
        frames.append(_frame(path, Detections(boxes[seen] - np.tile(corner, 2), own_scores, classes[seen], _SIZE)))

    site, settings = Site(_CRS, placements), Settings("synthetic boxes", 0.4, 0.4)
    found = findings_and_candidates(frames, [site], CLASSES, settings.severity_thresholds, settings.threshold)
    return Survey("synthetic", CLASSES, frames, [site], [measure_coverage(site, frames)], *found, settings=settings)


def _frame(path: Path, found: Detections) -> SurveyFrame:
    frame = open_frame(path)
    heat = measure_heat(frame, found.boxes, Conditions())
    return SurveyFrame(path, path.name, f"{fingerprint(path) % 2**48:012x}", _SIZE, frame.shot, None, found, heat, None)
