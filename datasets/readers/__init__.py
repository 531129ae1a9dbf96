"""Reads all the labels in a folder, whatever their formats, and accounts for every file in it."""

from collections import Counter
from pathlib import Path

from aqfnet_d2.datasets.readers import coco, cvat, labelme, text_files, voc
from aqfnet_d2.datasets.readers.checks import Tallies, check_split, report_tallies
from aqfnet_d2.datasets.readers.descriptions import listed_splits, read_descriptions
from aqfnet_d2.datasets.readers.labels import ImageLabels
from aqfnet_d2.datasets.readers.merging import choose_labels, classes_of
from aqfnet_d2.datasets.readers.pairing import ImageIndex
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.datasets.records import Dataset
from aqfnet_d2.errors import InputError
from aqfnet_d2.pictures.header import IMAGE_SUFFIXES, UNSUPPORTED_SUFFIXES, VIDEO_SUFFIXES

_UNLABELLED, _UNSUPPORTED = "an image without labels", "an image of a kind that cannot be read"
_REASONS = {
    **dict.fromkeys(IMAGE_SUFFIXES, _UNLABELLED),
    **dict.fromkeys(UNSUPPORTED_SUFFIXES, _UNSUPPORTED),
    **dict.fromkeys(VIDEO_SUFFIXES, "a video"),
}


def read_dataset(path: str | Path) -> Dataset:
    """`path` is a folder, or one label file."""
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or folder")
    tree = Tree(Path(path))
    descriptions = read_descriptions(tree)
    index = ImageIndex(tree)
    found = text_files.read(tree, index, descriptions)
    for reader in (labelme, coco, cvat, voc):
        found += reader.read(tree, index)
    for source in {labels.source for labels in found if labels.source}:
        tree.leave(source, "labels for images that are missing, left out or labelled elsewhere")
    members = choose_labels(found, {} if tree.is_one_file else listed_splits(tree, index), tree)
    if not members:
        raise InputError(
            f"{path}: found no COCO, YOLO, Pascal VOC, LabelMe, CVAT, DOTA or VisDrone labels{_cause(tree)}"
        )

    chosen, tallies = [labels for images in members.values() for labels in images], Tallies()
    splits = {
        split: check_split(f"{path} ({split})", images, classes_of(images, chosen), tree, tallies)
        for split, images in members.items()
    }
    report_tallies(tallies, tree)
    _settle(chosen, tree)
    ledger = tree.ledger(tree.root, lambda file: _REASONS.get(file.suffix.lower(), "neither an image nor labels"))
    formats = " + ".join(name for name, _ in Counter(labels.format for labels in chosen).most_common())
    return Dataset(formats, splits, tree.problems, ledger)


def _settle(chosen: list[ImageLabels], tree: Tree) -> None:
    """Marks the label files that were read, and reports the images that none of them names."""
    for labels in chosen:
        if labels.source and labels.image in tree.roles:
            tree.use(labels.source, "labels")
    left_over = [image for image in tree.images if not tree.is_settled(image)]
    if left_over and not tree.is_one_file:
        count = f"{len(left_over):,} of its images, such as {left_over[0]},"
        tree.report("unlabelled images", f"{tree.path}: {count} have no labels, and are left out")


def _cause(tree: Tree) -> str:
    causes = [problem.message for problem in tree.problems]
    causes += [f"{file} is empty" for file in tree.label_files(".json", ".xml", ".yaml") if not file.stat().st_size]
    return f" ({causes[0]})" if causes else ""
