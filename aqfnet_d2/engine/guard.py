"""Skipping steps that overflow, without the host having to ask whether one did."""

import torch
from torch import Tensor, nn

from aqfnet_d2.runtime import private

_GROWTH_PERIOD = 2000
_FIRST_FP16_SCALE = 1024.0


class OverflowGuard(nn.Module):
    """Keeps the last good BatchNorm statistics, fp16's loss scale, and the count of skipped steps."""

    scale: Tensor
    good_streak: Tensor
    bad_streak: Tensor
    skipped: Tensor

    def __init__(self, model: nn.Module, device: torch.device, scales_loss: bool) -> None:
        super().__init__()
        self.scales_loss = scales_loss
        self.register_buffer("scale", torch.tensor(_FIRST_FP16_SCALE if scales_loss else 1.0, device=device))
        for name in ("good_streak", "bad_streak", "skipped"):
            self.register_buffer(name, torch.zeros((), device=device))
        self._statistics = [b for name, b in model.named_buffers() if name.endswith(("running_mean", "running_var"))]
        self._good_statistics = torch.cat(self._statistics)

    def scaled(self, loss: Tensor) -> Tensor:
        """The loss to differentiate. Any overflow makes its gradient NaN, which the other devices then see too."""
        finite = loss.isfinite() & torch.cat(self._statistics).isfinite().all()
        return loss * torch.where(finite, self.scale, torch.nan)

    def accept_statistics(self) -> None:
        self._good_statistics.copy_(torch.cat(self._statistics))

    def settle(self, good: Tensor) -> None:
        """Keep this step's statistics, or put the earlier ones back."""
        self._good_statistics.copy_(torch.where(good, torch.cat(self._statistics), self._good_statistics))
        private.copy_each(self._statistics, self._good_statistics.split([len(s) for s in self._statistics]))
        self.skipped += ~good
        self.bad_streak.add_(1).mul_(~good)
        self.good_streak.add_(1).mul_(good)
        if self.scales_loss:
            self.scale *= torch.where(good, 1.0 + (self.good_streak % _GROWTH_PERIOD == 0), 0.5)
