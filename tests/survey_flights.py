"""Flights and scoring that the survey's tests share."""

import json
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
from scipy.spatial import KDTree

from aqfnet_d2.boxes import box_centres
from aqfnet_d2.synthetic.drone_jpeg import write_drone_jpeg
from aqfnet_d2.synthetic.flight import SITE
from aqfnet_d2.synthetic.plant import METRES_PER_PIXEL

NOON = datetime(2026, 6, 21, 12)


def write_frame(path, east=0.0, north=0.0, second=0, size=(64, 80), celsius=None, **metadata):
    """A blank frame, which matches no other. By default a pixel is 0.1 m, and north is up."""
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"height": 30, "yaw": 0, "focal_length": 300} | metadata
    position, time = SITE(east, north, inverse=True), NOON + timedelta(seconds=second)
    write_drone_jpeg(path, np.full(size, 100, np.uint8), celsius, position=position, time=time, **metadata)
    return path


def box(file_name, x=40, y=32, side=8, score=0.9, name="hot spot"):
    corner = [x - side / 2, y - side / 2]
    return {"file_name": file_name, "bbox": [*corner, side, side], "score": score, "category_name": name}


def write_boxes(folder, rows):
    (folder / "boxes.json").write_text(json.dumps(rows))
    return folder / "boxes.json"


def metres(finding):
    return np.array(SITE(finding.place.longitude, finding.place.latitude))


def count_exact(findings, frames, rows, key):
    """How many of the objects, which `key` tells apart in the rows, are one finding with just their own sightings."""
    objects = defaultdict(set)
    for row in rows:
        objects[row[key]].add((row["file_name"], round(max(row["bbox"][0], 0), 2)))
    found = [{(frames[s.frame].name, round(s.box[0], 2)) for s in finding.sightings} for finding in findings]
    return sum(sightings in found for sightings in objects.values())


def nearest_defects(findings, plant):
    """Each finding's metres from the nearest true defect, and that defect."""
    return KDTree(box_centres(plant.boxes) * [METRES_PER_PIXEL, -METRES_PER_PIXEL]).query(list(map(metres, findings)))
