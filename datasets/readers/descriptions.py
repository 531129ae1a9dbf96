"""Files that say which images form each split: Ultralytics' data.yaml, and lists such as ImageSets/Main/val.txt."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from aqfnet_d2.datasets.readers.labels import read_lines
from aqfnet_d2.datasets.readers.naming import IMAGE_WORDS, LABEL_WORDS, has_word, mentioned_split, plain_split
from aqfnet_d2.datasets.readers.pairing import ImageIndex
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.datasets.readers.yolo import read_class_list
from aqfnet_d2.errors import InputError

_NAME_KEYS = ("names", "classes", "class_names")


@dataclass
class Description:
    file: Path
    names: dict[int, str]
    has_poses: bool
    places: list[tuple[str, Path]] = field(default_factory=list)  # Each split's folders and single images.


def read_descriptions(tree: Tree) -> list[Description]:
    """Also adds to the tree the folders that they name outside it."""
    by_folder = defaultdict(list)
    for file in tree.label_files(".yaml", ".yml"):
        if content := _content(file, tree):
            by_folder[file.parent].append((file, content))
    descriptions = []
    for rivals in by_folder.values():
        (file, content), *others = [rival for rival in rivals if rival[0].stem.lower() == "data"] or rivals
        if others:
            raise InputError(f"{tree.path}: both {file} and {others[0][0]} describe a data set; give the one to use")
        descriptions.append(_describe(file, content, tree))
    return descriptions


def listed_splits(tree: Tree, index: ImageIndex) -> dict[Path, set[str]]:
    """The splits that lists such as train.txt give each image."""
    files = [file for file in tree.with_suffix(".txt") if not tree.is_settled(file) and plain_split(file.stem)]
    splits = defaultdict(set)
    for file in [file for file in files if file.parent.name.lower() == "main"] or files:
        if "trainval" in file.stem.lower().replace("_", ""):  # Such images are train unless another list has them.
            continue
        names = [line.strip() for line in read_lines(file) if line.strip()]
        images = [index.find_listed(name, file) for name in names]
        for image in filter(None, images):
            splits[image].add(str(plain_split(file.stem)))
            tree.use(file, "split lists")
        if missing := [name for name, image in zip(names, images, strict=True) if image is None]:
            tree.report("missing image", f"{file}: cannot find {len(missing):,} of its images, such as {missing[0]}")
    return dict(splits)


def _content(file: Path, tree: Tree) -> dict[str, Any] | None:
    try:
        content = yaml.load(file.read_bytes(), yaml.BaseLoader)  # All text, so that a class named "no" stays so.
    except yaml.YAMLError as error:
        if tree.is_one_file or file.stem.lower() == "data":
            raise InputError(f"{file}: not valid YAML: {' '.join(str(error).split())}") from error
        return None
    if not isinstance(content, dict):
        return None
    content = {key.lower(): value for key, value in content.items() if value not in ("null", "~", "")}
    return content if content.get("names") or (content.keys() & _NAME_KEYS and "train" in content) else None


def _describe(file: Path, content: dict[str, Any], tree: Tree) -> Description:
    tree.use(file, "descriptions")
    names = _class_names(next(content[key] for key in _NAME_KEYS if key in content), file, tree)
    description = Description(file, names, "kpt_shape" in content)
    for key, entries in content.items():
        if (split := plain_split(key)) is None or has_word(key, LABEL_WORDS):
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            place = _locate(entry, content.get("path", ""), file)
            if place is None and split == "train":
                raise InputError(f"{file}: cannot find {key}: {entry}")
            if place is None:  # Roboflow names all three folders, whether or not it wrote them.
                tree.report("missing folder", f"{file}: cannot find {key}: {entry}")
            else:
                description.places += [(split, path) for path in ([place] if place.is_dir() else _listed(place, tree))]
    folders = dict.fromkeys(path if path.is_dir() else path.parent for _, path in description.places)
    for folder in (folder for folder in folders if not folder.is_relative_to(tree.root)):
        for outside in (folder, *_label_folders(folder)):
            tree.add_folder(outside)
    if not description.places and not tree.images:
        raise InputError(f"{file}: it gives no `train`, `val` or `test` path")
    return description


def _class_names(names: Any, file: Path, tree: Tree) -> dict[int, str]:
    if isinstance(names, str) and (place := _locate(names, "", file)) and place.is_file():
        tree.use(place, "class names")
        return read_class_list(place)
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(numbered, dict) or not all(str(i).isdigit() and isinstance(n, str) for i, n in numbered.items()):
        raise InputError(f"{file}: `names` must be a list of names, or class numbers with their names")
    return dict(sorted((int(index), name.strip()) for index, name in numbered.items()))


def _locate(entry: str, base: str, description: Path) -> Path | None:
    """Paths are often those of the machine that wrote the file. Then the longest ending that exists here counts."""
    written = PureWindowsPath(str(base)) / str(entry)
    splits = list(filter(None, map(mentioned_split, PureWindowsPath(str(entry)).parts)))[-1:]
    endings = [written.parts[start:] for start in range(1, len(written.parts))]
    same_split = [Path(*ending) for ending in endings if set(splits) <= set(map(mentioned_split, ending))]
    candidates = [Path(written.as_posix()), *same_split]
    if written.parts[:1] == ("..",):  # Roboflow means its own folder, even if the one above has a "train" too.
        candidates = candidates[1:] + candidates[:1]
    return next(filter(None, (_in_any_case(description.parent / candidate) for candidate in candidates)), None)


def _in_any_case(path: Path) -> Path | None:
    """The path as it is spelt here. Windows and macOS do not mind the case."""
    path = Path(os.path.normpath(path))
    if path.exists() or path == path.parent:
        return path
    parent = _in_any_case(path.parent)
    siblings = parent.iterdir() if parent and parent.is_dir() else []
    return next((sibling for sibling in siblings if sibling.name.lower() == path.name.lower()), None)


def _listed(file: Path, tree: Tree) -> list[Path]:
    tree.use(file, "split lists")
    images = []
    for number, line in enumerate(map(str.strip, read_lines(file)), 1):
        if line and (image := _locate(line, "", file) or _locate(line, "", tree.root / file.name)):
            images.append(image)
        elif line:
            tree.report("missing image", f"{file}:{number}: cannot find {line}")
    return images


def _label_folders(image_folder: Path) -> list[Path]:
    """Those that mirror it: .../labels/train for .../images/train."""
    for folder in (image_folder, *image_folder.parents):
        if has_word(folder.name, IMAGE_WORDS):
            beside = (sibling for sibling in sorted(folder.parent.iterdir()) if has_word(sibling.name, LABEL_WORDS))
            return [path for sibling in beside if (path := sibling / image_folder.relative_to(folder)).is_dir()]
    return []
