"""The moving average of the weights, which is the model that is evaluated and saved."""

import copy

import torch
from torch import Tensor, nn

from aqfnet_d2.modeling import AQFNet


class EMA(nn.Module):
    """Averages weights and buffers with a decay of `decay`·(1 − exp(−updates / `warmup_steps`))."""

    updates: Tensor

    def __init__(self, model: AQFNet, *, decay: float, warmup_steps: float) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).eval().requires_grad_(False)
        self.decay = decay
        self.warmup_steps = max(warmup_steps, 1e-9)
        self.register_buffer("updates", torch.zeros((), device=model.device))
        self._sources, self._averages = _floats(model), _floats(self.model)

    @torch.no_grad()
    def update(self, stepped: Tensor) -> None:
        """`stepped` is 1, or 0 for a step that was skipped."""
        self.updates += stepped
        share = (1 - self.decay * (1 - (-self.updates / self.warmup_steps).exp())) * stepped
        moves = torch._foreach_sub(self._sources, self._averages)
        torch._foreach_mul_(moves, share)
        torch._foreach_add_(self._averages, moves)


def _floats(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
