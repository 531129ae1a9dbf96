"""The loss: `supervise` works on the host and ends with tensors of fixed shape; `forward` works on the device."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from detectron2.utils import comm
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.boxes import iou_and_giou
from aqfnet_d2.modeling.decoder.fdr import EdgeBins
from aqfnet_d2.modeling.losses import terms
from aqfnet_d2.modeling.losses.assignment import Assignment, assign
from aqfnet_d2.modeling.losses.denoising import Denoising
from aqfnet_d2.modeling.losses.heat_map_loss import HeatTargets, draw_targets, heat_map_terms
from aqfnet_d2.modeling.losses.matcher import HungarianMatcher
from aqfnet_d2.modeling.structures import NoisedQueries, Outputs, Predictions, Targets


class Supervision(NamedTuple):
    ordinary: Assignment
    denoised: Assignment | None
    levels: Tensor  # (B,): the count level that CCM should give
    divisors: Tensor  # (3,): objects, GO pairs and denoising positives, each averaged over the devices
    heat: HeatTargets | None


@component
class Criterion(nn.Module):
    """`weights` has the keys vfl, l1, giou, fgl, ddf and count; with a heat map, also heat, heat_giou and heat_l1.

    `level_bounds` are the largest object counts of CCM's levels, except the last. Each module in `extra_terms` takes
    `(outputs, supervision)` and gives one more weighted loss.
    """

    def __init__(
        self,
        *,
        matcher: HungarianMatcher,
        denoising: Denoising | None,
        weights: Mapping[str, float],
        level_bounds: Sequence[int],
        extra_terms: Mapping[str, nn.Module] | None = None,
    ) -> None:
        super().__init__()
        self.matcher = matcher
        self.denoising = denoising
        self.weights = dict(weights)
        self.level_bounds = list(level_bounds)
        self.bins = EdgeBins()
        self.extra_terms = nn.ModuleDict(extra_terms)

    def noise(
        self, targets: Targets, num_classes: int, rng: np.random.Generator
    ) -> tuple[NoisedQueries, Assignment] | tuple[None, None]:
        return (None, None) if self.denoising is None else self.denoising(targets, num_classes, rng)

    def supervise(self, outputs: Outputs, targets: Targets, denoised: Assignment | None) -> Supervision:
        # Drawn before matching, which waits for the device.
        heat = outputs.heat_map and draw_targets(targets, *outputs.heat_map.logits.shape[1:])
        ordinary = assign(targets, self.matcher(outputs.ordinary, targets))
        positives = 0 if denoised is None else int(denoised.paired.sum())
        divisors = torch.tensor([len(targets.classes), int(ordinary.paired.sum()), positives], dtype=torch.float32)
        if comm.get_world_size() > 1:
            divisors = divisors.to(outputs.ordinary.boxes.device) / comm.get_world_size()
            dist.all_reduce(divisors)
        levels = torch.from_numpy(np.searchsorted(self.level_bounds, targets.counts))
        return Supervision(ordinary, denoised, levels, divisors.clamp(min=1), heat)

    def forward(self, outputs: Outputs, supervision: Supervision) -> dict[str, Tensor]:
        """Weighted scalar losses, each summed over the outputs."""
        return {f"loss_{name}": values.sum() for name, values in self.per_output(outputs, supervision).items()}

    def per_output(self, outputs: Outputs, supervision: Supervision) -> dict[str, Tensor]:
        objects, pairs, positives = supervision.divisors.unbind()
        # DDF averages its paired and its unpaired queries with weights that grow as the root of their numbers.
        paired = supervision.ordinary.paired
        balance = torch.stack([paired.sum(), (outputs.ordinary.active & ~paired).sum()]).sqrt()
        balance = balance / balance.sum()

        ordinary, losses = outputs.ordinary, {}
        if outputs.heat_map is not None and supervision.heat is not None:
            for name, value in heat_map_terms(outputs.heat_map, supervision.heat).items():
                losses[name] = self.weights[name] * value / objects
            is_labelled = supervision.heat.labelled.gather(1, outputs.heat_map.cells)
            ordinary = ordinary._replace(active=ordinary.active & (is_labelled | paired))
        losses |= self._detection_terms(ordinary, supervision.ordinary, objects, pairs, balance)
        if outputs.denoised is not None and supervision.denoised is not None:
            denoised = self._detection_terms(outputs.denoised, supervision.denoised, positives, positives, balance)
            losses |= {f"{name}_dn": values for name, values in denoised.items()}
        if outputs.level_logits is not None:
            losses["count"] = self.weights["count"] * F.cross_entropy(outputs.level_logits, supervision.levels)
        return losses | {name: term(outputs, supervision) for name, term in self.extra_terms.items()}

    def _detection_terms(
        self, predictions: Predictions, assignment: Assignment, objects: Tensor, pairs: Tensor, balance: Tensor
    ) -> dict[str, Tensor]:
        logits, boxes, edge_logits, reference, active = predictions
        paired, unpaired = assignment.paired, active & ~assignment.paired
        layers = len(edge_logits)

        own_iou, _ = iou_and_giou(boxes.detach(), assignment.class_boxes)
        iou, giou = iou_and_giou(boxes, assignment.paired_boxes)
        quality = iou.detach()[:layers] * paired
        true_edges = self.bins.encode(assignment.paired_boxes, reference)

        losses = {
            "vfl": terms.varifocal(logits, assignment.classes, own_iou, active) / objects,
            "l1": ((boxes - assignment.paired_boxes).abs().sum(-1) * paired).sum((1, 2)) / pairs,
            "giou": ((1 - giou) * paired).sum((1, 2)) / pairs,
            "fgl": terms.fine_grained_localisation(edge_logits, *true_edges, quality) / pairs,
        }
        if self.weights["ddf"]:
            teacher_score = logits[layers - 1].detach().amax(-1).sigmoid() * unpaired
            paired_share, unpaired_share = (balance / torch.stack([paired.sum(), unpaired.sum()]).clamp(min=1)).unbind()
            shares = quality[:-1] * paired_share + teacher_score * unpaired_share
            losses["ddf"] = terms.decoupled_distillation(edge_logits, shares)
        return {name: self.weights[name] * values for name, values in losses.items()}
