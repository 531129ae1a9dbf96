"""From placed frames and their boxes to one list of findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from aqfnet_d2.surveying.alignment import piece_shifts
from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.heat import SEVERITIES, Reading, read_defect, suggest_severity, typical_reading
from aqfnet_d2.surveying.merging import merge_sightings
from aqfnet_d2.surveying.placement import CAMERA, METADATA, Placement, Rays, is_cut
from aqfnet_d2.surveying.placing import Site
from aqfnet_d2.surveying.views import ray_information

Box = tuple[int, int]  # A frame, and a row of its detections.
_LEFT_AFTER_SHIFTING = 0.25  # Of a frame's GPS error.


class Sighting(NamedTuple):
    frame: int  # An index into the survey's frames.
    box: list[float]
    score: float
    reading: Reading  # NaN without temperatures.


class Place(NamedTuple):
    site: int
    point: tuple[float, float, float]  # On the site's map.
    longitude: float  # WGS 84.
    latitude: float
    error: float  # Metres: one standard deviation, on each axis.
    placed_by: str


@dataclass(frozen=True)
class Finding:
    number: int
    class_name: str  # Its sightings' vote, weighted by score.
    score: float  # Of the best sighting, which is the first.
    sightings: list[Sighting]
    place: Place | None
    reading: Reading | None
    severity: str | None  # A suggestion, from the reading.


def findings_and_candidates(
    frames: Sequence[SurveyFrame], sites: list[Site], names: Sequence[str], thresholds: Sequence[float], least: float
) -> tuple[list[Finding], list[Finding]]:
    """Candidates are the objects with no sighting that scores `least`. Weak boxes have no say in the findings."""
    confident = [frame.above(least) for frame in frames]
    findings = gather_findings(confident, sites, names, thresholds, least)
    if all(len(ours.found) == len(frame.found) for ours, frame in zip(confident, frames, strict=True)):
        return findings, []
    weak = [finding for finding in gather_findings(frames, sites, names, thresholds, least) if finding.score < least]
    return findings, [replace(finding, number=number) for number, finding in enumerate(weak, len(findings) + 1)]


def gather_findings(
    frames: Sequence[SurveyFrame],
    sites: list[Site],
    names: Sequence[str],
    thresholds: Sequence[float],
    least_score: float,
) -> list[Finding]:
    """Numbered from the worst down. Those that score under `least_score` come after all the others."""
    groups = [group for index, site in enumerate(sites) for group in _merge_site(frames, index, site)]
    placed = {box for boxes, _ in groups for box in boxes}
    everything = ((index, row) for index, frame in enumerate(frames) for row in range(len(frame.found)))
    groups += [([box], None) for box in everything if box not in placed]
    findings = [_finding(frames, boxes, place, names, thresholds) for boxes, place in groups]

    def urgency(finding: Finding) -> tuple[bool, int, float, float]:
        severity = SEVERITIES.index(finding.severity) if finding.severity else -1
        return (
            finding.score >= least_score,
            severity,
            abs(finding.reading.delta) if finding.reading else 0,
            finding.score,
        )

    findings.sort(key=urgency, reverse=True)
    return [replace(finding, number=number) for number, finding in enumerate(findings, 1)]


def _merge_site(frames: Sequence[SurveyFrame], number: int, site: Site) -> Iterator[tuple[list[Box], Place | None]]:
    seen = {index: placement for index, placement in site.placements.items() if len(frames[index].found)}
    if not seen:
        return
    cast = [placement.cast(frames[index].found.boxes) for index, placement in seen.items()]
    rays = Rays(*map(np.concatenate, zip(*cast, strict=True)))
    boxes = np.array([(index, row) for index in seen for row in range(len(frames[index].found))])
    classes = np.concatenate([frames[index].found.classes for index in seen])
    is_placed = np.isfinite(rays.points).all(1) & np.isfinite(rays.ray_errors)
    rays, boxes, classes = Rays(*(field[is_placed] for field in rays)), boxes[is_placed], classes[is_placed]
    if not len(boxes):
        return
    placements = [seen[index] for index in boxes[:, 0].tolist()]

    # A piece moves as one: a block of registered frames, or a frame that is in none.
    piece_keys = [p.block if p.block >= 0 else -1 - index for p, index in zip(placements, boxes[:, 0], strict=True)]
    _, first_of_piece, pieces = np.unique(piece_keys, return_index=True, return_inverse=True)
    gps_errors = np.array([placement.gps_error for placement in placements])
    points, ray_errors = rays.points.copy(), rays.ray_errors
    if len(first_of_piece) > 1:
        points[:, :2] += piece_shifts(points[:, :2], pieces, classes, gps_errors[first_of_piece])[pieces]
        is_loose = np.array([placement.placed_by == METADATA for placement in placements])
        ray_errors = np.hypot(ray_errors, _LEFT_AFTER_SHIFTING * gps_errors * is_loose)
        points[:, 2] -= _ground_levels(points, placements, pieces)

    information = ray_information(rays.directions, ray_errors, rays.height_errors)
    # Sightings that have only their camera's position would all seem to be one object.
    views = np.where([placement.placed_by == CAMERA for placement in placements], -1, boxes[:, 0])
    groups = merge_sightings(points, information, views, classes)
    own_errors = np.sqrt(np.linalg.inv(groups.information)[:, [0, 1], [0, 1]].mean(1))
    coordinates = site.coordinates(groups.points)
    order = np.lexsort([rays.map_errors, groups.of_sighting])
    for group, members in enumerate(np.split(order, np.bincount(groups.of_sighting).cumsum()[:-1])):
        surest, (east, north, _) = members[0], groups.points[group].tolist()
        error = float(np.hypot(rays.map_errors[surest], own_errors[group]))
        point = east, north, float(groups.points[group, 2] + rays.points[surest, 2] - points[surest, 2])
        place = Place(number, point, *coordinates[group].tolist(), error, placements[surest].placed_by)
        yield list(map(tuple, boxes[members].tolist())), place


def _ground_levels(points: np.ndarray, placements: list[Placement], pieces: np.ndarray) -> np.ndarray:
    """The height of each point's own terrain. Pieces may disagree about that, but not about heights above it."""
    levels = np.zeros(len(points))
    for members in np.split(np.argsort(pieces, kind="stable"), np.bincount(pieces).cumsum()[:-1]):
        levels[members] = placements[members[0]].terrain.height_at(points[members, :2])
    return levels


def _finding(
    frames: Sequence[SurveyFrame],
    boxes: list[Box],
    place: Place | None,
    names: Sequence[str],
    thresholds: Sequence[float],
) -> Finding:
    scores = np.array([frames[index].found.scores[row] for index, row in boxes])
    classes = np.array([frames[index].found.classes[row] for index, row in boxes])
    corners = [frames[index].found.boxes[row] for index, row in boxes]
    cut = np.array([is_cut(box[None], frames[index].size)[0] for box, (index, _) in zip(corners, boxes, strict=True)])
    voted = int(np.bincount(classes, (scores + 1e-9) * np.where(cut, 0.5, 1)).argmax())

    readings = read_defect([frames[index].heat.boxes[row] for index, row in boxes], names[voted])
    whole = [reading for reading, is_partial in zip(readings, cut, strict=True) if not is_partial]
    reading = typical_reading(whole) or typical_reading(readings)
    order = np.argsort(-scores, kind="stable")
    sightings = [Sighting(boxes[i][0], corners[i].tolist(), float(scores[i]), readings[i]) for i in order]
    severity = suggest_severity(reading.delta, thresholds) if reading else None
    return Finding(0, names[voted], sightings[0].score, sightings, place, reading, severity)
