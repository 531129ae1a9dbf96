import csv
import json
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import AWKWARD_NAMES
from helpers import shared, write_image
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from scipy.spatial import KDTree

from aqfnet_d2.cli import main
from aqfnet_d2.detections import Detections
from aqfnet_d2.survey.camera import Camera, read_camera
from aqfnet_d2.survey.findings import SurveyFrame, survey
from aqfnet_d2.survey.merging import merge_sightings
from aqfnet_d2.synthetic.flight import SITE, write_flight
from aqfnet_d2.synthetic.plant import METRES_PER_PIXEL, Plant, make_plant

EARTH = Geod(ellps="WGS84")


def frame_with(path, centres, classes=None):
    centres = np.reshape(centres, (-1, 2)).astype(float)
    classes = np.zeros(len(centres), int) if classes is None else classes
    return SurveyFrame.read(
        path, path.name, Detections(np.hstack([centres - 4, centres + 4]), np.full(len(centres), 0.9), classes)
    )


def test_one_real_hot_spot_in_three_frames_is_one_finding():
    paths = sorted(shared("data/thermal/dji_xt2").iterdir())
    frames = [frame_with(path, pixel) for path, pixel in zip(paths, [(449, 62), (452, 285), (457, 511)], strict=True)]
    assert frames[0].camera.focal_length == pytest.approx(19 / 0.017)
    apart = [survey([frame]).findings[0].coordinates for frame in frames]
    assert max(EARTH.inv(*a, *b)[2] for a in apart for b in apart) < 1.5
    (finding,) = survey(frames).findings
    assert sorted(finding.frames) == [0, 1, 2] and EARTH.inv(*finding.coordinates, *apart[1])[2] < 1


def test_a_real_oblique_frame_is_placed():
    (path,) = shared("data/thermal/dji_m3t").iterdir()
    camera = read_camera(path)
    assert (camera.latitude, camera.longitude) == pytest.approx((42.9533945, -85.8995615))
    assert camera.focal_length == pytest.approx(9.1 / 0.012, rel=0.01)
    (finding,) = survey([frame_with(path, (320, 256))]).findings
    bearing, _, distance = EARTH.inv(camera.longitude, camera.latitude, *finding.coordinates)
    assert (bearing, distance) == pytest.approx((0.3, 21.293 / np.tan(np.radians(54))), abs=0.01)


@given(st.floats(-180, 180), st.floats(-500, 500), st.floats(-400, 400))
def test_looking_straight_down_is_a_rotation_and_a_scale(yaw, right, up):
    camera = Camera(0, 0, height=50, yaw=yaw, pitch=-90, roll=0, focal_length=1000, size=(1000, 800))
    east, north = camera.ground_offsets(np.array([[500 + right, 400 - up]]))[0]
    assert complex(east, north) == pytest.approx(complex(right, up) / 20 * np.exp(-1j * np.radians(yaw)), abs=1e-6)


def test_the_horizon_is_not_placed_and_a_rolled_gimbal_turns_the_picture():
    level = Camera(0, 0, 50, yaw=0, pitch=0, roll=0, focal_length=400, size=(1000, 800))
    offsets = level.ground_offsets(np.array([[500, 100], [500, 410], [500, 800]]))
    assert np.isnan(offsets[:2]).all() and offsets[2] == pytest.approx([0, 50])
    rolled = Camera(0, 0, 50, yaw=0, pitch=-90, roll=180, focal_length=400, size=(1000, 800))
    assert rolled.ground_offsets(np.array([[500, 0]]))[0] == pytest.approx([0, -50])


@pytest.mark.parametrize("seed", range(10))
def test_95_percent_of_a_noisy_flights_defects_come_out_once_neighbours_too(tmp_path, seed):
    rng = np.random.default_rng(seed)
    singles = np.array([[x, y] for x in range(150, 1900, 220) for y in range(150, 1400, 220)]) + rng.uniform(
        -40, 40, (48, 2)
    )
    angles = rng.uniform(0, 2 * np.pi, 24)
    neighbours = singles[::2] + 2 / METRES_PER_PIXEL * np.column_stack([np.cos(angles), np.sin(angles)])
    centres = np.vstack([singles, neighbours])
    plant = Plant(np.zeros((1400, 1900), np.float32), np.hstack([centres - 4, centres + 4]), np.zeros(72, int))
    frames = []
    for shot in write_flight(tmp_path, plant, 384, gps_noise=1.0, rng=rng):
        detected = shot.boxes[rng.random(len(shot.boxes)) < 0.9, :2] + 4
        frames.append(frame_with(shot.path, detected + rng.normal(0, 1, detected.shape)))

    findings = survey(frames).findings
    places = np.array([SITE(*finding.coordinates) for finding in findings]) * [1, -1]
    errors, nearest = KDTree(centres * METRES_PER_PIXEL).query(places)
    assert sum(count == 1 for count in Counter(nearest).values()) >= 0.95 * 72 and np.median(errors) < 0.5
    assert all(len(set(finding.frames)) == len(finding.frames) for finding in findings)


@given(st.lists(st.tuples(st.floats(0, 6), st.floats(0, 6), st.integers(0, 4)), max_size=40))
def test_two_detections_in_one_frame_are_never_merged(sightings):
    rows = np.reshape(sightings, (-1, 3))
    frames = rows[:, 2].astype(int)
    groups, points = merge_sightings(rows[:, :2], frames, np.zeros_like(frames), 1.0)
    assert len(set(zip(groups, frames, strict=True))) == len(frames) and np.isfinite(points).all()


def test_an_object_that_a_hovering_drone_sees_1000_times_is_one_finding():
    points = np.random.default_rng(0).normal(0, 1, (1000, 2))
    assert merge_sightings(points, np.arange(1000), np.zeros(1000, int), 1.0)[0].max() == 0


def test_the_command_writes_four_files_that_agree_and_reports_unplaced_frames(weights, tmp_path):
    rng = np.random.default_rng(0)
    write_flight(tmp_path / "flight", make_plant(200, 200, 0.2, rng), 128, 0.2, rng)
    write_image(tmp_path / "flight" / "=no <gps>.jpg")
    main(["survey", "--weights", str(weights), str(tmp_path / "flight"), "--out", str(tmp_path / "out")])

    features = json.loads((tmp_path / "out" / "findings.geojson").read_bytes())["features"]
    with (tmp_path / "out" / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    marks = ElementTree.parse(tmp_path / "out" / "findings.kml").findall(".//{*}Placemark")
    for feature, row, mark in zip(features, rows, marks, strict=True):
        name, placed = feature["properties"]["class"], feature["properties"]["placed"]
        assert name in AWKWARD_NAMES and row["class"].removeprefix("'") == name and name in mark.findtext("{*}name")
        assert not any(cell.startswith("=") for cell in row.values())
        assert placed == (feature["properties"]["frames"] != ["=no <gps>.jpg"]) == (feature["geometry"] is not None)
        if placed:
            coordinates = [float(value) for value in mark.findtext(".//{*}coordinates").split(",")]
            assert (
                coordinates == feature["geometry"]["coordinates"] == [float(row["longitude"]), float(row["latitude"])]
            )
            assert coordinates == pytest.approx([-5, 38], abs=2e-4)
    assert {feature["properties"]["placed"] for feature in features} == {True, False}
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "unplaced: no GPS position" in page and "Positions are approximate" in page and "°C" not in page


def test_a_flight_with_no_findings_and_no_positions_still_gets_a_report(weights, tmp_path):
    write_image(tmp_path / "flight" / "a.tif")
    main(["survey", "--weights", str(weights), str(tmp_path / "flight"), "--out", str(tmp_path), "--threshold", "1"])
    assert "0 findings in 1 frame." in (tmp_path / "report.html").read_text(encoding="utf-8")
