"""Pascal VOC, rotated or not: one XML file an image. Coordinates are taken as written, as labelImg means them."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from aqfnet_d2.datasets.readers.labels import Corners, ImageLabels, Label, around, enclosing, turned
from aqfnet_d2.datasets.readers.pairing import ImageIndex
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.datasets.readers.xml_files import documents


def read(tree: Tree, index: ImageIndex) -> list[ImageLabels]:
    found = {file: _read_image(file, root, tree) for file, root in documents(tree, "annotation")}
    for file, image in index.pair(found, lambda file: found[file].name).items():
        found[file].image = image
    return list(found.values())


def _read_image(file: Path, root: Element, tree: Tree) -> ImageLabels:
    image = ImageLabels("Pascal VOC", None, file, name=root.findtext("filename", "").strip() or file.stem)
    try:
        image.size = float(root.findtext("size/width") or 0), float(root.findtext("size/height") or 0)
    except ValueError:
        tree.report("unreadable size", f"{file}: <size> is not numbers; the image's own is used")
    for number, item in enumerate(root.findall("object"), 1):
        try:
            if not (class_name := item.findtext("name", "").strip()):
                raise ValueError
            image.labels.append(Label(_corners(item), class_name, f"object {number}"))
        except ValueError:
            image.spoil(tree, "unreadable annotation", f"{file}: object {number} needs a <name> and a box of numbers")
    return image


def _corners(item: Element) -> Corners:
    def numbers(box: str, *tags: str) -> list[float]:
        return [float(item.findtext(f"{box}/{tag}", "")) for tag in tags]

    if item.find("robndbox/cx") is not None:  # roLabelImg's.
        *upright, angle = numbers("robndbox", "cx", "cy", "w", "h", "angle")
        return turned(around(*upright), angle)
    if item.find("bndbox/xmin") is not None:
        degrees = float(item.findtext("attributes/attribute[name='rotation']/value") or 0)  # CVAT's.
        return turned(enclosing(numbers("bndbox", "xmin", "ymin", "xmax", "ymax")), math.radians(degrees))
    # Corner points, under names that differ from tool to tool: x1, x_left_top and the like.
    values = [e for box in item if box.tag in ("robndbox", "polygon", "bndbox") for e in box.iter() if not len(e)]
    xs, ys = ([float(e.text or "") for e in values if e.tag.startswith(axis)] for axis in "xy")
    return enclosing([value for point in zip(xs, ys, strict=True) for value in point])
