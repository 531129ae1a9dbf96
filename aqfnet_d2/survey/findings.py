"""A flight's frames, with what was detected in each, to one list of findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pyproj import Geod, Proj

from aqfnet_d2.detections import Detections
from aqfnet_d2.survey.camera import Camera, NoPosition, read_camera
from aqfnet_d2.survey.merging import merge_sightings

DEFAULT_POSITION_ERROR = 1.0
_EARTH = Geod(ellps="WGS84")


@dataclass(frozen=True)
class SurveyFrame:
    path: Path
    name: str
    found: Detections
    camera: Camera | None
    lacks: str = ""  # Why there is no camera.

    @classmethod
    def read(cls, path: Path, name: str, found: Detections, height: float | None = None) -> "SurveyFrame":
        try:
            return cls(path, name, found, read_camera(path, height))
        except NoPosition as reason:
            return cls(path, name, found, None, str(reason))


@dataclass(frozen=True)
class Finding:
    class_index: int
    score: float  # Of the best sighting, which is in `frames[0]` at `box`.
    box: list[float]
    frames: list[int]
    position: tuple[float, float] | None  # Metres east and north on the site's map; None if unplaced.
    coordinates: tuple[float, float] | None  # Longitude and latitude, WGS 84.


@dataclass(frozen=True)
class Survey:
    frames: Sequence[SurveyFrame]
    findings: list[Finding]  # By falling score.
    flight_path: np.ndarray  # (placed frames, 2) on the site's map.
    position_error: float


def survey(frames: Sequence[SurveyFrame], position_error: float = DEFAULT_POSITION_ERROR) -> Survey:
    """`position_error` is the standard deviation, in metres, of a frame's position on the ground."""
    stations = np.array([(f.camera.longitude, f.camera.latitude) for f in frames if f.camera]).reshape(-1, 2)
    origin = np.median(stations, 0) if len(stations) else (0, 0)
    if len(stations):  # A real station, since a median across the date line could be anywhere.
        origin = stations[abs(stations - origin).sum(1).argmin()]
    site = Proj(proj="aeqd", lon_0=origin[0], lat_0=origin[1], ellps="WGS84")

    everything = Detections.joined([frame.found for frame in frames])
    boxes, scores, classes = everything.boxes, everything.scores, everything.classes
    seen_in = np.repeat(np.arange(len(frames)), [len(frame.found.scores) for frame in frames])
    points = np.column_stack(site(*np.concatenate([_coordinates(frame) for frame in frames]).T))
    placed = np.isfinite(points).all(1)

    groups = np.arange(len(scores)) + len(scores)  # An unplaced sighting is a finding of its own.
    groups[placed], points[placed] = merge_sightings(points[placed], seen_in[placed], classes[placed], position_error)

    order = np.lexsort([-scores, groups])
    findings = []
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []:
        class_index = int(np.bincount(classes[members], scores[members] + 1e-9).argmax())
        members = members[np.argsort(classes[members] != class_index, kind="stable")]
        best = members[0]
        position = tuple(points[members].mean(0).tolist()) if placed[best] else None
        coordinates = site(position[0], position[1], inverse=True) if position else None
        box, seen = boxes[best].tolist(), seen_in[members].tolist()
        findings.append(Finding(class_index, float(scores[best]), box, seen, position, coordinates))
    findings.sort(key=lambda finding: -finding.score)
    return Survey(frames, findings, np.column_stack(site(*stations.T)), position_error)


def _coordinates(frame: SurveyFrame) -> np.ndarray:
    """(N, 2): the longitude and latitude of each box's centre, or NaN."""
    boxes, camera = frame.found.boxes, frame.camera
    if camera is None or not len(boxes):
        return np.full((len(boxes), 2), np.nan)
    east, north = camera.ground_offsets((boxes[:, :2] + boxes[:, 2:]) / 2).T
    start = np.full_like(east, camera.longitude), np.full_like(east, camera.latitude)
    longitude, latitude, _ = _EARTH.fwd(*start, np.degrees(np.arctan2(east, north)), np.hypot(east, north))
    return np.column_stack([longitude, latitude])
