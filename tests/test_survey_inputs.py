"""What a survey makes of its files: positions, twins, rasters, and any detector's boxes."""

import json
import shutil

import numpy as np
import pytest
from helpers import shared, write_raster
from pyproj import Geod, Transformer
from rasterio import Affine
from survey_flights import box, metres, write_boxes, write_frame

from aqfnet_d2 import InputError, survey
from aqfnet_d2.pictures import read_header
from aqfnet_d2.pictures.shot import read_shot

EARTH = Geod(ellps="WGS84")


def finding_at_centre(path, tmp_path):
    width, height = read_header(path)[:2]
    result = survey(path, detections=write_boxes(tmp_path, [box(path.name, width / 2, height / 2)]))
    return result, result.findings[0].place


@pytest.mark.parametrize(
    "name",
    [
        "faults/dji-longtitude/frame.jpg",
        "faults/dji-xt2-no-sensor-size/frame.jpg",
        "radiometric/DJI_XT2.jpg",
        "radiometric/DJI_XTR.jpg",
    ],
)
def test_a_file_with_a_position_is_placed(tmp_path, name):
    result, place = finding_at_centre(shared(f"data/{name}"), tmp_path)
    shot = result.frames[0].shot
    assert EARTH.inv(shot.longitude, shot.latitude, place.longitude, place.latitude)[2] < 0.1 and place.error > 2


def test_angles_that_are_all_zero_are_not_believed(tmp_path):
    result, place = finding_at_centre(shared("data/faults/dji-zero-gimbal/frame.jpg"), tmp_path)
    assert place is None and "no gimbal angles" in result.unplaced[0] and "Not on the map: 1 frame" in result.headline


def test_a_real_oblique_frame_is_placed(tmp_path):
    (path,) = shared("data/thermal/dji_m3t").iterdir()
    _, place = finding_at_centre(path, tmp_path)
    bearing, _, distance = EARTH.inv(-85.8995615, 42.9533945, place.longitude, place.latitude)
    assert (bearing, distance) == pytest.approx((0.3, 21.293 / np.tan(np.radians(54))), abs=0.05)


def test_the_table_gives_the_focal_length_that_a_file_omits():
    assert read_shot(shared("data/radiometric/M2EA_iirp.jpg")).focal_length == pytest.approx(758, abs=1)


def test_one_real_hot_spot_in_three_frames_is_one_finding_with_a_temperature(tmp_path):
    folder = shared("data/thermal/dji_xt2")
    pixels = [(449, 62), (452, 285), (457, 507)]
    rows = [box(path.name, *pixel, side=10) for path, pixel in zip(sorted(folder.iterdir()), pixels, strict=True)]
    (finding,) = survey(folder, detections=write_boxes(tmp_path, rows)).findings
    assert len(finding.sightings) == 3 and finding.reading.delta > 3


@pytest.mark.parametrize(
    ("crs", "transform", "square_metres"),
    [
        ("EPSG:32630", Affine(0.1, 0, 500_000, 0, -0.1, 4_200_000), 120),
        ("EPSG:32630", Affine(0.08, 0.06, 500_000, 0.06, -0.08, 4_200_000), 120),
        ("EPSG:4326", Affine(1e-6, 0, 10, 0, -1e-6, 0.5), 147.7),
    ],
)
def test_an_orthomosaic_is_placed_by_its_own_coordinates(tmp_path, crs, transform, square_metres):
    celsius = np.full((1, 100, 200), 30, np.float32)
    celsius[0, 48:52, 148:152], celsius[0, :, :80] = 55, -9999
    write_raster(tmp_path / "flight" / "ortho.tif", celsius, crs=crs, transform=transform, nodata=-9999)
    result = survey(tmp_path / "flight", detections=write_boxes(tmp_path, [box("ortho.tif", 150, 50)]))
    (finding,) = result.findings
    x, y, _ = np.reshape(tuple(transform), (3, 3)) @ [150, 50, 1]
    expected = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y)
    assert (finding.place.longitude, finding.place.latitude) == pytest.approx(expected, abs=1e-8)
    assert (finding.reading, finding.severity) == ((55, 30), "high")
    assert result.coverage[0].seen_area == pytest.approx(square_metres, rel=0.02)


@pytest.mark.parametrize(
    ("thermal", "others"),
    [
        ("DJI_0007_T.JPG", ["DJI_0007_W.JPG", "DJI_0007_Z.JPG"]),
        ("DJI_20260621120000_0007_T_point3.JPG", ["DJI_20260621120001_0007_V_point3.JPG"]),
        ("DJI_0008_T.JPG", ["DJI_0007_W.JPG"]),
        ("thermal/dji_0007_t.jpg", ["rgb/dji_0007_v.jpg"]),
        ("DJI_0007_R.JPG", ["DJI_0008.jpg"]),
    ],
)
def test_of_twins_only_the_thermal_frame_is_surveyed(tmp_path, thermal, others):
    write_frame(tmp_path / "flight" / thermal)
    for name in others:
        write_frame(tmp_path / "flight" / name, second=1, size=(120, 160))
    boxes = write_boxes(tmp_path, [box(name) for name in [thermal, *others]])
    result = survey(tmp_path / "flight", detections=boxes)
    assert [(frame.name, frame.twin.name) for frame in result.frames] == [(thermal, others[0])]
    assert len(result.findings) == 1 and "The thermal frames were surveyed" in result.notes[0] and not result.unread

    chosen = survey(tmp_path / "flight", detections=boxes, kind="visible")
    by_its_boxes = survey(tmp_path / "flight", detections=write_boxes(tmp_path, [box(others[0])]))
    assert [frame.name for frame in chosen.frames] == [frame.name for frame in by_its_boxes.frames] == others[:1]


def test_letters_in_names_set_nothing_aside_unless_a_shot_was_saved_twice(tmp_path):
    for second, name in enumerate(["row_1_W.jpg", "row_1_S.jpg", "row_2_T.jpg", "other.jpg"]):
        write_frame(tmp_path / "flight" / name, second=10 * second)
    assert len(survey(tmp_path / "flight", detections=write_boxes(tmp_path, [])).frames) == 4


@pytest.mark.parametrize("stated", ["a/1.jpg", "a\\1.jpg", "./a/1.jpg", "flight/a/1.jpg", "C:\\drone\\june\\a\\1.jpg"])
def test_boxes_find_their_frame_wherever_the_detector_ran(tmp_path, stated):
    write_frame(tmp_path / "flight" / "a" / "1.jpg")
    write_frame(tmp_path / "flight" / "b" / "1.jpg", east=20)
    (finding,) = survey(tmp_path / "flight", detections=write_boxes(tmp_path, [box(stated)])).findings
    assert metres(finding) == pytest.approx([0, 0], abs=0.01)


def test_an_accent_is_the_same_however_it_is_encoded(tmp_path):
    write_frame(tmp_path / "flight" / "caf\u00e9.jpg")
    assert len(survey(tmp_path / "flight", detections=write_boxes(tmp_path, [box("cafe\u0301.jpg")])).findings) == 1


def test_another_flights_boxes_are_not_taken_for_ours(tmp_path):
    write_frame(tmp_path / "monday" / "1.jpg")
    write_frame(tmp_path / "monday" / "2.jpg", east=20)
    result = survey(tmp_path / "monday", detections=write_boxes(tmp_path, [box("monday/1.jpg"), box("tuesday/2.jpg")]))
    assert len(result.findings) == 1 and "tuesday/2.jpg" in result.notes[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[{", "not JSON"),
        ({"annotations": []}, "must be a list"),
        ([{"image_id": 1, "bbox": [1, 1, 5, 5]}], "box 1 has no file_name"),
        ([box("a/1.jpg"), box("a/1.jpg") | {"bbox": [1, 2, 3]}], "box 2: bbox must be"),
        ([box("a/1.jpg", side=-4)], "bbox must be"),
        ([box("a/1.jpg", x=float("nan"))], "bbox must be"),
        ([box("a/1.jpg", score=87)], "score must be from 0 to 1"),
        ([box("a/1.jpg", 0.5, 0.5, 0.1)], "shares of the frame"),
        ([box("a/1.jpg", x=900)], "outside a/1.jpg"),
        ([box("9.jpg")], "none of its files"),
        ([box("1.jpg")], "could be a/1.jpg or b/1.jpg"),
    ],
)
def test_a_bad_file_of_boxes_is_named_in_one_line(tmp_path, content, words):
    write_frame(tmp_path / "flight" / "a" / "1.jpg")
    shutil.copytree(tmp_path / "flight" / "a", tmp_path / "flight" / "b")
    (tmp_path / "boxes.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=f"^[^\n]*boxes.json[^\n]*{words}[^\n]*$"):
        survey(tmp_path / "flight", detections=tmp_path / "boxes.json")
