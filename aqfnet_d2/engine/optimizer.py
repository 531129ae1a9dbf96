"""The optimiser and the learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import nn


def adamw(
    *, model: nn.Module, lr: float, backbone_lr: float, weight_decay: float, betas: Sequence[float]
) -> torch.optim.AdamW:
    """Fused AdamW. Biases, norms and other vectors do not decay."""
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            groups[backbone_lr if ".bottom_up." in name else lr, weight_decay * (parameter.ndim > 1)].append(parameter)
    return torch.optim.AdamW(
        [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()],
        betas=(betas[0], betas[1]),
        fused=True,
    )


class FlatCosine:
    """A linear warm-up, flat until `flat_epochs`, a cosine down to `final` at `decay_end_epochs`, and held there."""

    def __init__(self, *, warmup_steps: int, flat_epochs: float, decay_end_epochs: float, final: float) -> None:
        self.warmup_steps = warmup_steps
        self.flat_epochs = flat_epochs
        self.decay_end_epochs = decay_end_epochs
        self.final = final

    def __call__(self, iteration: int, steps_per_epoch: int) -> float:
        """The factor on the optimiser's rates."""
        decayed = (iteration / steps_per_epoch - self.flat_epochs) / max(self.decay_end_epochs - self.flat_epochs, 1e-9)
        cosine = (1 + math.cos(math.pi * min(max(decayed, 0), 1))) / 2
        return min(1, (iteration + 1) / max(self.warmup_steps, 1)) * (self.final + (1 - self.final) * cosine)
