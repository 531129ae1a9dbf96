"""Placing frames by their pictures: on real flights, on crops of real plants, and on synthetic plants."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import shared
from survey_flights import count_exact, metres, nearest_defects

from aqfnet_d2 import survey
from aqfnet_d2.pictures import open_frame
from aqfnet_d2.pictures.radiometry import Conditions
from aqfnet_d2.progress import Progress
from aqfnet_d2.surveying.findings import findings_and_candidates
from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.given_boxes import GivenBoxes
from aqfnet_d2.surveying.placement import METADATA, PICTURES
from aqfnet_d2.surveying.placing import place_frames
from aqfnet_d2.surveying.registration import find_features
from aqfnet_d2.surveying.registration.matching import Ties, match_features
from aqfnet_d2.surveying.registration.triangles import confirmed
from aqfnet_d2.synthetic.flight import Errors, write_flight, write_true_boxes
from aqfnet_d2.synthetic.plant import CLASSES, Plant, make_plant, photograph


def read_frames(folder, boxes):
    names = {path: path.name for path in sorted(folder.iterdir())}
    given = GivenBoxes.read(boxes, names)
    return [SurveyFrame.of(frame, given.of(frame), Conditions()) for frame in map(open_frame, names)]


def solve(frames):
    (site,), unplaced = place_frames(frames, None, None, Progress())
    assert not unplaced
    return findings_and_candidates(frames, [site], CLASSES, (10, 20), 0)[0], site


def stating(frames, **values):
    return [replace(frame, shot=replace(frame.shot, **values)) for frame in frames]


def test_the_40_points_of_a_real_thermal_flight_are_40_findings():
    boxes = shared("data/flights/m2ea.json")
    result = survey(shared("data/flights/m2ea"), detections=boxes)
    assert count_exact(result.findings, result.frames, json.loads(boxes.read_text()), "point") >= 36
    assert len(result.findings) <= 43
    assert {finding.place.placed_by for finding in result.findings} == {PICTURES}


def test_so_are_those_of_a_real_colour_flight_even_without_its_angles_height_or_lens():
    boxes = shared("data/flights/brighton.json")
    frames = read_frames(shared("data/flights/brighton"), boxes)
    for unknown in ([], ["yaw", "pitch", "roll", "height", "altitude", "focal_length"]):
        findings, _ = solve(stating(frames, **dict.fromkeys(unknown, math.nan)))
        assert count_exact(findings, frames, json.loads(boxes.read_text()), "point") >= 36 and len(findings) <= 43


@pytest.mark.parametrize("index", [2, 6, 9])
def test_crops_of_a_real_plant_do_not_slip_by_a_module(tmp_path, index):
    picture = cv2.imread(str(sorted(shared("data/thermal/pv_frames").iterdir())[index]), cv2.IMREAD_GRAYSCALE)
    rng = np.random.default_rng(index)
    points = np.mgrid[40:620:70, 40:500:70].reshape(2, -1).T + rng.uniform(-15, 15, (63, 2))
    plant = Plant(picture.astype(np.float32), np.hstack([points - 4, points + 4]), np.zeros(63, int))
    boxes = write_true_boxes(tmp_path / "boxes.json", plant, write_flight(tmp_path / "flight", plant, Errors(), rng))
    result = survey(tmp_path / "flight", detections=boxes)
    assert count_exact(result.findings, result.frames, json.loads(boxes.read_text()), "defect") == 63


@pytest.fixture(scope="module")
def repeating(tmp_path_factory):
    """A synthetic flight with GPS noise, a yaw offset, a half turn, a wrong height and a slope."""
    folder, rng = tmp_path_factory.mktemp("repeating"), np.random.default_rng(0)
    plant = make_plant(640, 800, 0.08, rng)
    boxes = write_true_boxes(folder / "boxes.json", plant, write_flight(folder / "flight", plant, Errors(), rng))
    return plant, read_frames(folder / "flight", boxes), json.loads(boxes.read_text())


@pytest.mark.parametrize(
    "stated",
    [{}, {"height": 0.4}, {"pitch": -50.0}, dict.fromkeys(["yaw", "pitch", "roll"], math.nan)],
    ids=["as flown", "take-off from a hill", "a pitch that the pictures contradict", "no angles"],
)
def test_each_defect_of_a_repeating_plant_is_found_once_within_a_metre(repeating, stated):
    plant, frames, rows = repeating
    findings, _ = solve(stating(frames, **stated))
    assert count_exact(findings, frames, rows, "defect") == len(findings) == len({row["defect"] for row in rows})
    gaps, _ = nearest_defects(findings, plant)
    assert gaps.max() < 1 and all(0.5 < finding.place.error < 2 for finding in findings)


def test_a_frame_that_matches_nothing_falls_back_to_its_corrected_metadata(repeating):
    plant, frames, rows = repeating
    blurred = max(range(1, 5), key=lambda index: len(frames[index].found))
    features = frames[blurred].features
    frames = [*frames]
    frames[blurred] = replace(frames[blurred], features=features._replace(points=features.points[:0]))
    findings, site = solve(frames)
    alone, neighbour = site.placements[blurred], site.placements[blurred + 1]
    assert (alone.placed_by, neighbour.placed_by) == (METADATA, PICTURES)
    assert alone.position_error > 2 * neighbour.position_error
    assert count_exact(findings, frames, rows, "defect") == len(findings)
    assert nearest_defects(findings, plant)[0].max() < 2 and np.isfinite(list(map(metres, findings))).all()


@pytest.mark.parametrize("seed", range(3))
def test_identical_modules_alone_tie_no_frames(seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.indices((400, 500))
    modules = np.where((rows % 50 < 47) & (columns % 29 < 26), 130, 60).astype(np.float32)
    crops = modules[:256, :320], modules[90:346, 70:390]
    ties = match_features(*(find_features(open_frame(photograph(crop, rng))) for crop in crops), has_moved=True)
    assert ties is None or not ties.is_sure


def test_a_third_frame_catches_a_slip_and_confirms_a_weak_match():
    points = np.random.default_rng(0).uniform(0, 200, (30, 2))

    def ties(support, slip=0):
        """Every frame has the same features, so a slip ties each to another's."""
        features = np.column_stack([np.arange(30), np.roll(np.arange(30), slip)])
        return Ties(points, points[features[:, 1]], features, support, is_sure=support > 15)

    sure = {(0, 1): ties(50), (1, 2): ties(40)}
    assert confirmed(sure | {(0, 2): ties(20, slip=1)}, [1] * 3).keys() == sure.keys()
    assert (0, 2) in confirmed(sure | {(0, 2): ties(6)}, [1] * 3)
    assert (2, 3) not in confirmed(sure | {(2, 3): ties(6)}, [1] * 4)
