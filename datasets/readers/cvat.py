"""CVAT's own XML for images. Every shape that has an extent becomes its enclosing upright box."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from aqfnet_d2.datasets.readers.labels import Corners, ImageLabels, Label, around, enclosing, turned
from aqfnet_d2.datasets.readers.naming import mentioned_split
from aqfnet_d2.datasets.readers.pairing import ImageIndex
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.datasets.readers.xml_files import documents
from aqfnet_d2.errors import InputError


def read(tree: Tree, index: ImageIndex) -> list[ImageLabels]:
    found = []
    for file, root in documents(tree, "annotations"):
        if root.find("track") is not None:
            raise InputError(f"{file}: this is CVAT's format for video; export it as 'CVAT for images'")
        images = [_read_image(file, element, tree, index) for element in root.findall("image")]
        names = [(name.text or "").strip() for name in root.findall("meta//label/name")]
        names += [label.name for image in images for label in image.labels if label.name is not None]
        classes = {name: number for number, name in enumerate(dict.fromkeys(names))}
        for image in images:
            image.classes = classes
        found += images
    return found


def _read_image(file: Path, element: Element, tree: Tree, index: ImageIndex) -> ImageLabels:
    name, subset = element.get("name", ""), element.get("subset", "")
    # A project's subsets are folders.
    path = (subset and index.find(f"{subset}/{name}", file)) or index.find(name, file)
    image = ImageLabels("CVAT", path, file, name=name, split=mentioned_split(subset) or tree.split_of(file))
    if element.get("width", "").isdigit() and element.get("height", "").isdigit():
        image.size = int(element.attrib["width"]), int(element.attrib["height"])
    for number, shape in enumerate((child for child in element if child.tag != "tag"), 1):
        place = f"{name}, shape {number}"
        try:
            image.labels.append(Label(_corners(shape), shape.attrib["label"].strip(), place))
        except (KeyError, ValueError):
            image.spoil(tree, "unreadable annotation", f"{file}: {place}: this <{shape.tag}> gives no box")
    return image


def _corners(shape: Element) -> Corners:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    angle = math.radians(float(shape.get("rotation", 0)))
    if shape.tag in ("polygon", "polyline"):
        return enclosing([float(value) for value in re.split("[,;]", shape.attrib["points"])])
    if shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return x, y, x + width, y + height
    if shape.tag == "ellipse":
        (x, y, across, down), cos, sin = numbers("cx", "cy", "rx", "ry"), math.cos(angle), math.sin(angle)
        return around(x, y, 2 * math.hypot(across * cos, down * sin), 2 * math.hypot(across * sin, down * cos))
    return turned(enclosing(numbers("xtl", "ytl", "xbr", "ybr")), angle)
