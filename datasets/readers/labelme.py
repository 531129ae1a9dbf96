"""LabelMe and X-AnyLabeling: one JSON file an image. Each shape becomes its enclosing upright box."""

import json
import math
import re
from pathlib import Path
from typing import Any

from aqfnet_d2.datasets.readers.labels import Corners, ImageLabels, Label, around, enclosing, opening_of
from aqfnet_d2.datasets.readers.pairing import ImageIndex
from aqfnet_d2.datasets.readers.tree import Tree

_LABELME_KEY = re.compile(rb'"shapes"\s*:\s*\[|"imageData"\s*:')


def read(tree: Tree, index: ImageIndex) -> list[ImageLabels]:
    files = [file for file in tree.label_files(".json") if _LABELME_KEY.search(opening_of(file, 4096))]
    found = {file: _read_file(file, tree) for file in files}
    for file, image in index.pair(files, lambda file: found[file].name).items():
        found[file].image = image
    return list(found.values())


def _read_file(file: Path, tree: Tree) -> ImageLabels:
    tree.use(file, "labels")  # So that it is not tried as COCO.
    image = ImageLabels("LabelMe", None, file, name=file.stem)
    try:
        content = json.loads(file.read_bytes())
        image.name = str(content.get("imagePath") or file.stem)
        image.size = float(content.get("imageWidth") or 0), float(content.get("imageHeight") or 0)
        shapes = list(content["shapes"])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        image.spoil(tree, "unreadable label file", f"{file}: not LabelMe's JSON: {error}")
        return image
    for number, shape in enumerate(shapes, 1):
        try:
            if shape["label"] is None or not (name := str(shape["label"]).strip()):
                raise ValueError
            image.labels.append(Label(_corners(shape), None if name == "__ignore__" else name, f"shape {number}"))
        except (KeyError, TypeError, ValueError):
            image.spoil(tree, "unreadable annotation", f"{file}: shape {number} needs a label, and two points or more")
    return image


def _corners(shape: dict[str, Any]) -> Corners:
    first, second, *others = ([float(x), float(y)] for x, y in shape["points"])
    if shape.get("shape_type") == "circle":  # Its centre, and a point on it.
        return around(first[0], first[1], 2 * math.dist(first, second), 2 * math.dist(first, second))
    return enclosing([value for point in (first, second, *others) for value in point])
