"""A data set's files, what became of each, and the split that its place gives it."""

import os
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

from aqfnet_d2.datasets.readers.naming import LABEL_WORDS, has_word, mentioned_split, plain_split, split_among
from aqfnet_d2.datasets.records import Problem
from aqfnet_d2.listing import Listing
from aqfnet_d2.pictures import IMAGE_SUFFIXES

_WHOLE_SPLIT_SUFFIXES = (".json", ".xml")  # A file of these kinds may hold a split, and be named for it.


class Tree(Listing):
    """`path` is a data set's folder, or one label file in it."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = Path(os.path.abspath(path))
        self.is_one_file = self.path.is_file()
        self.root = self.path.parent if self.is_one_file else self.path
        if self.is_one_file and self.path.suffix.lower() not in (".yaml", ".yml") and _is_label_folder(self.root):
            self.root = self.root.parent
        self.problems: list[Problem] = []
        self.split_of = cache(self._split_of)
        self.add_folder(self.root)
        if self.is_one_file and self.path not in self.files:  # Hidden, but asked for by name.
            self.files.append(self.path)

    def report(self, kind: str, message: str) -> None:
        self.problems.append(Problem(kind, message))

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.name.lower().endswith(suffixes)]

    def label_files(self, *suffixes: str) -> list[Path]:
        """Those that may be read as labels: all, or the one that was named."""
        return [file for file in self.with_suffix(*suffixes) if not self.is_one_file or file == self.path]

    @property
    def images(self) -> list[Path]:
        return self.with_suffix(*IMAGE_SUFFIXES)

    def _split_of(self, path: Path) -> str | None:
        """The split of a folder, or of a file that holds many images' labels. The outermost name decides."""
        if path == self.root or not path.is_relative_to(self.root):
            return None
        if outer := self.split_of(path.parent):
            return outer
        inner = {plain_split(name) for name in self._split_names[path]}
        if "train" in inner and inner & {"val", "test"}:  # "Training data", with the splits inside it.
            return None
        return split_among(self._name(path), self._split_names[path.parent])

    @cached_property
    def _split_names(self) -> dict[Path, set[str]]:
        """In each folder, the subfolders and label files whose names mention a split."""
        folders = {file.parent for file in self.files}
        folders |= {parent for folder in folders for parent in folder.parents}
        names = defaultdict(set)
        for path in [*folders, *self.with_suffix(*_WHOLE_SPLIT_SUFFIXES)]:
            if mentioned_split(self._name(path)):
                names[path.parent].add(self._name(path))
        return names

    @staticmethod
    def _name(path: Path) -> str:
        return path.stem if path.suffix.lower() in _WHOLE_SPLIT_SUFFIXES else path.name


def _is_label_folder(folder: Path) -> bool:
    return has_word(folder.name.lower().partition("_")[0], LABEL_WORDS)
