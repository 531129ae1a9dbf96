"""The loss terms. Each takes stacked outputs and gives one unweighted sum per output."""

import torch
import torch.nn.functional as F
from torch import Tensor

_TEMPERATURE = 5.0


def varifocal(logits: Tensor, classes: Tensor, iou: Tensor, active: Tensor) -> Tensor:
    """VFL. Logits (O, B, Q, C); matched classes and their IoU (O, B, Q); active queries (B, Q)."""
    positive = classes[..., None] == torch.arange(logits.shape[-1], device=logits.device)
    target = iou[..., None] * positive
    weight = torch.where(positive, target, 0.75 * logits.detach().sigmoid() ** 2) * active[..., None]
    return F.binary_cross_entropy_with_logits(logits, target, weight, reduction="none").sum((1, 2, 3))


def fine_grained_localisation(edge_logits: Tensor, lower: Tensor, fraction: Tensor, weight: Tensor) -> Tensor:
    """FGL: cross-entropy on the two bins around each true edge.

    Edge logits (L, B, Q, 4, bins); `lower` and `fraction` (B, Q, 4) from `EdgeBins.encode`; weight (L, B, Q).
    """
    bins = torch.stack([lower, lower + 1], -1).expand(len(edge_logits), -1, -1, -1, -1)
    shares = torch.stack([1 - fraction, fraction], -1)
    return -((edge_logits.log_softmax(-1).gather(-1, bins) * shares).sum((3, 4)) * weight).sum((1, 2))


def decoupled_distillation(edge_logits: Tensor, weight: Tensor) -> Tensor:
    """DDF, the loss of GO-LSD: the last layer teaches the others. Weight (L - 1, B, Q); the mean is over edges."""
    students, teacher = edge_logits[:-1] / _TEMPERATURE, edge_logits[-1].detach() / _TEMPERATURE
    divergence = (teacher.softmax(-1) * (teacher.log_softmax(-1) - students.log_softmax(-1))).sum((3, 4))
    return (divergence * weight).sum((1, 2)) * (_TEMPERATURE**2 / 4)
