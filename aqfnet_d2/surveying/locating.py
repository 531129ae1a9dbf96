"""From the boxes of a site's frames to objects on its map: cast each box, align loose frames, merge, and locate."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from aqfnet_d2.surveying.alignment import piece_shifts
from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.merging import merge_sightings
from aqfnet_d2.surveying.placement import CAMERA, METADATA, Placement, Rays
from aqfnet_d2.surveying.placing import Site
from aqfnet_d2.surveying.views import ray_information

Box = tuple[int, int]  # A frame, and a row of its detections.
_LEFT_AFTER_SHIFTING = 0.25  # Of a frame's GPS error.


class Place(NamedTuple):
    site: int
    point: tuple[float, float, float]  # On the site's map.
    longitude: float  # WGS 84.
    latitude: float
    error: float  # Metres: one standard deviation, on each axis.
    placed_by: str


def locate_objects(frames: Sequence[SurveyFrame], number: int, site: Site) -> Iterator[tuple[list[Box], Place]]:
    """Each object's boxes, and its place. Boxes too near the horizon are in none."""
    boxes, rays = _cast_boxes(frames, site)
    if not boxes:
        return
    frame_of = np.array([frame for frame, _ in boxes])
    classes = np.array([frames[frame].found.classes[row] for frame, row in boxes])
    placements = [site.placements[frame] for frame, _ in boxes]
    aligned = _align_pieces(rays, placements, frame_of, classes)

    # Sightings that have only their camera's position would all seem to be one object, so they count as one frame's.
    views = np.where([placement.placed_by == CAMERA for placement in placements], -1, frame_of)
    information = ray_information(aligned.directions, aligned.ray_errors, aligned.height_errors)
    groups = merge_sightings(aligned.points, information, views, classes)

    errors_within_site = np.sqrt(np.linalg.inv(groups.information)[:, [0, 1], [0, 1]].mean(1))
    coordinates = site.coordinates(groups.points).tolist()
    surest_first = np.argsort(rays.map_errors, kind="stable")
    for group, ranks in enumerate(_members(groups.of_sighting[surest_first])):
        members = surest_first[ranks].tolist()
        surest, (east, north, up) = members[0], groups.points[group].tolist()
        up += float(rays.points[surest, 2] - aligned.points[surest, 2])
        error = float(np.hypot(rays.map_errors[surest], errors_within_site[group]))
        longitude, latitude = coordinates[group]
        place = Place(number, (east, north, up), longitude, latitude, error, placements[surest].placed_by)
        yield [boxes[member] for member in members], place


def _cast_boxes(frames: Sequence[SurveyFrame], site: Site) -> tuple[list[Box], Rays]:
    """The boxes whose rays meet the ground, and those rays."""
    with_boxes = [index for index in site.placements if len(frames[index].found)]
    if not with_boxes:
        return [], Rays(*np.zeros((len(Rays._fields), 0)))
    cast = [site.placements[index].cast(frames[index].found.boxes) for index in with_boxes]
    rays = Rays(*map(np.concatenate, zip(*cast, strict=True)))
    boxes = [(index, row) for index in with_boxes for row in range(len(frames[index].found))]
    landed = np.flatnonzero(np.isfinite(rays.points).all(1) & np.isfinite(rays.ray_errors))
    return [boxes[row] for row in landed], Rays(*(field[landed] for field in rays))


def _align_pieces(rays: Rays, placements: list[Placement], frame_of: np.ndarray, classes: np.ndarray) -> Rays:
    """Moves the site's pieces to agree. A piece is a block of registered frames, or a frame that is in none."""
    blocks = np.array([placement.block for placement in placements])
    _, first_of_piece, pieces = np.unique(
        np.where(blocks >= 0, blocks, -1 - frame_of), return_index=True, return_inverse=True
    )
    if len(first_of_piece) == 1:
        return rays
    gps_errors = np.array([placement.gps_error for placement in placements])
    points = rays.points.copy()
    points[:, :2] += piece_shifts(points[:, :2], pieces, classes, gps_errors[first_of_piece])[pieces]
    # Pieces may disagree about the height of the ground, but not about heights above it.
    for members in _members(pieces):
        points[members, 2] -= placements[members[0]].terrain.height_at(points[members, :2])
    is_loose = np.array([placement.placed_by == METADATA for placement in placements])
    ray_errors = np.hypot(rays.ray_errors, _LEFT_AFTER_SHIFTING * gps_errors * is_loose)
    return rays._replace(points=points, ray_errors=ray_errors)


def _members(labels: np.ndarray) -> list[np.ndarray]:
    """For each label from 0, the indices that have it, in order."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
