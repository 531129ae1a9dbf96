"""Contrastive denoising within a fixed budget of queries."""

import numpy as np
import torch
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.boxes import from_corners, to_corners
from aqfnet_d2.modeling.losses.assignment import UNMATCHED, Assignment, assign, look_up
from aqfnet_d2.modeling.structures import NoisedQueries, Targets

_PADDING_GROUP = -1


@component
class Denoising(nn.Module):
    """`budget` slightly noised copies of the objects, to be restored, then as many far ones, to be rejected.

    The objects repeat in as many groups as the fullest image allows. An image with more objects than the budget
    gives a random sample of them. With a budget of 6 and at most 2 objects an image, an image's slots are:

        object   a b a b a b   a b a b a b
        group    1 1 2 2 3 3   1 1 2 2 3 3
                 near          far
    """

    def __init__(self, *, budget: int = 100, label_noise: float = 0.25, box_noise: float = 1.0) -> None:
        super().__init__()
        self.budget = budget
        self.label_noise = label_noise
        self.box_noise = box_noise

    def forward(self, targets: Targets, num_classes: int, rng: np.random.Generator) -> tuple[NoisedQueries, Assignment]:
        near_objects, near_groups = self._fill_slots(targets.counts, rng)
        objects, groups = np.tile(near_objects, 2), np.tile(near_groups, 2)
        is_far, is_padding = np.arange(2 * self.budget) >= self.budget, objects == UNMATCHED

        true_classes, true_boxes = look_up(targets, objects)
        classes = self._noised_classes(true_classes, num_classes, rng)
        queries = NoisedQueries(
            classes=torch.from_numpy(np.where(is_padding, num_classes, classes)),
            boxes=self._noised_boxes(true_boxes, is_far, rng),
            groups=torch.from_numpy(np.where(is_padding, _PADDING_GROUP, groups)),
        )
        to_restore = np.where(is_far, UNMATCHED, objects)
        return queries, assign(targets, to_restore[None])

    def _fill_slots(self, counts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The object in each slot (B, budget), and the slot's group (budget,)."""
        group_size = int(np.clip(counts.max(), 1, self.budget))
        group, place_in_group = np.divmod(np.arange(self.budget), group_size)
        is_filled = (place_in_group < counts[:, None]) & (group < self.budget // group_size)

        # Objects are shuffled within each image, so that a full image's first ones are a random sample.
        image_of_object = np.repeat(np.arange(len(counts)), counts)
        shuffled = np.lexsort([rng.random(len(image_of_object)), image_of_object])
        first_of_image = counts.cumsum() - counts
        objects = np.full(is_filled.shape, UNMATCHED)
        objects[is_filled] = shuffled[(first_of_image[:, None] + place_in_group)[is_filled]]
        return objects, group + 1

    def _noised_classes(self, classes: np.ndarray, num_classes: int, rng: np.random.Generator) -> np.ndarray:
        is_redrawn = rng.random(classes.shape) < self.label_noise
        return np.where(is_redrawn, rng.integers(num_classes, size=classes.shape), classes)

    def _noised_boxes(self, boxes: np.ndarray, is_far: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Each edge moves in or out: by up to half a side for a near copy, and by a half to a whole for a far one."""
        directions = rng.choice([-1, 1], boxes.shape)
        half_sides = np.tile(boxes[..., 2:], 2) / 2
        distances = (rng.random(boxes.shape) + is_far[:, None]) * self.box_noise * half_sides
        corners = to_corners(torch.from_numpy(boxes)) + torch.from_numpy(directions * distances).float()
        return from_corners(corners.clamp(0, 1)).abs()  # Edges that crossed would give a negative side.
