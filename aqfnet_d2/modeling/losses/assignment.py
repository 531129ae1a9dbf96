"""Targets laid out per query. Their shapes do not depend on the number of objects, so one graph fits every batch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aqfnet_d2.modeling.structures import Targets

UNMATCHED = -1


class Assignment(NamedTuple):
    classes: Tensor  # (O, B, Q): the class that each output's own matching gave the query, or UNMATCHED
    class_boxes: Tensor  # (O, B, Q, 4): that object's box
    paired: Tensor  # (B, Q): whether the query has an object in the GO union
    paired_boxes: Tensor  # (B, Q, 4): that object's box


def look_up(targets: Targets, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes and boxes of object indices of any shape. UNMATCHED gets that class and a harmless box."""
    classes = np.append(targets.classes, UNMATCHED)
    boxes = np.concatenate([targets.boxes, np.full((1, 4), 0.5, np.float32)])
    return classes[objects], boxes.take(objects, 0)


def go_union(matches: np.ndarray) -> np.ndarray:
    """(O, B, Q) to (B, Q): each query's most frequent object over the outputs. The lowest index wins a tie."""
    ordered = np.sort(matches, 0)
    votes = (ordered[:, None] == ordered[None]).sum(0) * (ordered != UNMATCHED)
    return np.take_along_axis(ordered, votes.argmax(0)[None], 0)[0]


def assign(targets: Targets, matches: np.ndarray) -> Assignment:
    """`matches` is (O, B, Q): an index into `targets`, or UNMATCHED."""
    union = go_union(matches)
    fields = (*look_up(targets, matches), union != UNMATCHED, look_up(targets, union)[1])
    return Assignment(*map(torch.from_numpy, fields))
