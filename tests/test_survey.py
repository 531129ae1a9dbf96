"""`aqfnet survey`: findings, temperatures, coverage and files."""

import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import AWKWARD_NAMES
from helpers import error_of, write_image
from survey_flights import box, metres, write_boxes, write_frame

from aqfnet_d2 import InputError, survey
from aqfnet_d2.cli import main


def surveyed(tmp_path, rows, **options):
    return survey(tmp_path / "flight", detections=write_boxes(tmp_path, rows), **options)


def write_hot_spot(path, celsius, second=0):
    """On a module of 40 °C, which lies on ground of 25."""
    scene = np.full((64, 80), 25.0)
    scene[10:54, 30:70], scene[30:34, 38:42] = 40, celsius
    return box(write_frame(path, celsius=scene, second=second).name)


@pytest.mark.parametrize(
    ("sightings", "name", "temperature", "severity"),
    [
        ([47], "hot spot", 47, "low"),
        ([55, 120, 56], "hot spot", 56, "medium"),  # A glint in one frame.
        ([55, 120], "hot spot", 55, "medium"),
        ([65], "defect", 65, "high"),
        ([28], "abnormal low temperature", 28, "medium"),
        ([28], "defect", 28, "medium"),
    ],
)
def test_a_finding_has_its_extreme_against_the_healthy_module(tmp_path, sightings, name, temperature, severity):
    rows = [write_hot_spot(tmp_path / "flight" / f"{i}.jpg", celsius, i) for i, celsius in enumerate(sightings)]
    (finding,) = surveyed(tmp_path, [row | {"category_name": name} for row in rows]).findings
    assert finding.reading == pytest.approx((temperature, 40), abs=0.05) and finding.severity == severity


def test_conditions_and_severity_thresholds_are_settings(tmp_path):
    rows = [write_hot_spot(tmp_path / "flight" / "1.jpg", 55)]
    (duller,) = surveyed(tmp_path, rows, emissivity=0.8).findings
    surface = [(((celsius + 273.15) ** 4 - 0.2 * 298.15**4) / 0.8) ** 0.25 - 273.15 for celsius in (55, 40)]
    assert duller.reading == pytest.approx(surface, abs=0.05)
    assert surveyed(tmp_path, rows, severity_thresholds=(3, 12)).findings[0].severity == "high"


def test_two_near_identical_boxes_are_one_finding_and_two_neighbours_are_two(tmp_path):
    write_frame(tmp_path / "flight" / "1.jpg")
    rows = [box("1.jpg", 20, score=0.7), box("1.jpg", 20.5, name="diode"), box("1.jpg", 30, score=0.8)]
    assert [(f.class_name, f.score) for f in surveyed(tmp_path, rows).findings] == [("diode", 0.9), ("hot spot", 0.8)]


def test_boxes_just_under_the_threshold_are_candidates_unless_they_are_of_a_finding(tmp_path):
    for second in (1, 2):
        write_frame(tmp_path / "flight" / f"{second}.jpg", second=second)
    rows = [box("1.jpg", 10), box("2.jpg", 10, score=0.4), box("1.jpg", 70, score=0.4), box("1.jpg", 40, score=0.1)]
    result = surveyed(tmp_path, rows, threshold=0.5)
    assert [(finding.number, len(finding.sightings)) for finding in result.findings] == [(1, 1)]
    assert [(candidate.number, candidate.sightings[0].box[0]) for candidate in result.candidates] == [(2, 66)]


def test_each_site_has_its_own_map(tmp_path):
    places = {"1.jpg": 0, "2.jpg": 20, "far.jpg": 500_000}
    for name, east in places.items():
        write_frame(tmp_path / "flight" / name, east)
    result = surveyed(tmp_path, list(map(box, places)))
    assert [list(site.placements) for site in result.sites] == [[0, 1], [2]]
    assert sorted(metres(finding)[0] for finding in result.findings) == pytest.approx([*places.values()], abs=0.01)
    assert all(abs(finding.place.point[0]) < 25 for finding in result.findings)


def test_a_given_height_sets_the_scale_of_a_lone_frame(tmp_path):
    write_frame(tmp_path / "flight" / "1.jpg", height=0.4)
    assert "no height" in surveyed(tmp_path, [box("1.jpg", 70)]).unplaced[0]
    assert metres(surveyed(tmp_path, [box("1.jpg", 70)], height=60).findings[0]) == pytest.approx([6, 0], abs=0.01)


@pytest.mark.parametrize(("left_out", "gap"), [([], 0), ([(1, 1)], 4 * 3.6), ([(1, 0), (1, 1), (1, 2)], 4 * 16.4)])
def test_ground_among_the_frames_that_none_saw_is_a_gap(tmp_path, left_out, gap):
    for column, row in set(np.ndindex(3, 3)).difference(left_out):  # Frames of 8 by 6.4 m.
        write_frame(tmp_path / "flight" / f"{column}{row}.jpg", 6.0 * column, 5.0 * row)
    (coverage,) = surveyed(tmp_path, []).coverage
    assert coverage.gap_area == pytest.approx(gap, rel=0.05)
    assert coverage.seen_area == pytest.approx(20 * 16.4 - gap, rel=0.01)


def test_the_headline_says_what_was_not_inspected(tmp_path, capsys):
    write_frame(tmp_path / "flight" / "good.jpg")
    for number in range(5):
        (tmp_path / "flight" / f"{number}.jpg").write_bytes(b"")
    boxes, out = write_boxes(tmp_path, []), tmp_path / "out"
    with pytest.raises(SystemExit) as stop:
        main(["survey", "--detections", str(boxes), str(tmp_path / "flight"), "--out", str(out)])
    headline = "0 findings in 1 frame. Not inspected: 5 of 6 pictures."
    assert stop.value.code == 3 and headline in capsys.readouterr().out
    assert headline in (out / "report.html").read_text(encoding="utf-8")
    assert surveyed(tmp_path, []).unread["0.jpg"] == "not a readable image"


def test_the_command_writes_files_that_agree_and_never_reads_them_back(weights, tmp_path):
    flight = tmp_path / "flight"
    write_frame(flight / "1.jpg")
    write_image(flight / "=no <gps>.jpg")
    for _ in range(2):
        main(["survey", "--weights", str(weights), str(flight), "--out", str(flight / "out"), "--position-error", "2"])

    features = json.loads((flight / "out" / "findings.geojson").read_bytes())["features"]
    with (flight / "out" / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    marks = ElementTree.parse(flight / "out" / "findings.kml").findall(".//{*}Placemark")
    assert len(marks) == len(features)
    for feature, row in zip(features, rows, strict=True):
        properties = feature["properties"]
        assert properties.keys() >= {"id", "class", "score", "latitude", "longitude", "placed", "sightings", "frames"}
        assert properties["class"] in AWKWARD_NAMES and row["class"].removeprefix("'") == properties["class"]
        assert properties["frames"] == ["1.jpg" if properties["placed"] else "=no <gps>.jpg"]
        if properties["placed"]:
            assert feature["geometry"]["coordinates"] == [float(row["longitude"]), float(row["latitude"])]
            assert feature["geometry"]["coordinates"] == pytest.approx([-5, 38], abs=1e-4)
    assert {feature["properties"]["placed"] for feature in features} == {True, False}


def test_given_boxes_need_no_pytorch_and_the_function_prints_nothing(tmp_path):
    boxes = write_boxes(tmp_path, [write_hot_spot(tmp_path / "flight" / "1.jpg", 55)])
    script = (
        "import sys, aqfnet_d2;"
        f"aqfnet_d2.survey({str(tmp_path / 'flight')!r}, {str(tmp_path / 'out')!r}, detections={str(boxes)!r});"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    (feature,) = json.loads((tmp_path / "out" / "findings.geojson").read_bytes())["features"]
    assert {55, 40, 15, "medium"} <= {value for value in feature["properties"].values() if not isinstance(value, list)}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--weights", "w.pth"], "not both"),
        (["--tile", "640"], "tile applies to weights"),
        (["--threshold", "50"], "from 0 to 1"),
        (["--emissivity", "95"], "emissivity 95"),
        (["--severity-thresholds", "20", "10"], "two rising numbers"),
        (["--kind", "zoom"], "no such frames"),
    ],
)
def test_a_bad_option_is_one_line(tmp_path, options, words):
    write_frame(tmp_path / "flight" / "1.jpg")
    arguments = [tmp_path / "flight", "--detections", write_boxes(tmp_path, []), "--out", tmp_path / "out"]
    assert words in error_of(main, "survey", *arguments, *options)


def test_a_survey_needs_boxes_and_a_frame_that_can_be_read(tmp_path):
    (tmp_path / "flight").mkdir()
    (tmp_path / "flight" / "1.jpg").write_bytes(b"")
    with pytest.raises(InputError, match="either weights or detections"):
        survey(tmp_path / "flight")
    with pytest.raises(InputError, match="no image could be read"):
        surveyed(tmp_path, [])
