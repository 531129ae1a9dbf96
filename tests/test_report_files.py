# ruff: noqa: F401, F811 (fixtures are imported)
import json
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from helpers import write_raster
from pyproj import Transformer
from report_pages import NAMES, csv_rows, report, survey, written

from aqfnet_d2.commands.surveying import survey as run_survey
from aqfnet_d2.pictures.radiometry import Conditions
from aqfnet_d2.surveying.report.rendering import HEAT, Rendering

KML = {"": "http://www.opengis.net/kml/2.2"}


def test_the_three_exports_list_the_same_findings_and_no_candidates(survey, report):
    features = json.loads(report.with_name("findings.geojson").read_bytes())["features"]
    rows = csv_rows(report.with_name("findings.csv"))
    marks = ElementTree.parse(report.with_name("findings.kml")).findall(".//Placemark", KML)
    assert list(rows[0])[:8] == ["id", "class", "score", "latitude", "longitude", "placed", "sightings", "frames"]
    for finding, feature, row, mark in zip(survey.findings, features, rows, marks, strict=True):
        properties, place = feature["properties"], [finding.place.longitude, finding.place.latitude]
        assert list(properties) == list(row) and properties["id"] == int(row["id"]) == finding.number
        assert properties["frames"] == [survey.frames[sighting.frame].name for sighting in finding.sightings]
        assert properties["delta_t_k"] == float(row["delta_t_k"]) == round(finding.reading.delta, 1)
        assert properties["suggested_severity"] == finding.severity
        assert properties["position_error_m"] == round(finding.place.error, 2)
        assert feature["geometry"]["coordinates"] == pytest.approx(place, abs=1e-7)
        assert json.loads(f"[{mark.findtext('.//coordinates', '', KML)}]") == pytest.approx(place, abs=1e-7)
        assert mark.findtext("name", "", KML) == f"{finding.number}: {finding.class_name}"
        assert properties["class"] == finding.class_name
    assert {row["class"] for row in rows} == {f"'{name}" if name[0] == "=" else name for name in NAMES}
    assert not any("<" in value.text for mark in marks for value in mark.findall(".//value", KML))


def test_the_geotiff_has_each_defect_at_its_coordinates_and_temperature(survey, report):
    with rasterio.open(report.with_name("mosaic.tif")) as mosaic:
        to_mosaic = Transformer.from_crs("EPSG:4326", mosaic.crs, always_xy=True)
        black, white = (float(mosaic.tags()[f"CELSIUS_AT_{end}"]) for end in ("BLACK", "WHITE"))
        places = [to_mosaic.transform(f.place.longitude, f.place.latitude) for f in survey.findings]
        celsius = [black + levels[0] / 255 * (white - black) for levels in mosaic.sample(places)]
        covered = (mosaic.dataset_mask() > 0).sum() * mosaic.res[0] ** 2
        assert not mosaic.dataset_mask().all()
    expected = np.clip([finding.reading.temperature for finding in survey.findings], black, white)
    assert celsius == pytest.approx(expected, abs=2.5)  # Each defect stands 7 K or more from its module.
    assert covered == pytest.approx(survey.coverage[0].seen_area, rel=0.01)


def test_a_frames_colours_are_those_of_its_scale(survey):
    finding = next(finding for finding in survey.findings if finding.reading.delta > 0)
    sighting = finding.sightings[0]
    rendering = Rendering(survey.frames[sighting.frame], Conditions())
    picture = rendering.paint(tuple(map(int, sighting.box)), 1000)
    hottest = abs(picture.reshape(-1, 3).astype(int) - HEAT).sum(2).argmin(0).max()
    assert np.interp(hottest, [0, 255], rendering.span) == pytest.approx(sighting.reading.temperature, abs=0.3)


def test_orthomosaics_far_apart_get_a_mosaic_each_with_their_gaps_left_clear(tmp_path):
    celsius = np.full((1, 200, 300), 30, np.float32)
    celsius[0, 50:60, 200:210], celsius[0, :, :100] = 55, -9999
    for name, east in (("a.tif", 400_000), ("b.tif", 450_000)):
        grid = rasterio.Affine(0.1, 0, east, 0, -0.1, 4_200_000)
        write_raster(tmp_path / "in" / name, celsius, crs="EPSG:32630", transform=grid, nodata=-9999)
    boxes = [
        {"file_name": name, "bbox": [200, 50, 10, 10], "score": 0.9, "category_id": 1, "category_name": "hot"}
        for name in ("a.tif", "b.tif")
    ]
    (tmp_path / "boxes.json").write_text(json.dumps(boxes))
    result = run_survey(tmp_path / "in", tmp_path / "out", detections=tmp_path / "boxes.json")
    for finding in result.findings:
        with rasterio.open(tmp_path / "out" / ["mosaic.tif", "mosaic-2.tif"][finding.place.site]) as mosaic:
            assert next(mosaic.sample([finding.place.point[:2]]))[0] > 200
            assert (mosaic.dataset_mask() > 0).sum() * mosaic.res[0] ** 2 == pytest.approx(400, rel=0.03)
    assert {finding.place.site for finding in result.findings} == {0, 1}


def test_a_frame_that_has_gone_and_names_that_are_not_text_do_not_stop_the_report(survey, tmp_path, caplog):
    frames = [replace(frame, name="caf\udce9\x00.jpg") for frame in survey.frames]
    frames[0].path = tmp_path / "gone.jpg"
    page = written(replace(survey, frames=frames), tmp_path)
    assert "gone.jpg" in caplog.text
    assert len(ElementTree.parse(page.with_name("findings.kml")).findall(".//Placemark", KML)) == 10
    features = json.loads(page.with_name("findings.geojson").read_bytes())["features"]
    assert features[0]["properties"]["frames"][0] == frames[0].name


def test_the_report_needs_no_pytorch():
    code = "import sys, aqfnet_d2.surveying.report; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
