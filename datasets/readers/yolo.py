"""YOLO: one text file an image, with rows of a class number and a box or polygon in fractions of the image."""

from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from aqfnet_d2.datasets.readers.labels import Label, SplitLabels, enclosing, group_by_split, read_lines, read_rows
from aqfnet_d2.datasets.readers.tree import Tree, named_split, walk
from aqfnet_d2.errors import InputError
from aqfnet_d2.images import IMAGE_SUFFIXES

_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "test": "test"}


def read_described(tree: Tree) -> dict[str, SplitLabels]:
    """A data set that an Ultralytics `data.yaml` describes."""
    descriptions = {file: content for file in tree.labels(".yaml", ".yml") if (content := _description(file, tree))}
    files = [file for file in descriptions if file.stem == "data"] or list(descriptions)
    if len(files) > 1:
        raise InputError(f"{tree.path}: both {files[0]} and {files[1]} describe a data set; give the one to use")
    if not files:
        return {}
    file, content = files[0], descriptions[files[0]]
    if not any(content.get(key) for key in _SPLIT_KEYS):
        raise InputError(f"{file}: it gives no `train`, `val` or `test` path")
    images = []
    for key, split in _SPLIT_KEYS.items():
        entries = content.get(key) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            if place := _locate(entry, content.get("path") or "", file):
                images += [(split, image) for image in _listed_images(place, file, tree)]
            elif split == "test":  # Roboflow names a test folder whether or not there is one.
                tree.report("missing folder", f"{file}: cannot find {key}: {entry}")
            else:
                raise InputError(f"{file}: cannot find {key}: {entry}")
    return _read(images, _class_names(content["names"], file), "kpt_shape" in content, tree)


def read_plain(tree: Tree) -> dict[str, SplitLabels]:
    """A folder with the class names in a list, as Darknet, CVAT and labelImg write it."""
    lists = [*tree.labels(".names"), *(file for file in tree.labels(".txt") if file.name == "classes.txt")]
    if not lists:
        return {}
    try:
        names = [line.strip() for line in read_lines(lists[0]) if line.strip()]
    except UnicodeDecodeError as error:
        raise InputError(f"{lists[0]}: cannot be read as UTF-8 text") from error
    images = [(tree.split_of(image.parent), image) for image in tree.images]
    return _read(images, dict(enumerate(names)), False, tree)


def _description(file: Path, tree: Tree) -> dict[str, Any] | None:
    try:
        content = yaml.load(file.read_bytes(), yaml.BaseLoader)  # All text, so that a class named "no" stays so.
    except yaml.YAMLError as error:
        if tree.path.is_file() or file.stem == "data":
            raise InputError(f"{file}: not valid YAML: {' '.join(str(error).split())}") from error
        return None
    if not isinstance(content, dict) or not content.get("names"):
        return None
    return {key: value for key, value in content.items() if value not in ("null", "~")}


def _class_names(names: Any, file: Path) -> dict[int, str]:
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(numbered, dict) or not all(str(i).isdigit() and isinstance(n, str) for i, n in numbered.items()):
        raise InputError(f"{file}: `names` must be a list of names, or class numbers with their names")
    return dict(sorted((int(index), name.strip()) for index, name in numbered.items()))


def _locate(entry: str, base: str, description: Path) -> Path | None:
    """Paths are often those of the machine that wrote the file. Then the longest ending that exists here counts."""
    written = PureWindowsPath(str(base)) / str(entry)
    endings = (Path(*written.parts[start:]) for start in range(1, len(written.parts)))
    same_split = (ending for ending in endings if named_split(str(ending)) == named_split(str(entry)))
    candidates = [description.parent / path for path in (Path(written.as_posix()), *same_split)]
    if written.parts[:1] == ("..",):  # Roboflow means its own folder, even if the one above has a "train" too.
        candidates = candidates[1:] + candidates[:1]
    return next((candidate for candidate in candidates if candidate.exists()), None)


def _listed_images(place: Path, description: Path, tree: Tree) -> list[Path]:
    if place.is_dir():
        return [file for file in walk(place) if file.suffix.lower() in IMAGE_SUFFIXES]
    images = []
    for number, line in enumerate(place.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if line.strip() and (image := _locate(line.strip(), "", place) or _locate(line.strip(), "", description)):
            images.append(image)
        elif line.strip():
            tree.report("missing image", f"{place}:{number}: cannot find {line.strip()}")
    return images


def _read(images: list[tuple[str, Path]], names: dict[int, str], poses: bool, tree: Tree) -> dict[str, SplitLabels]:
    if not images:
        raise InputError(f"{tree.path}: YOLO labels, but no images")
    parse = partial(_parse, names, poses)
    found = [(split, read_rows(image, _label_file(image), parse, tree, normalised=True)) for split, image in images]
    classes: dict[str, int] = {}
    for index, name in names.items():
        classes.setdefault(name, index)
    return group_by_split([(split, labels) for split, labels in found if labels], classes)


def _label_file(image: Path) -> Path:
    beside = image.with_suffix(".txt")
    if "images" not in image.parts:
        return beside
    last = len(image.parts) - 1 - image.parts[::-1].index("images")
    apart = Path(*beside.parts[:last], "labels", *beside.parts[last + 1 :])
    return apart if apart.exists() else beside


def _parse(names: dict[int, str], poses: bool, line: str, number: int) -> Label:
    try:
        index, *values = map(float, line.split())
    except ValueError:
        raise ValueError("expected numbers, with spaces between them and a point for decimals") from None
    if len(values) == 5 or poses:  # A score, or keypoints, after the box.
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise ValueError("expected a class, then a box or a polygon")
    if not index.is_integer() or int(index) not in names:
        raise ValueError(f"class {index:g} has no name")
    if not all(-1 <= value <= 2 for value in values):
        raise ValueError("coordinates must be fractions of the image")
    if len(values) > 4:
        return Label(enclosing(values), names[int(index)], number)
    x, y, width, height = values
    return Label((x - width / 2, y - height / 2, x + width / 2, y + height / 2), names[int(index)], number)
