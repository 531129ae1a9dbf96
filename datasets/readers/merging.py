"""From all that the readers found to one set of labels, and one split, for each image."""

from collections import Counter, defaultdict
from pathlib import Path

from aqfnet_d2.datasets.readers.labels import ImageLabels
from aqfnet_d2.datasets.readers.naming import mentioned_split, plain_split
from aqfnet_d2.datasets.readers.tree import Tree
from aqfnet_d2.errors import InputError

# Where an image has labels in several formats, the first of these is read.
FORMATS = ("VisDrone", "DOTA", "YOLO", "COCO", "CVAT", "Pascal VOC", "LabelMe")
_SPLITS = ("train", "val", "test")


def choose_labels(found: list[ImageLabels], listed: dict[Path, set[str]], tree: Tree) -> dict[str, list[ImageLabels]]:
    """Each split's images. `listed` has the splits that lists give them."""
    rivals = defaultdict(list)
    for labels in found:
        rivals[labels.image or (labels.source, labels.name)].append(labels)
    formats_with_images = {labels.format for labels in found if labels.image}
    chosen = []
    for group in rivals.values():
        best = _best(group, tree)
        if best.image or best.format in formats_with_images or not formats_with_images:
            chosen.append((best, _splits(best, group, listed, tree), group))
        else:
            tree.report("missing image", f"{best.source}: cannot find the image {best.name}")

    trains_only = any(splits <= {"train"} for _, splits, _ in chosen)
    unnamed = (plain_split(tree.root.name) or _file_split(tree)) if not any(s for _, s, _ in chosen) else None
    members, shared = defaultdict(list), 0
    for best, splits, group in chosen:
        shared += "train" in splits and len(splits) > 1
        # An image that is scored is not trained on, unless that would leave nothing to train on.
        kept = (splits - {"train"} if trains_only or "train" not in splits else {"train"}) or {unnamed or "train"}
        for split in kept:
            members[split].append(
                next((one for one in group if one.split == split and one.format == best.format), best)
            )
    if shared:
        action = "They are left out of train" if trains_only else "That is all of train, so a part of it is held out"
        tree.report("overlapping splits", f"{tree.path}: {shared:,} images of train are in val or test too. {action}")
    return {split: members[split] for split in _SPLITS if split in members}


def classes_of(images: list[ImageLabels], everything: list[ImageLabels]) -> dict[str, int]:
    """A split's class names, with their ids. Lists are joined by name; a later name whose id is taken gets a new one.

    Formats that list no classes have the names that occur in `everything`, in alphabetical order.
    """
    lists = list({id(image.classes): image.classes for image in images if image.classes}.values())
    if any(image.classes is None for image in images):
        names = {label.name for image in everything if image.classes is None for label in image.labels if label.name}
        by_number = all(name.isdecimal() for name in names)
        lists.append({name: int(name) if by_number else i for i, name in enumerate(sorted(names, key=_natural))})
    classes: dict[str, int] = {}
    for listed in lists:
        for name, class_id in listed.items():
            if name not in classes:
                classes[name] = max(classes.values()) + 1 if class_id in classes.values() else class_id
    return classes


def _natural(name: str) -> tuple[int, str]:
    return int(name) if name.isdecimal() else -1, name


def _file_split(tree: Tree) -> str | None:
    """A label file that was named on its own has no siblings to be judged by."""
    return mentioned_split(tree.path.stem) if tree.is_one_file else None


def _best(group: list[ImageLabels], tree: Tree) -> ImageLabels:
    def rank(labels: ImageLabels) -> tuple[bool, bool, int, bool]:
        is_empty = labels.is_whole and not labels.labels
        is_nameless = labels.format == "YOLO" and labels.classes is None
        return is_empty, is_nameless, FORMATS.index(labels.format), labels.split is None

    best, *others = sorted(group, key=lambda labels: (labels.source is None, rank(labels)))
    for other in (other for other in others if other.source not in (None, best.source) and other.is_whole):
        if other.format == best.format and other.split == best.split and _contents(other) != _contents(best):
            raise InputError(
                f"{best.image}: {best.source} and {other.source} label it differently; give the one to use"
            )
        if best.is_whole and other.labels and len(other.labels) != len(best.labels):
            counts = f"{len(other.labels)} boxes on {best.image}, where {best.source}, which is read, has"
            tree.report("labels that differ", f"{other.source}: {counts} {len(best.labels)}")
    if any(o.source == best.source and o.split == best.split and _contents(o) != _contents(best) for o in others):
        best.spoil(tree, "image labelled twice", f"{best.source}: it lists {best.name} twice, with different labels")
    return best


def _contents(labels: ImageLabels) -> Counter[object]:
    return Counter((label.name, *(round(value, 3) for value in label.corners)) for label in labels.labels)


def _splits(best: ImageLabels, group: list[ImageLabels], listed: dict[Path, set[str]], tree: Tree) -> set[str]:
    """By the labels' own word, else by a list, else by the folders. Empty if nothing names one."""
    stated = {labels.split for labels in group if labels.split}
    folders = (path.parent for path in (best.image, best.source) if path)
    by_folder = next(filter(None, map(tree.split_of, folders)), None)
    return stated or (best.image and listed.get(best.image)) or ({by_folder} if by_folder else set())
