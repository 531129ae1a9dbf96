"""Writes a survey as GeoJSON, KML, CSV and one HTML page."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.files import write_text
from aqfnet_d2.pictures import read_picture
from aqfnet_d2.pictures.frame import memory_weight
from aqfnet_d2.reports.drawing import class_bgr, class_colour, encode_jpeg
from aqfnet_d2.reports.pages import data_url, write_page
from aqfnet_d2.reports.tables import BYTE_ORDER_MARK, csv_rows
from aqfnet_d2.survey.findings import Finding, Survey

_CROP_SIDE = 96
_COLUMNS = ["id", "class", "score", "latitude", "longitude", "placed", "sightings", "frames"]


def write_survey(survey: Survey, names: Sequence[str], title: str, failures: Sequence[str], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    rows = [_row(number, finding, survey, names) for number, finding in enumerate(survey.findings, 1)]
    accuracy = _accuracy(survey)

    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
            if row["placed"]
            else None,
            "properties": row,
        }
        for row in rows
    ]
    collection = {"type": "FeatureCollection", "description": accuracy, "features": features}
    write_text(out / "findings.geojson", json.dumps(collection, ensure_ascii=False))
    cells = ([row[key] if key != "frames" else "; ".join(row[key]) for key in _COLUMNS] for row in rows)
    write_text(out / "findings.csv", BYTE_ORDER_MARK + csv_rows([_COLUMNS, *cells]))
    write_page("findings.kml", out / "findings.kml", title=title, accuracy=accuracy, rows=rows)

    counts = Counter(finding.class_index for finding in survey.findings)
    drawn = zip(rows, survey.findings, _crops(survey), strict=True)
    write_page(
        "survey.html",
        out / "report.html",
        title=title,
        accuracy=accuracy,
        frame_count=len(survey.frames),
        classes=[(names[index], class_colour(index), count) for index, count in counts.most_common()],
        unplaced=sum(not row["placed"] for row in rows),
        problems=[f"{frame.name}: unplaced: {frame.lacks}" for frame in survey.frames if frame.lacks] + [*failures],
        flight_path=survey.flight_path.round(2).tolist(),
        findings=[r | {"position": f.position, "colour": class_colour(f.class_index), "crop": c} for r, f, c in drawn],
    )


def _row(number: int, finding: Finding, survey: Survey, names: Sequence[str]) -> dict[str, Any]:
    longitude, latitude = (round(value, 7) for value in finding.coordinates) if finding.coordinates else (None, None)
    frames = [survey.frames[index].name for index in finding.frames]
    values = [number, names[finding.class_index], round(finding.score, 3), latitude, longitude, latitude is not None]
    return dict(zip(_COLUMNS, [*values, len(frames), frames], strict=True))


def _accuracy(survey: Survey) -> str:
    text = "Positions are approximate. They come from each frame's GPS and gimbal angles, and assume flat ground"
    if heights := [frame.camera.height for frame in survey.frames if frame.camera]:
        height = float(np.median(heights))
        text += f" {height:.0f} m below the drone. There, a degree of tilt moves a position by at least "
        text += f"{height * np.radians(1):.1f} m. Without RTK, expect them to be off by 2 to 5 m"
    return f"{text}. Merging assumed {survey.position_error:g} m of error between frames. No temperatures were read."


def _crops(survey: Survey) -> list[str]:
    """Each finding's best sighting, as a data URL. A frame is read once, however many it holds."""
    by_frame = defaultdict(list)
    for index, finding in enumerate(survey.findings):
        by_frame[survey.frames[finding.frames[0]].path].append(index)

    def crops_of(path: Path) -> dict[int, str]:
        picture = read_picture(path)
        return {i: data_url(encode_jpeg(_crop(picture, survey.findings[i]), 80), "jpeg") for i in by_frame[path]}

    crops = {index: url for part in map_ahead(crops_of, by_frame, 8, memory_weight) for index, url in part.items()}
    return [crops[index] for index in range(len(survey.findings))]


def _crop(picture: np.ndarray, finding: Finding) -> np.ndarray:
    box = np.reshape(finding.box, (2, 2))
    side = int(min(max(48, 2 * (box[1] - box[0]).max()), *picture.shape[:2]))
    left, top = (box.mean(0) - side / 2).clip(0, np.array(picture.shape[1::-1]) - side).astype(int)
    method = cv2.INTER_AREA if side > _CROP_SIDE else cv2.INTER_CUBIC
    crop = cv2.resize(picture[top : top + side, left : left + side], (_CROP_SIDE, _CROP_SIDE), interpolation=method)
    first, second = ((box - (left, top)) * _CROP_SIDE / side + [[-2], [2]]).round().astype(int).tolist()
    return cv2.rectangle(crop, first, second, class_bgr(finding.class_index))
