"""DOTA and CODrone: rows of x1 y1 x2 y2 x3 y3 x4 y4 name [difficulty]. Each becomes its enclosing upright box."""

import math

from aqfnet_d2.datasets.readers.labels import Label, SplitLabels, enclosing, group_by_split, read_label_folders
from aqfnet_d2.datasets.readers.tree import Tree


def read(tree: Tree) -> dict[str, SplitLabels]:
    folders = {
        file.parent for file in tree.labels(".txt") if file.parent.name.lower().startswith(("labeltxt", "annfile"))
    }
    return group_by_split(read_label_folders(tree, folders, _parse) if folders else [])


def _parse(line: str, number: int) -> Label | None:
    if line.startswith(("imagesource", "gsd", "acquisition")):
        return None
    words = line.split()
    try:
        points = [float(word) for word in words[:8]]
    except ValueError:
        points = []
    if len(words) < 9 or not points or not all(map(math.isfinite, points)):
        raise ValueError("expected eight coordinates and a class name")
    name = " ".join(words[8:-1] if len(words) > 9 and words[-1].isdigit() else words[8:])
    return Label(enclosing(points), None if name == "ignored" else name, number)
