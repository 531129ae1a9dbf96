"""CVAT's own XML for images. Polygons and rotated boxes become their enclosing upright boxes."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from aqfnet_d2.datasets.readers.labels import Corners, ImageLabels, Label, SplitLabels, enclosing, group_by_split
from aqfnet_d2.datasets.readers.tree import Tree, named_split
from aqfnet_d2.datasets.readers.xml_files import documents
from aqfnet_d2.errors import InputError


def read(tree: Tree) -> dict[str, SplitLabels]:
    found, names = [], []
    for file, root in documents(tree, "annotations"):
        if root.find("track") is not None:
            raise InputError(f"{file}: this is CVAT's format for video; export it as 'CVAT for images'")
        names += [(name.text or "").strip() for name in root.findall("meta//label/name")]
        for image in root.findall("image"):
            found.append((named_split(image.get("subset", "")) or tree.split_of(file), _read_image(file, image, tree)))
    names += [label.name for _, image in found for label in image.labels if label.name is not None]
    return group_by_split(found, {name: index for index, name in enumerate(dict.fromkeys(names))})


def _read_image(file: Path, element: Element, tree: Tree) -> ImageLabels:
    name = element.get("name", "")
    image = ImageLabels(tree.find_image(name, file), file, name=name)
    if element.get("width", "").isdigit() and element.get("height", "").isdigit():
        image.size = int(element.attrib["width"]), int(element.attrib["height"])
    for number, shape in enumerate((child for child in element if child.tag != "tag"), 1):
        place = f"{name}, shape {number}"
        try:
            image.labels.append(Label(_corners(shape), shape.attrib["label"].strip(), place))
        except (KeyError, ValueError):
            tree.report("unreadable annotation", f"{file}: {place}: this <{shape.tag}> gives no box")
    return image


def _corners(shape: Element) -> Corners:
    if shape.tag == "polygon":
        return enclosing([float(value) for value in re.split("[,;]", shape.attrib["points"])])
    x1, y1, x2, y2 = (float(shape.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr"))
    angle = math.radians(float(shape.get("rotation", 0)))
    cos, sin, width, height = abs(math.cos(angle)), abs(math.sin(angle)), x2 - x1, y2 - y1
    grow_x, grow_y = (width * cos + height * sin - width) / 2, (width * sin + height * cos - height) / 2
    return x1 - grow_x, y1 - grow_y, x2 + grow_x, y2 + grow_y
