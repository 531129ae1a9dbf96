"""From placed frames and their boxes to one list of findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.heat import SEVERITIES, Reading, read_defect, suggest_severity, typical_reading
from aqfnet_d2.surveying.locating import Box, Place, locate_objects
from aqfnet_d2.surveying.placement import is_cut
from aqfnet_d2.surveying.placing import Site


class Sighting(NamedTuple):
    frame: int  # An index into the survey's frames.
    box: list[float]
    score: float
    reading: Reading  # NaN without temperatures.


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
    groups: list[tuple[list[Box], Place | None]]
    groups = [group for index, site in enumerate(sites) for group in locate_objects(frames, index, site)]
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
