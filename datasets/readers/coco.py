"""COCO JSON, as the COCO tools, Roboflow and CVAT write it."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from aqfnet_d2.datasets.readers.labels import Corners, ImageLabels, Label, SplitLabels, enclosing
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.errors import InputError

_COCO_KEY = re.compile(rb'"(images|annotations|categories|licenses)"\s*:\s*\[')


def read(tree: Tree) -> dict[str, SplitLabels]:
    files = [file for file in tree.labels(".json") if tree.path.is_file() or _looks_like_coco(file)]
    splits: dict[str, SplitLabels] = defaultdict(SplitLabels)
    # COCO's own download has captions and keypoints beside the instances.
    for file in [file for file in files if file.name.startswith("instances_")] or files:
        try:
            _read_file(file, splits[tree.split_of(file)], tree)
        except json.JSONDecodeError as error:
            raise InputError(f"{file}:{error.lineno}: not valid JSON: {error.msg}") from error
        except KeyError as error:
            raise InputError(f"{file}: not COCO JSON: the key {error} is missing") from error
        except (TypeError, ValueError, AttributeError, OSError, RecursionError) as error:
            raise InputError(f"{file}: not COCO JSON: {error}") from error
    return dict(splits)


def _looks_like_coco(file: Path) -> bool:
    with file.open("rb") as stream:
        return bool(_COCO_KEY.search(stream.read(65536).replace(b"\0", b"")))


def _read_file(file: Path, split: SplitLabels, tree: Tree) -> None:
    content = json.loads(file.read_bytes())
    annotations = content.get("annotations") or []
    names = _category_names(content["categories"], {_key(a.get("category_id")) for a in annotations})
    for category_id, name in sorted(names.items(), key=lambda item: int(item[0])):
        split.classes.setdefault(name, int(category_id))

    images = {}
    for image in content["images"]:
        if _key(image["id"]) in images:
            raise ValueError(f"two images have the id {image['id']}")
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        found = tree.find_image(image["file_name"], file)
        images[_key(image["id"])] = ImageLabels(found, file, name=image["file_name"], size=size, image_id=image["id"])

    for index, annotation in enumerate(annotations):
        place = f"annotation {annotation.get('id', index)}"
        try:
            crowd, area = bool(int(annotation.get("iscrowd") or 0)), float(annotation.get("area") or -1)
            label = Label(_corners(annotation), names[_key(annotation["category_id"])], place, crowd, area)
            images[_key(annotation["image_id"])].labels.append(label)
        except (KeyError, TypeError, ValueError):
            tree.report("unreadable annotation", f"{file}: {place} needs a box, a listed image and a listed category")
    split.images.extend(images.values())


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
    return x, y, x + width, y + height
