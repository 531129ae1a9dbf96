"""`aqfnet survey`."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError
from aqfnet_d2.inputs import Inputs
from aqfnet_d2.output_folder import staged
from aqfnet_d2.pictures import Frame
from aqfnet_d2.pictures.frame import memory_weight
from aqfnet_d2.pictures.radiometry import Conditions
from aqfnet_d2.progress import Progress
from aqfnet_d2.surveying.coverage import measure_coverage
from aqfnet_d2.surveying.findings import findings_and_candidates
from aqfnet_d2.surveying.frames import SurveyFrame, Twin
from aqfnet_d2.surveying.given_boxes import GivenBoxes
from aqfnet_d2.surveying.notes import absent_note, kind_note, placing_notes, temperature_notes
from aqfnet_d2.surveying.placing import place_frames
from aqfnet_d2.surveying.report import REPORT_FILES, write_report
from aqfnet_d2.surveying.result import DEFAULT_SEVERITY_THRESHOLDS, Settings, Survey
from aqfnet_d2.surveying.twins import choose_kind

_CANDIDATE_SHARE = 0.6  # Of the threshold.
_FRAMES_AHEAD = 8


class Detector(NamedTuple):
    results: Iterator[tuple[Frame, Detections]]  # Down to the candidates' score, at least.
    class_names: list[str]
    threshold: float


def survey(
    folder: str | Path,
    out: str | Path | None = None,
    *,
    weights: str | Path | None = None,
    detections: str | Path | None = None,
    threshold: float | None = None,
    kind: str | None = None,
    height: float | None = None,
    position_error: float | None = None,
    emissivity: float | None = None,
    distance: float | None = None,
    humidity: float | None = None,
    reflected: float | None = None,
    severity_thresholds: Sequence[float] = DEFAULT_SEVERITY_THRESHOLDS,
    device: str | None = None,
    input_size: int | tuple[int, int] | None = None,
    tile: int | tuple[int, int] | Literal[False] | None = None,
    runtime: str | None = None,
    progress: bool = False,
) -> Survey:
    """Turns a flight's frames into one list of findings on a map. `out` gets the report and its exports.

    Boxes come from `weights`, with `Predictor`'s options, or from `detections`, a file as `predict` writes it. `kind`
    chooses among the pictures of one shot: thermal, visible or zoom. `height`, `position_error` and `distance` are in
    metres, `humidity` in percent, `reflected` in °C, and `severity_thresholds` in kelvin.
    """
    options = {"device": device, "input_size": input_size, "tile": tile, "runtime": runtime}
    _check_source(weights, detections, threshold, options)
    settings = Settings(
        detector=Path(weights or detections or "").name,
        height=_positive("height", height),
        position_error=_positive("position error", position_error),
        conditions=Conditions(emissivity, distance, humidity, reflected),
        severity_thresholds=_rising_pair(severity_thresholds),
    )
    inputs, bars = Inputs([folder], videos=False), Progress(progress)
    with nullcontext() if out is None else staged(out, "survey", REPORT_FILES) as output:
        given = GivenBoxes.read(Path(detections), inputs.names) if detections else None
        twins, notes = _keep_one_kind(inputs, kind, given)
        detector = _replay(given, inputs, threshold) if given else _detect(weights or "", inputs, threshold, options)
        settings = replace(
            settings, threshold=detector.threshold, candidate_threshold=_CANDIDATE_SHARE * detector.threshold
        )
        frames = _inspect(detector, inputs, twins, settings, bars)
        if not frames:
            raise InputError(f"{folder}: no image could be read")
        result = _conclude(frames, detector.class_names, inputs, settings, notes, bars)
        if output:
            write_report(result, output, bars)
    return result


def _check_source(weights: object, detections: object, threshold: float | None, options: dict[str, Any]) -> None:
    if bool(weights) == bool(detections):
        raise InputError("a survey needs either weights or detections" + ", not both" * bool(weights))
    if detections and (unused := [name for name, value in options.items() if value is not None]):
        raise InputError(f"{unused[0].removeprefix('input_')} applies to weights, not to a file of detections")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold {threshold:g}: must be from 0 to 1")


def _positive(name: str, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise InputError(f"{name} {value:g}: must be above 0")
    return value


def _rising_pair(thresholds: Sequence[float]) -> tuple[float, float]:
    if len(thresholds) != 2 or not 0 < thresholds[0] <= thresholds[1] < math.inf:
        raise InputError("severity thresholds must be two rising numbers above 0: the least ΔT of medium and of high")
    return float(thresholds[0]), float(thresholds[1])


def _keep_one_kind(inputs: Inputs, kind: str | None, given: GivenBoxes | None) -> tuple[dict[Path, Twin], list[str]]:
    """Takes the other kinds out of `inputs`. Gives each frame's twin, and what the reader must be told."""
    choice = choose_kind(inputs.names, kind, given.rows if given else ())
    twins = {frame: Twin(twin, inputs.names[twin]) for frame, twin in choice.twins.items()}
    for file, other_kind in choice.set_aside.items():
        inputs.listing.leave(file, f"a {other_kind} picture, while the {choice.kind} ones are surveyed")
        del inputs.names[file]
    for twin in twins.values():
        inputs.listing.use(twin.path, "visible-light twin")
    notes = [kind_note(choice.kind, Counter(choice.set_aside.values()))] if choice.kind else []
    return twins, notes + ([absent_note(given.absent)] if given and given.absent else [])


def _replay(given: GivenBoxes, inputs: Inputs, threshold: float | None) -> Detector:
    results = ((frame, given.of(frame)) for frame in inputs.frames(_FRAMES_AHEAD))
    return Detector(results, given.class_names, threshold or 0.0)


def _detect(weights: str | Path, inputs: Inputs, threshold: float | None, options: dict[str, Any]) -> Detector:
    from aqfnet_d2.deploy import Predictor  # Only here is PyTorch needed.

    predictor = Predictor(weights, threshold, **options)
    threshold, predictor.threshold = predictor.threshold, _CANDIDATE_SHARE * predictor.threshold
    results = predictor.detect(inputs.frames(2 * predictor.batch_size), len(inputs.names))
    return Detector(results, list(predictor.class_names), threshold)


def _inspect(
    detector: Detector, inputs: Inputs, twins: dict[Path, Twin], settings: Settings, progress: Progress
) -> list[SurveyFrame]:
    """Takes from each frame all that is needed of its pixels."""

    def inspect(result: tuple[Frame, Detections]) -> SurveyFrame:
        frame, found = result
        return SurveyFrame.of(frame, found.above(settings.candidate_threshold), settings.conditions)

    inspected = map_ahead(inspect, detector.results, _FRAMES_AHEAD, lambda result: memory_weight(result[0]))
    frames = progress(inspected, "Reading frames", len(inputs.names), "frame")
    return [replace(frame, twin=twins.get(frame.path)) for frame in frames]


def _conclude(
    frames: list[SurveyFrame], names: list[str], inputs: Inputs, settings: Settings, notes: list[str], bars: Progress
) -> Survey:
    sites, unplaced = place_frames(frames, settings.height, settings.position_error, bars)
    for frame in frames:
        frame.features = None
    findings, candidates = findings_and_candidates(
        frames, sites, names, settings.severity_thresholds, settings.threshold
    )
    return Survey(
        name=inputs.top.name.encode(errors="backslashreplace").decode(),
        class_names=names,
        frames=frames,
        sites=sites,
        coverage=[measure_coverage(site, frames) for site in sites],
        findings=findings,
        candidates=candidates,
        unplaced=unplaced,
        unread=_unread(inputs, frames),
        notes=notes + placing_notes(sites) + temperature_notes(frames, settings.conditions),
        settings=settings,
        ledger=inputs.ledger,
    )


def _unread(inputs: Inputs, frames: list[SurveyFrame]) -> dict[str, str]:
    """Each failure's message begins with its file's path."""
    read = {frame.path for frame in frames}

    def reason(start: str) -> str:
        return next((text.removeprefix(start) for text in inputs.failures if text.startswith(start)), "unreadable")

    return {name: reason(f"{file}: ") for file, name in inputs.names.items() if file not in read}
