"""What teaches every cell of the heat map: a Gaussian on each object, and its box near its centre."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from aqfnet_d2.modeling.boxes import iou_and_giou
from aqfnet_d2.modeling.structures import HeatMap, Targets

_SIDES_PER_SIGMA = 6
_LEAST_SIGMA = 0.5  # In cells.
_REACH = 2.5  # In sigmas.
_BOX_FROM = 0.25  # The least heat at which a cell is taught its object's box.


class HeatTargets(NamedTuple):
    """For M = H·W cells. Their shapes do not depend on the number of objects."""

    heat: Tensor  # (B, M, C): 1 in the cell that holds an object's centre
    boxes: Tensor  # (B, M, 4)
    box_weights: Tensor  # (B, M): each object's sum to 1
    labelled: Tensor  # (B, M): false inside ignored regions, where an unlabelled object is no mistake


def draw_targets(targets: Targets, height: int, width: int, num_classes: int) -> HeatTargets:
    images, cell_count = len(targets.counts), height * width
    objects, cells, heats = _gaussians(targets, height, width)

    heat = np.zeros((images * cell_count, num_classes), np.float32)
    np.maximum.at(heat, (cells, targets.classes[objects]), heats)

    # Where objects meet, a cell takes the one that is hottest there: its last entry, in this order.
    order = np.flatnonzero(heats >= _BOX_FROM)
    order = order[np.lexsort([heats[order], cells[order]])]
    winners = order[np.diff(cells[order], append=-1) != 0]
    owners = objects[winners]
    boxes, weights = np.full((len(heat), 4), 0.5, np.float32), np.zeros(len(heat), np.float32)
    boxes[cells[winners]] = targets.boxes[owners]
    weights[cells[winners]] = heats[winners] / np.bincount(owners, heats[winners])[owners]

    labelled = np.ones((images, height, width), bool)
    in_cells = targets.ignored * [width, height, width, height]
    spans = np.hstack([np.floor(in_cells[:, :2]), np.ceil(in_cells[:, 2:])]).astype(int).tolist()
    for image, (x1, y1, x2, y2) in zip(targets.ignored_images.tolist(), spans, strict=True):
        labelled[image, y1:y2, x1:x2] = False
    labelled = labelled.ravel() | (weights > 0)
    fields = (heat, boxes, weights, labelled)
    return HeatTargets(*(torch.from_numpy(field).unflatten(0, (images, cell_count)) for field in fields))


def _gaussians(targets: Targets, height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One entry for each cell near each object: the object, the cell's index in the batch, and its heat."""
    grid = np.array([width, height])
    centres = (targets.boxes[:, :2] * grid).astype(int).clip(0, grid - 1)
    sigmas = (targets.boxes[:, 2:] * grid / _SIDES_PER_SIGMA).clip(_LEAST_SIGMA)
    reach = (sigmas * _REACH).astype(int)
    first = (centres - reach).clip(0)
    spans = np.minimum(centres + reach + 1, grid) - first

    sizes = spans.prod(1)
    objects = np.repeat(np.arange(len(sizes)), sizes)
    down, across = np.divmod(np.arange(len(objects)) - (sizes.cumsum() - sizes)[objects], spans[objects, 0])
    places = first[objects] + np.stack([across, down], 1)
    heats = np.exp(-0.5 * (((places - centres[objects]) / sigmas[objects]) ** 2).sum(1))
    images = np.repeat(np.arange(len(targets.counts)), targets.counts)[objects]
    return objects, (images * height + places[:, 1]) * width + places[:, 0], heats.astype(np.float32)


def heat_map_terms(heat_map: HeatMap, targets: HeatTargets) -> dict[str, Tensor]:
    """Unweighted sums: CenterNet's focal loss; and GIoU and L1, the latter in sides of the true box."""
    logits = heat_map.logits.flatten(1, 2)
    p = logits.sigmoid()
    at_centres = (1 - p).square() * F.softplus(-logits)
    elsewhere = (1 - targets.heat).square().square() * p.square() * F.softplus(logits) * targets.labelled[..., None]
    _, giou = iou_and_giou(heat_map.boxes, targets.boxes)
    error = (heat_map.boxes - targets.boxes).abs().unflatten(2, (2, 2)) / targets.boxes[:, :, None, 2:]
    return {
        "heat": torch.where(targets.heat == 1, at_centres, elsewhere).sum(),
        "heat_giou": ((1 - giou) * targets.box_weights).sum(),
        "heat_l1": (error.sum((2, 3)) * targets.box_weights).sum(),
    }
