"""The moving average of the weights, which is the model that is evaluated and saved."""

import copy

import torch
from torch import Tensor, nn

from aqfnet_d2.modeling import AQFNet
from aqfnet_d2.runtime import private


class EMA(nn.Module):
    """Averages weights and buffers with a decay of `decay`·(1 − exp(−updates / `warmup_steps`)).

    With a `span`, it averages over about that share of the steps so far instead, whatever the run's length.
    """

    updates: Tensor

    def __init__(self, model: AQFNet, *, decay: float, warmup_steps: float, span: float | None = None) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).eval().requires_grad_(False)
        self.model.uses_graphs = False  # Graphs of its own would take memory from training's.
        self.decay = decay
        self.span = span
        self.warmup_steps = max(warmup_steps, 1e-9)
        self.register_buffer("updates", torch.zeros((), device=model.device))
        self._sources, self._averages = _floats(model), _floats(self.model)

    @torch.no_grad()
    def update(self, stepped: Tensor) -> None:
        """`stepped` is 1, or 0 for a step that was skipped."""
        self.updates += stepped
        if self.span is None:
            share = (1 - self.decay * (1 - (-self.updates / self.warmup_steps).exp())) * stepped
        else:
            share = stepped / (1 + self.span * self.updates)
        moves = private.differences(self._sources, self._averages)
        private.scale_each(moves, share)
        private.add_each(self._averages, moves)


def _floats(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
