"""Recognises a folder or a label file by its layout, and reads it."""

from pathlib import Path

from aqfnet_d2.datasets.readers import coco, cvat, dota, visdrone, voc, yolo
from aqfnet_d2.datasets.readers.checks import check_split
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.datasets.records import Dataset
from aqfnet_d2.errors import InputError

# A folder with labels in several formats is read in the first of them.
_READERS = [
    ("VisDrone", visdrone.read),
    ("DOTA", dota.read),
    ("YOLO", yolo.read_described),
    ("COCO", coco.read),
    ("CVAT", cvat.read),
    ("Pascal VOC", voc.read),
    ("YOLO", yolo.read_plain),
]


def read_dataset(path: str | Path) -> Dataset:
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or folder")
    tree = Tree(Path(path).absolute())
    unlabelled, problems = None, []
    for name, read in _READERS:
        tree.problems = []
        if found := read(tree):
            splits = {split: check_split(f"{path} ({split})", name, labels, tree) for split, labels in found.items()}
            if any(image.labels for labels in found.values() for image in labels.images):
                return Dataset(name, splits, tree.problems)
            # A stray file can look like a format, so one that gives no label counts only if no other does.
            unlabelled = unlabelled or Dataset(name, splits, tree.problems)
        problems += tree.problems
    if unlabelled:
        return unlabelled
    causes = [problem.message for problem in problems]
    causes += [f"{file} is empty" for file in tree.labels(".json", ".xml", ".yaml") if not file.stat().st_size]
    cause = f" ({causes[0]})" if causes else ""
    raise InputError(f"{path}: found no COCO, YOLO, Pascal VOC, CVAT, DOTA or VisDrone labels{cause}")
