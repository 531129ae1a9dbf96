"""The modules that the paper's ablations put in place of its own. All maps are (B, C, H, W)."""

from collections.abc import Sequence
from itertools import pairwise

from timm.models.inception_next import MetaNeXtBlock
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.depthwise import DepthwiseConv


@component
class KernelChain(nn.Module):
    """t·PW(f(t)) in SDBConv's place, where f is depthwise kernels in a row, each as (height, width, dilation).

    LKA, LSKA and StripConv differ only in that list.
    """

    def __init__(self, *, channels: int, kernels: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.chain = nn.Sequential(*(DepthwiseConv(channels, (h, w), dilation) for h, w, dilation in kernels))
        self.mix = nn.Conv2d(channels, channels, 1)

    def forward(self, t: Tensor) -> Tensor:
        return t * self.mix(self.chain(t))


@component
class InceptionNeXtBlock(MetaNeXtBlock):
    """timm's block, in LREA's place."""

    def __init__(self, *, channels: int) -> None:
        super().__init__(channels)


@component
class DilatedCounter(nn.Sequential):
    """DQ-DETR's counting module, in PKIBlock's place: dilated 3×3 convolutions through the given widths."""

    def __init__(self, *, widths: Sequence[int]) -> None:
        convs = [nn.Conv2d(inputs, outputs, 3, padding=2, dilation=2) for inputs, outputs in pairwise(widths)]
        super().__init__(*(layer for conv in convs for layer in (conv, nn.ReLU())))
