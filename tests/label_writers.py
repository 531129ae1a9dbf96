"""Writes a split out again in each format, as the tools that users have would."""

import json
from pathlib import Path

from helpers import write_text


def write_split(label_format, split, root, name):
    folder = root / name
    (folder / "images").mkdir(parents=True)
    for record in split.records:
        (folder / "images" / Path(record.file_name).name).symlink_to(record.file_name)
    images = [
        (Path(r.file_name), r.width, r.height, list(zip(r.classes.tolist(), r.boxes.tolist(), strict=True)))
        for r in split.records
    ]
    WRITERS[label_format](images, split.class_names, folder)


def _coco(images, names, folder):
    content = {
        "images": [{"id": i, "file_name": f.name, "width": w, "height": h} for i, (f, w, h, _) in enumerate(images)],
        "categories": [{"id": 5 * i, "name": name} for i, name in enumerate(names)],
        "annotations": [
            {"image_id": i, "category_id": 5 * c, "bbox": [x, y, r - x, b - y]}
            for i, (*_, objects) in enumerate(images)
            for c, (x, y, r, b) in objects
        ],
    }
    write_text(folder / "labels.json", json.dumps(content))


def _yolo(images, names, folder):
    for file, w, h, objects in images:
        rows = [f"{c} {(x + r) / 2 / w} {(y + b) / 2 / h} {(r - x) / w} {(b - y) / h}" for c, (x, y, r, b) in objects]
        write_text(folder / "labels" / f"{file.stem}.txt", "\n".join(rows))
    write_text(
        folder.parent / "data.yaml",
        json.dumps({"names": names} | {p.name: f"{p.name}/images" for p in folder.parent.iterdir() if p.is_dir()}),
    )


def _voc(images, names, folder):
    for file, w, h, objects in images:
        box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        body = "".join(f"<object><name>{names[c]}</name>{box.format(*corners)}</object>" for c, corners in objects)
        head = f"<filename>{file.name}</filename><size><width>{w}</width><height>{h}</height></size>"
        write_text(folder / "Annotations" / f"{file.stem}.xml", f"<annotation>{head}{body}</annotation>")


def _cvat(images, names, folder):
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    body = ""
    for file, w, h, objects in images:
        boxes = "".join(box.format(names[c], *corners) for c, corners in objects)
        body += f'<image name="{file.name}" width="{w}" height="{h}">{boxes}</image>'
    write_text(folder / "annotations.xml", f"<annotations>{body}</annotations>")


def _dota(images, names, folder):
    for file, *_, objects in images:
        rows = [f"{x} {y} {r} {y} {r} {b} {x} {b} {names[c]} 0\n" for c, (x, y, r, b) in objects]
        write_text(folder / "labelTxt" / f"{file.stem}.txt", "".join(rows))


def _visdrone(images, _, folder):
    for file, *_, objects in images:
        rows = [f"{x},{y},{r - x},{b - y},1,{c + 1},0,0\n" for c, (x, y, r, b) in objects]
        write_text(folder / "annotations" / f"{file.stem}.txt", "".join(rows))


WRITERS = {"COCO": _coco, "YOLO": _yolo, "Pascal VOC": _voc, "CVAT": _cvat, "DOTA": _dota, "VisDrone": _visdrone}
