"""Our two optimisers, with their parameter groups. In both, biases, norms and other vectors do not decay."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from aqfnet_d2.engine.muon_with_adamw import MuonWithAdamW

_NARROWEST_MATRIX = 16


def adamw(
    *, model: nn.Module, lr: float, backbone_lr: float, weight_decay: float, betas: Sequence[float]
) -> torch.optim.AdamW:
    """Fused AdamW."""
    return torch.optim.AdamW(_groups(model, lr, backbone_lr, weight_decay), betas=(betas[0], betas[1]), fused=True)


def muon(
    *, model: nn.Module, lr: float, backbone_lr: float, weight_decay: float, betas: Sequence[float]
) -> MuonWithAdamW:
    """Muon for matrices and dense kernels. AdamW, with `betas`, for vectors, depthwise kernels and class layers."""
    return MuonWithAdamW(_groups(model, lr, backbone_lr, weight_decay, _is_hidden_matrix), (betas[0], betas[1]))


def _groups(
    model: nn.Module,
    lr: float,
    backbone_lr: float,
    weight_decay: float,
    is_matrix: Callable[[str, Tensor], bool] = lambda name, parameter: False,
) -> list[dict[str, Any]]:
    members = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            rate, decay = backbone_lr if ".bottom_up." in name else lr, weight_decay * (parameter.ndim > 1)
            members[rate, decay, is_matrix(name, parameter)].append(parameter)
    return [dict(zip(("lr", "weight_decay", "matrices"), key, strict=True), params=p) for key, p in members.items()]


def _is_hidden_matrix(name: str, parameter: Tensor) -> bool:
    if parameter.ndim < 2 or parameter.shape[1] == 1 or "class_" in name:
        return False
    return min(len(parameter), parameter[0].numel()) >= _NARROWEST_MATRIX
