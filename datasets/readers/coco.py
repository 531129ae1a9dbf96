"""COCO JSON, as the COCO tools, Roboflow, CVAT and HIT-UAV's authors write it."""

import json
import math
import re
from pathlib import Path
from typing import Any

from aqfnet_d2.datasets.readers.labels import Corners, ImageLabels, Label, enclosing, opening_of, turned
from aqfnet_d2.datasets.readers.pairing import ImageIndex
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.errors import InputError

_COCO_KEY = re.compile(rb'"(images|annotations?|categories|licenses)"\s*:\s*\[', re.IGNORECASE)


def read(tree: Tree, index: ImageIndex) -> list[ImageLabels]:
    files = [file for file in tree.label_files(".json") if not tree.is_settled(file)]
    files = [file for file in files if tree.is_one_file or _COCO_KEY.search(opening_of(file, 65536))]
    with_instances = {file.parent for file in files if file.name.startswith("instances_")}
    found = []
    for file in files:
        if file.parent in with_instances and file.name.startswith(("captions_", "person_keypoints_", "panoptic_")):
            tree.leave(file, "COCO labels for another task")
            continue
        try:
            found += _read_file(file, tree, index)
        except json.JSONDecodeError as error:
            raise InputError(f"{file}:{error.lineno}: not valid JSON: {error.msg}") from error
        except KeyError as error:
            raise InputError(f"{file}: not COCO JSON: the key {error} is missing") from error
        except (TypeError, ValueError, AttributeError, OSError, RecursionError) as error:
            raise InputError(f"{file}: not COCO JSON: {error}") from error
    return found


def _read_file(file: Path, tree: Tree, index: ImageIndex) -> list[ImageLabels]:
    content = {key.lower(): value for key, value in json.loads(file.read_bytes()).items()}
    annotations = content.get("annotations") or content.get("annotation") or []
    if "images" not in content and not annotations and not tree.is_one_file:
        return []  # Such as the list of categories that Label Studio puts beside YOLO labels.
    names = _category_names(content["categories"], {_key(a.get("category_id")) for a in annotations})
    classes: dict[str, int] = {}
    for category_id, name in sorted(names.items(), key=lambda item: int(item[0])):
        classes.setdefault(name, int(category_id))

    images = {}
    for image in content["images"]:
        if _key(image["id"]) in images:
            raise ValueError(f"two images have the id {image['id']}")
        name = image["filename"] if "filename" in image and "file_name" not in image else image["file_name"]
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        images[_key(image["id"])] = ImageLabels(
            "COCO",
            index.find(name, file),
            file,
            [],
            name,
            size,
            image["id"],
            classes=classes,
            split=tree.split_of(file),
        )
    if images and not content.keys() & {"annotations", "annotation"}:
        tree.report("no annotations", f"{file}: it has no `annotations` key, only {', '.join(content)}")

    for number, annotation in enumerate(annotations):
        place = f"annotation {annotation.get('id', number)}"
        if (owner := images.get(_key(annotation.get("image_id")))) is None:
            tree.report("unreadable annotation", f"{file}: {place} is for an image that is not listed")
            continue
        try:
            crowd, area = bool(int(annotation.get("iscrowd") or 0)), float(annotation.get("area") or -1)
            owner.labels.append(Label(_corners(annotation), names[_key(annotation["category_id"])], place, crowd, area))
        except (KeyError, TypeError, ValueError, AttributeError):
            owner.spoil(tree, "unreadable annotation", f"{file}: {place} needs a box and a listed category")
    return list(images.values())


def _key(identifier: Any) -> str:
    """Ids 7, 7.0 and "7" are the same."""
    return str(identifier).removesuffix(".0")


def _category_names(categories: list[dict[str, Any]], used: set[str]) -> dict[str, str]:
    # Roboflow lists the project itself as a category, which is the parent of the rest and has no boxes.
    def is_unused_parent(category: dict[str, Any]) -> bool:
        others = [other.get("supercategory") for other in categories if other is not category]
        return _key(category["id"]) not in used and category["name"] in others

    return {_key(c["id"]): str(c["name"] or c["id"]).strip() for c in categories if not is_unused_parent(c)}


def _corners(annotation: dict[str, Any]) -> Corners:
    if not annotation.get("bbox"):
        return enclosing([float(value) for polygon in annotation["segmentation"] for value in polygon])
    x, y, width, height = map(float, annotation["bbox"])
    corners = enclosing((x, y, x + width, y + height))
    attributes = annotation.get("attributes")
    degrees = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0  # CVAT's.
    return turned(corners, math.radians(degrees)) if degrees else corners
