"""The neck: attention on the top level, a path down the pyramid and one back up, then context per level."""

from collections.abc import Sequence
from typing import Any

from detectron2.modeling import Backbone
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.encoder.fusion import FusionBlock, fold_into
from aqfnet_d2.modeling.encoder.pyramid import Pyramid
from aqfnet_d2.modeling.layers import ConvNorm, Fusable


@component
class HybridEncoder(Pyramid, Fusable):
    """A Detectron2 backbone: normalised (B, 3, H, W) to `{"p3": (B, C, H/8, W/8), "p4": ..., "p5": ...}`.

    Args:
        bottom_up: a backbone whose outputs double in stride.
        channels: C.
        fusion_width, fusion_depth: the size of each fusion block's two stages.
        attention: `FQSA`, or `AIFI` for plain D-FINE.
        context: one shape-keeping module per level, such as `LREA`; None for plain D-FINE.
    """

    def __init__(
        self,
        *,
        bottom_up: Backbone,
        channels: int,
        fusion_width: int,
        fusion_depth: int,
        attention: nn.Module,
        context: Sequence[nn.Module] | None = None,
    ) -> None:
        super().__init__(bottom_up, channels, attention, context)
        steps = range(len(self.in_features) - 1)
        self.laterals = nn.ModuleList(ConvNorm(channels, channels, act=None) for _ in steps)
        self.top_down = nn.ModuleList(FusionBlock(channels, fusion_width, fusion_depth) for _ in steps)
        self.downsamples = nn.ModuleList(
            nn.Sequential(
                ConvNorm(channels, channels, act=None),
                ConvNorm(channels, channels, 3, stride=2, groups=channels, act=None),
            )
            for _ in steps
        )
        self.back_up = nn.ModuleList(FusionBlock(channels, fusion_width, fusion_depth) for _ in steps)
        context_modules = self.context  # Registered again, last: saved optimiser states go by the parameters' order.
        del self.context
        self.context = context_modules

    def mix(self, levels: list[Tensor]) -> list[Tensor]:
        x = levels.pop()
        uppers = []
        for lateral, fuse in zip(self.laterals, self.top_down, strict=True):
            uppers.append(lateral(x))
            x = fuse(uppers[-1], levels.pop())

        pyramid = [x]
        for downsample, fuse in zip(self.downsamples, self.back_up, strict=True):
            pyramid.append(fuse(downsample(pyramid[-1]), uppers.pop()))
        return pyramid

    def fused(self) -> nn.Module:
        """Projections and laterals have no activation, and only the fusion blocks' entries read them."""
        if type(self) is HybridEncoder:  # A subclass may read them elsewhere.
            down: Any = self.top_down
            up: Any = self.back_up
            for index, lateral in enumerate(self.laterals):
                self.laterals[index] = fold_into([*down[index].of_neighbour, *up[-1 - index].of_level], lateral)
                self.projections[-2 - index] = fold_into(down[index].of_level, self.projections[-2 - index])
        return self
