"""The files of a data set: finding labels, the images that they name, and the split that they belong to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath

from aqfnet_d2.datasets.records import Problem
from aqfnet_d2.errors import InputError
from aqfnet_d2.images import IMAGE_SUFFIXES

MAX_FILES = 3_000_000
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@cache
def named_split(text: str) -> str | None:
    """The split that the last such word in a path names."""
    words = reversed(re.findall(r"[a-z]+", text.lower()))
    return next((_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS), None)


def walk(root: Path) -> Iterator[Path]:
    """Every file in order, through links, except hidden ones and a training run's output."""
    seen, count = set(), 0
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        skip = real in seen or "predictor.yaml" in names
        seen.add(real)
        subfolders[:] = [] if skip else sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        if (count := count + len(names)) > MAX_FILES:
            raise InputError(f"{root}: more than the limit of {MAX_FILES:,} files")
        if not skip:
            parent = Path(folder)
            yield from (parent / name for name in sorted(names) if not name.startswith("."))


class Tree:
    """`path` is a data set's folder, or one label file in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = path if path.is_dir() else path.parent
        if path.is_file() and self.root.name.lower().startswith(("annotation", "label")):
            self.root = self.root.parent
        self.problems: list[Problem] = []

    def report(self, kind: str, message: str) -> None:
        self.problems.append(Problem(kind, message))

    def labels(self, *suffixes: str) -> list[Path]:
        if self.path.is_file():
            return [self.path] if self.path.suffix.lower() in suffixes else []
        return [file for suffix in suffixes for file in self._by_suffix[suffix]]

    @cached_property
    def images(self) -> list[Path]:
        return sorted((file for suffix in IMAGE_SUFFIXES for file in self._by_suffix[suffix]), key=str)

    def split_of(self, path: Path) -> str:
        return named_split(str(path).removeprefix(str(self.root.parent))) or "train"

    def find_image(self, name: str, label_file: Path) -> Path | None:
        """The image that a label file calls `name`, which may be a path on the labeller's machine."""
        written = PureWindowsPath(name)  # Reads both kinds of slash.
        if (beside := label_file.parent / written.as_posix()).is_file():
            return beside
        stem = written.stem if written.suffix.lower() in IMAGE_SUFFIXES else written.name
        candidates = self._by_stem.get(stem.lower(), [])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        split = self.split_of(label_file if label_file.suffix == ".json" else label_file.parent)

        def closeness(image: Path) -> tuple[int, bool, int, bool]:
            return (
                _shared_length(image.parts[-2::-1], written.parts[-2::-1]),
                self.split_of(image.parent) == split,
                _shared_length(image.parts, label_file.parts),
                image.parent.name.lower() in ("images", "jpegimages"),
            )

        ranked = sorted(((*closeness(image), image.name == written.name, image) for image in candidates), reverse=True)
        if ranked[0][:-1] == ranked[1][:-1]:
            self.report("ambiguous image", f"{label_file}: {name} could be {ranked[0][-1]} or {ranked[1][-1]}")
            return None
        return ranked[0][-1]

    @cached_property
    def _by_suffix(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in walk(self.root):
            files[file.suffix.lower()].append(file)
        return files

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        images = defaultdict(list)
        for image in self.images:
            images[image.stem.lower()].append(image)
        return images


def _shared_length(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    return len(os.path.commonprefix([first, second]))
