"""Sentences that tell the reader of a survey what its numbers do not."""

from collections import Counter
from collections.abc import Mapping, Sequence

from aqfnet_d2.pictures.radiometry import Conditions
from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.placement import CAMERA, METADATA
from aqfnet_d2.surveying.placing import Site


def kind_note(kind: str, others: Mapping[str, int]) -> str:
    counts = ", ".join(f"{count:,} {other}" for other, count in others.items())
    return f"The {kind} frames were surveyed. Pictures that were not searched: {counts}."


def absent_note(names: Sequence[str]) -> str:
    return f"Files that have boxes but are not in the folder, such as {names[0]}: {len(names):,}."


def placing_notes(sites: Sequence[Site]) -> list[str]:
    placed_by = Counter(placement.placed_by for site in sites for placement in site.placements.values())
    meanings = {
        METADATA: "Frames whose pictures match no other, placed less surely by their metadata",
        CAMERA: "Frames taken near the ground, whose findings are put where the camera was",
    }
    return [f"{meaning}: {placed_by[way]:,}." for way, meaning in meanings.items() if placed_by[way]]


def temperature_notes(frames: Sequence[SurveyFrame], conditions: Conditions) -> list[str]:
    finished = sum(not frame.heat.lacks and frame.heat.scene is None for frame in frames)
    if not (finished and conditions.given()):
        return []
    return [f"Frames with finished temperatures, whose {', '.join(conditions.given())} cannot change: {finished:,}."]
