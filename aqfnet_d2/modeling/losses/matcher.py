"""One-to-one matching of queries to objects, for all outputs at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy  # Loads `optimize` on first use, which prediction is then spared.
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.boxes import iou_and_giou
from aqfnet_d2.modeling.losses.assignment import UNMATCHED
from aqfnet_d2.modeling.structures import Predictions, Targets

_WORST_COST, _TOO_FAR = 1e6, 100.0
_COSTS_THAT_REPAY_THREADS = 200_000


@component
class HungarianMatcher(nn.Module):
    """With `least_iou`, an object that no query comes that near stays unmatched, and pulls no far query towards it."""

    def __init__(
        self, *, class_weight: float = 2.0, l1_weight: float = 5.0, giou_weight: float = 2.0, least_iou: float = 0.0
    ) -> None:
        super().__init__()
        self.class_weight = class_weight
        self.l1_weight = l1_weight
        self.giou_weight = giou_weight
        self.least_iou = least_iou

    @torch.no_grad()
    def costs(self, predictions: Predictions, boxes: Tensor, classes: Tensor, images: Tensor) -> Tensor:
        """(O, N, Q): each of N objects against the queries of its own image, which `images` (N,) names."""
        logits = predictions.logits.transpose(2, 3)
        p = logits.sigmoid()
        focal = 0.25 * (1 - p) ** 2 * F.softplus(-logits) - 0.75 * p**2 * F.softplus(logits)
        cost = (self.class_weight * focal).flatten(1, 2).index_select(1, images * logits.shape[2] + classes)
        # Each coordinate is its own contiguous plane, which vectorises.
        planes = predictions.boxes.movedim(3, 0).contiguous().index_select(2, images)
        iou, giou = iou_and_giou(planes.movedim(0, 3), boxes[:, None])
        cost.sub_(giou, alpha=self.giou_weight)
        cost.add_(planes.sub_(boxes.T[:, None, :, None]).abs_().sum(0), alpha=self.l1_weight)
        if self.least_iou:
            cost.masked_fill_(iou < self.least_iou, _TOO_FAR)
        # SciPy refuses NaN. The loss will be NaN too, and the step is then skipped.
        return cost.nan_to_num_(_WORST_COST, _WORST_COST, _WORST_COST)

    def forward(self, predictions: Predictions, targets: Targets) -> np.ndarray:
        """(O, B, Q): each query's index into `targets`, or UNMATCHED. This is where the host waits for the device."""
        images = np.repeat(np.arange(len(targets.counts)), targets.counts)
        on_host = (targets.boxes, targets.classes, images)
        on_device = (torch.from_numpy(array).to(predictions.boxes.device, non_blocking=True) for array in on_host)
        transfer = self.costs(predictions, *on_device).to("cpu", non_blocking=True)
        query_counts = predictions.active.sum(1).tolist()  # Blocks until the transfer has ended too.
        costs = transfer.numpy()

        matches = np.full(predictions.logits.shape[:3], UNMATCHED)
        ends = targets.counts.cumsum()

        def solve(image: int) -> None:
            start = ends[image] - targets.counts[image]
            for output, cost in enumerate(costs[:, start : ends[image], : query_counts[image]]):
                objects, queries = scipy.optimize.linear_sum_assignment(cost)
                is_near = cost[objects, queries] != _TOO_FAR
                matches[output, image, queries[is_near]] = start + objects[is_near]

        fullest_first = np.argsort(-targets.counts)
        if costs.size < _COSTS_THAT_REPAY_THREADS:
            list(map(solve, fullest_first))
        else:
            with ThreadPoolExecutor(min(torch.get_num_threads(), 8)) as pool:
                list(pool.map(solve, fullest_first))
        return matches
