"""Which image a label belongs to. Every search is a lookup, so that many flights of the same names cost no more."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from pathlib import Path, PureWindowsPath

from aqfnet_d2.datasets.readers.naming import IMAGE_WORDS, has_word, is_role, mentioned_split, words
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.errors import InputError
from aqfnet_d2.pictures import IMAGE_SUFFIXES

_ROLE = "•"


class ImageIndex:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        images = tree.images
        self.paths = {str(image): image for image in images}
        self.folders = {image.parent for image in images}
        self.pattern, self.identity = cache(self._pattern), cache(self._identity)
        self.by_folder = _index(images, lambda folder: folder)
        self.by_pattern = _index(images, self.pattern)
        self.by_identity = _index(images, self.identity)
        self.by_folder_name = _index(images, lambda folder: folder.name.lower())
        self.by_stem = _index(images, lambda _: None)

    def pair(self, files: Iterable[Path], inner_name: Callable[[Path], str] = lambda _: "") -> dict[Path, Path]:
        """The image of each label file that is named after one. `inner_name` is what the file itself calls it.

        The image lies beside the file, or in the folder that mirrors the file's: train/images for train/labels. Only
        a folder of labels that mirrors nothing is paired more loosely, and never with another flight or split.
        """
        files, paired = list(files), {}
        for file in files:
            stem, folder = _stem(file.stem), file.parent
            if images := self.by_folder.get((folder, stem)) or self.by_pattern.get((self.pattern(folder), stem)):
                paired[file] = _only(images, file, inner_name(file) or file.stem)

        mirrored = {file.parent for file in paired}
        # Under labels/, where labels/train mirrors images/train, labels/old is not guessed at.
        strict_roots = {folder.parent for folder in mirrored if self.pattern(folder.parent)[-1:] == ((_ROLE,),)}
        taken = set(paired.values())
        for file in (file for file in files if file not in paired):
            stem, folder = _stem(file.stem), file.parent
            if folder not in mirrored and folder.parent not in strict_roots:
                images = [i for i in self._near(stem, self.identity(folder), folder.name) if i not in taken]
                if images:
                    paired[file] = _only(images, file, inner_name(file) or file.stem)
        taken = set(paired.values())
        for file in (file for file in files if file not in paired and inner_name(file)):
            # People rename label files, or images, and leave the name inside as it was.
            if (image := self.find(PureWindowsPath(inner_name(file)).name, file)) and image not in taken:
                paired[file] = image
        return paired

    def find_listed(self, name: str, list_file: Path) -> Path | None:
        """Like `find`, for a list that lies in a folder of its own, such as ImageSets/Main."""
        above = (folder for folder in list_file.parents if folder.is_relative_to(self.tree.root))
        return next(filter(None, (self.find(name, folder / list_file.name) for folder in above)), None)

    def find(self, name: str, label_file: Path) -> Path | None:
        """The image that a label file calls `name`, which may be a path on the labeller's machine."""
        written = PureWindowsPath(name)  # Reads both kinds of slash.
        for base in (label_file.parent, self.tree.root):
            exact = os.path.normpath(os.path.join(base, written.as_posix()))
            if exact in self.paths:
                return self.paths[exact]
            if not exact.startswith(f"{self.tree.root}{os.sep}") and os.path.isfile(exact):
                return Path(exact)
        identity = self.identity(label_file.parent) | _own_words(written.parent.parts)
        if split := mentioned_split(label_file.stem):
            identity |= {split}
        images = self._near(_stem(written.name), identity, written.parent.name)
        return _only(images, label_file, written.name) if images else None

    def _near(self, stem: str, identity: frozenset[str], folder_name: str) -> list[Path]:
        """The images of a name whose folders have most in common with a label's, and do not contradict it."""
        if images := self.by_identity.get((identity, stem)):
            return images
        named = self.by_folder_name.get((folder_name.lower(), stem), []) if _own_words([folder_name]) else []
        if len(named) == 1 and not self._names_another_split(named[0], identity):
            return named
        images = named or self.by_stem.get((None, stem), [])
        if len(self.folders) == 1:
            return images
        theirs = [self.identity(image.parent) for image in images]
        shared = [len(own & identity) if own <= identity or identity <= own else -1 for own in theirs]
        most = max([0, *shared])
        return [image for image, count in zip(images, shared, strict=True) if count == most]

    def _names_another_split(self, image: Path, identity: frozenset[str]) -> bool:
        split = self.tree.split_of(image.parent)
        return bool(split and split not in identity and identity & {"train", "val", "test"})

    def _parts(self, folder: Path) -> tuple[str, ...]:
        return Path(os.path.relpath(folder, self.tree.root)).parts

    def _pattern(self, folder: Path) -> tuple[tuple[str, ...], ...]:
        """The same for a folder of images and for the folder of labels that mirrors it."""
        marked = ([_ROLE if is_role(word) else word for word in words(part)] for part in self._parts(folder))
        return tuple((*(word for word in part if word != _ROLE), *[_ROLE] * (_ROLE in part)) for part in marked)

    def _identity(self, folder: Path) -> frozenset[str]:
        """What sets a folder apart, whatever its role: its flight or its split."""
        return _own_words(self._parts(folder))


def _own_words(names: Iterable[str]) -> frozenset[str]:
    """Each name without its role and its split, as one word; and its split as another."""
    found = set()
    for name in names:
        split = mentioned_split(name)
        rest = [word for word in words(name) if not is_role(word) and word != split]
        is_year = bool(split) and re.fullmatch(r"\d{4}", "".join(rest))  # As in train2017.
        found |= {split or "", "" if is_year else " ".join(rest)}
    return frozenset(found - {""})


def _stem(name: str) -> str:
    stem, suffix = os.path.splitext(name.lower())
    return stem if suffix in IMAGE_SUFFIXES else name.lower()


def _index(images: list[Path], key: Callable[[Path], Hashable]) -> dict[tuple[Hashable, str], list[Path]]:
    index = defaultdict(list)
    for image in images:
        index[key(image.parent), _stem(image.name)].append(image)
    return dict(index)


def _only(images: list[Path], label_file: Path, written: str) -> Path:
    """Where several fit, the one with the written ending, or the one in a folder called images."""
    name = PureWindowsPath(written).name.lower()
    tests: list[Callable[[Path], bool]] = [
        lambda image: image.name.lower() == name,
        lambda image: image.stem == label_file.stem,
        lambda image: has_word(image.parent.name, IMAGE_WORDS),
    ]
    for test in tests if len(images) > 1 else []:
        images = list(filter(test, images)) or images
    if len(images) > 1:
        raise InputError(f"{label_file}: its labels could be for {images[0]} or for {images[1]}; move one of them")
    return images[0]
