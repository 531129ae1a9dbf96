"""A survey as the plain data that the page and the exports read. What is not known is None."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from pyproj import Proj
from scipy.spatial import KDTree

from aqfnet_d2.surveying.findings import Finding
from aqfnet_d2.surveying.placement import PICTURES
from aqfnet_d2.surveying.placing import Site
from aqfnet_d2.surveying.report.mosaic import Outlines
from aqfnet_d2.surveying.report.particulars import ACCURACY, method, omissions, particulars
from aqfnet_d2.surveying.result import Coverage, Polygon, Survey
from aqfnet_d2.surveying.views import Camera

_STEP = 1e-4  # Degrees.


def describe_survey(survey: Survey, outlines: list[Outlines]) -> dict[str, Any]:
    undetected = _undetected_views(survey, outlines)
    return {
        "name": survey.name,
        "classes": list(dict.fromkeys(survey.class_names)),
        "threshold": survey.settings.threshold,
        "severityThresholds": survey.settings.severity_thresholds,
        "accuracy": ACCURACY,
        "particulars": particulars(survey),
        "method": method(survey),
        "omissions": omissions(survey),
        "notes": survey.notes,
        "unreadCount": len(survey.unread),
        "unplacedCount": len(survey.unplaced),
        "sites": list(map(_site, survey.sites, survey.coverage, outlines)),
        "frames": [
            {
                "key": frame.key,
                "name": frame.name,
                "height": frame.size[0],
                "width": frame.size[1],
                "time": frame.shot.time or None,
            }
            for frame in survey.frames
        ],
        "findings": [
            _finding(finding) | {"underThreshold": is_under, "undetected": undetected.get(finding.number, [])}
            for is_under, findings in enumerate([survey.findings, survey.candidates])
            for finding in findings
        ],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    place, reading = finding.place, finding.reading
    return {
        "id": finding.number,
        "detectedClass": finding.class_name,
        "score": round(finding.score, 3),
        "suggestedSeverity": finding.severity,
        "temperature": reading and _rounded(reading.temperature, 1),
        "reference": reading and _rounded(reading.reference, 1),
        "delta": reading and _rounded(reading.delta, 1),
        "site": place and place.site,
        "point": place and _all_rounded(place.point[:2], 2),
        "latitude": place and round(place.latitude, 7),
        "longitude": place and round(place.longitude, 7),
        "error": place and _rounded(place.error, 2),
        "placedBy": place and place.placed_by,
        "sightings": [
            {
                "frame": sighting.frame,
                "box": _all_rounded(sighting.box, 1),
                "score": round(sighting.score, 3),
                "delta": _rounded(sighting.reading.delta, 1),
            }
            for sighting in finding.sightings
        ],
    }


def _site(site: Site, coverage: Coverage, outlines: Outlines) -> dict[str, Any]:
    views = [placement.view for placement in site.placements.values()]
    track = np.reshape([view.centre[:2] for view in views if isinstance(view, Camera)], (-1, 2))
    ground = np.concatenate([track, *outlines.values()])
    origin = site.coordinates(np.zeros((1, 2)))[0]
    return {
        "bounds": np.round([ground.min(0), ground.max(0)], 2).tolist(),
        "origin": origin.tolist(),
        "metresPerDegree": (np.array(Proj(site.crs)(*(origin + _STEP))) / _STEP).tolist(),
        "track": track.round(1).tolist(),
        "gaps": _polygons(coverage.gaps),
        "frameCount": len(views),
    }


def _undetected_views(survey: Survey, outlines: list[Outlines]) -> dict[int, list[list[float]]]:
    """By finding: [frame, x1, y1, x2, y2] where a frame shows it but has no box on it. That is not background."""
    views = defaultdict(list)
    for number, site in enumerate(survey.sites):
        placed = [(f, f.place.point) for f in survey.findings + survey.candidates if f.place and f.place.site == number]
        if not placed:
            continue
        points = np.array([point for _, point in placed])
        tree = KDTree(points[:, :2])
        for index, outline in outlines[number].items():
            placement = site.placements[index]
            if placement.placed_by != PICTURES:
                continue
            near = tree.query_ball_point(outline.mean(0), np.linalg.norm(outline - outline.mean(0), axis=1).max())
            for row, pixel in zip(near, placement.view.project(points[near]), strict=True):
                finding = placed[row][0]
                is_inside = 0 <= pixel[0] <= placement.size[1] and 0 <= pixel[1] <= placement.size[0]
                if is_inside and all(sighting.frame != index for sighting in finding.sightings):
                    x1, y1, x2, y2 = finding.sightings[0].box
                    reach = max(x2 - x1, y2 - y1)  # Twice its size, since it may be turned and a little off.
                    views[finding.number].append([index, *map(round, [*(pixel - reach), *(pixel + reach)])])
    return views


def _polygons(polygons: list[Polygon]) -> list[list[list[list[float]]]]:
    return [[ring.round(1).tolist() for ring in polygon] for polygon in polygons]


def _rounded(value: float, digits: int) -> float | None:
    return round(float(value), digits) if math.isfinite(value) else None


def _all_rounded(values: Iterable[float], digits: int) -> list[float]:
    return [round(float(value), digits) for value in values]
