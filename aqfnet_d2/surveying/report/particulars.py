"""What a client is told about a survey: its facts, its method, and what it left out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from aqfnet_d2 import __version__
from aqfnet_d2.surveying.placement import CAMERA, COORDINATES, METADATA, PICTURES
from aqfnet_d2.surveying.result import Survey

ACCURACY = (
    "Positions are WGS 84. A position error is one standard deviation on each axis, and includes the error of the GPS."
)
_PLACINGS = {
    PICTURES: "Frames were matched to each other by their pictures, and tied to the earth by their GPS positions.",
    METADATA: "Frames that match no other were placed by their GPS and gimbal angles, with a larger error.",
    COORDINATES: "Orthomosaics were placed by their own coordinates, whose error is not known or counted.",
    CAMERA: "For frames taken from the ground, a finding has the position of the camera.",
}
_CONDITIONS = {
    "emissivity": ("Emissivity", ""),
    "distance": ("Distance", " m"),
    "humidity": ("Humidity", "%"),
    "reflected": ("Reflected temperature", " °C"),
}


def particulars(survey: Survey) -> list[tuple[str, str]]:
    """Names and values, of those that are known."""
    settings, shots = survey.settings, [frame.shot for frame in survey.frames]
    placings = Counter(placement.placed_by for site in survey.sites for placement in site.placements.values())
    seen_area = sum(coverage.seen_area for coverage in survey.coverage)
    facts = {
        "Flown": _period(sorted(shot.time for shot in shots if shot.time)),
        "Camera": ", ".join(dict.fromkeys(shot.camera for shot in shots if shot.camera)),
        "Frames inspected": f"{len(survey.frames):,}",
        "Frames placed": ", ".join(f"{count:,} by {way}" for way, count in placings.most_common()),
        "Ground covered": _area(seen_area) if seen_area else "",
        "Height above take-off": _range((round(shot.height) for shot in shots if np.isfinite(shot.height)), " m"),
        "Height above objects, as set": f"{settings.height:g} m" if settings.height else "",
        "GPS error, as set": f"{settings.position_error:g} m" if settings.position_error else "",
    }
    scenes = [frame.heat.scene for frame in survey.frames if frame.heat.scene]
    for field, (name, unit) in _CONDITIONS.items():
        source = "as set" if field in settings.conditions.given() else "from the files"
        facts[name] = f"{_range((getattr(scene, field) for scene in scenes), unit)}, {source}" if scenes else ""
    facts |= {"Detector": settings.detector, "Least score": f"{settings.threshold:.3g}"}
    facts["Software"] = f"aqfnet-d2 {__version__}"
    return [(name, value) for name, value in facts.items() if value]


def method(survey: Survey) -> list[str]:
    """Paragraphs, on only what this survey did."""
    paragraphs = [
        "A detector marked objects in each frame. Its score says how sure it is, not how bad a defect is. "
        "It can miss defects and raise false alarms; a finding that is not confirmed has not been checked by a person."
    ]
    ways = {placement.placed_by for site in survey.sites for placement in site.placements.values()}
    if ways:
        placings = " ".join(sentence for way, sentence in _PLACINGS.items() if way in ways)
        paragraphs.append(f"{placings} Sightings of one place are one finding. {ACCURACY}")
    if survey.unplaced:
        paragraphs.append("In frames that are not on the map, each sighting is a finding, so one object may recur.")
    if any(frame.heat.span for frame in survey.frames):
        medium, high = survey.settings.severity_thresholds
        paragraphs.append(
            "ΔT is a finding's maximum temperature, or a cold defect's minimum, less that of the healthy surface "
            "around it. It is the median over the sightings, so that a glint in one frame does not decide. "
            f"The suggested severity is medium from {medium:g} K and high from {high:g} K. "
            "It is a suggestion: no conformity with IEC 62446-3 is claimed."
        )
    else:
        paragraphs.append("No temperatures were read, so no severity is suggested.")
    return paragraphs


def omissions(survey: Survey) -> list[dict[str, Any]]:
    """What was not inspected, mapped or measured: a `text` for each reason, with the `names` of its files."""
    frames = survey.frames
    reasons = {
        "not inspected": survey.unread.items(),
        "not on the map": [(frames[index].name, why) for index, why in survey.unplaced.items()],
        "without temperatures": [(frame.name, frame.heat.lacks) for frame in frames if frame.heat.lacks],
    }
    groups = defaultdict(list)
    for outcome, pairs in reasons.items():
        for name, why in pairs:
            groups[outcome, why].append(name)
    listed = [
        {"text": f"{len(names):,} picture{'s' * (len(names) != 1)} {outcome}: {why}", "names": names}
        for (outcome, why), names in groups.items()
    ]
    if (gap_area := sum(coverage.gap_area for coverage in survey.coverage)) >= 1:
        listed.append({"text": f"{_area(gap_area)} of ground among the frames was seen by none of them", "names": []})
    return listed


def _period(times: list[str]) -> str:
    if not times:
        return ""
    first, last = times[0][:16], times[-1][:16]
    return first if first == last else f"{first} to {last.removeprefix(first[:11])}"


def _range(values: Iterable[float], unit: str) -> str:
    ordered = sorted(values)
    ends = dict.fromkeys(f"{round(value, 2):g}" for value in ordered[:1] + ordered[-1:])
    return " to ".join(ends) + unit if ends else ""


def _area(square_metres: float) -> str:
    return f"{square_metres / 1e4:,.1f} ha" if square_metres >= 1e4 else f"{square_metres:,.0f} m²"
