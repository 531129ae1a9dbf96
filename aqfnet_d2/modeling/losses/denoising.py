"""Contrastive denoising within a fixed budget of queries."""

import numpy as np
import torch
from torch import nn

from aqfnet_d2.modeling.architecture import component
from aqfnet_d2.modeling.boxes import from_corners, to_corners
from aqfnet_d2.modeling.losses.assignment import UNMATCHED, Assignment, assign, look_up
from aqfnet_d2.modeling.structures import NoisedQueries, Targets


@component
class Denoising(nn.Module):
    """`budget` slightly noised copies of the objects, to be restored, then as many far ones, to be rejected.

    The objects repeat in as many groups as the fullest image allows. An image with more objects than the budget
    gives a random sample of them.
    """

    def __init__(self, *, budget: int = 100, label_noise: float = 0.25, box_noise: float = 1.0) -> None:
        super().__init__()
        self.budget = budget
        self.label_noise = label_noise
        self.box_noise = box_noise

    def forward(self, targets: Targets, num_classes: int, rng: np.random.Generator) -> tuple[NoisedQueries, Assignment]:
        objects, groups = (np.tile(slots, 2) for slots in self._fill_slots(targets.counts, rng))
        used = objects != UNMATCHED
        negative = np.arange(2 * self.budget) >= self.budget
        classes, true_boxes = look_up(targets, objects)

        relabelled = rng.random(classes.shape) < self.label_noise
        classes = np.where(relabelled, rng.integers(num_classes, size=classes.shape), classes)
        signs = rng.choice([-1, 1], true_boxes.shape)
        shifts = signs * (rng.random(true_boxes.shape) + negative[:, None]) * self.box_noise
        moves = torch.from_numpy(shifts * np.tile(true_boxes[..., 2:], 2) / 2).float()
        boxes = from_corners((to_corners(torch.from_numpy(true_boxes)) + moves).clamp(0, 1)).abs()

        queries = NoisedQueries(
            torch.from_numpy(np.where(used, classes, num_classes)), boxes, torch.from_numpy(np.where(used, groups, -1))
        )
        return queries, assign(targets, np.where(negative, UNMATCHED, objects)[None])

    def _fill_slots(self, counts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The object in each slot (B, budget), and the slot's group (budget,)."""
        group_size = int(np.clip(counts.max(), 1, self.budget))
        group, place = np.divmod(np.arange(self.budget), group_size)
        images = np.repeat(np.arange(len(counts)), counts)
        shuffled = np.append(np.lexsort([rng.random(len(images)), images]), UNMATCHED)
        filled = (place < counts[:, None]) & (group < self.budget // group_size)
        return shuffled[np.where(filled, (counts.cumsum() - counts)[:, None] + place, UNMATCHED)], group + 1
