"""Our neck for CPUs: one path down the pyramid, of plain convolutions that oneDNN and OpenVINO run at full speed."""

from collections.abc import Sequence

from detectron2.modeling import Backbone
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.encoder.pyramid import Pyramid
from aqfnet_d2.modeling.layers import ConvNorm, enlarged_to


@component
class TopDownEncoder(Pyramid):
    """Takes and gives what `HybridEncoder` does. Each level has `depth` residual 3×3 convolutions."""

    def __init__(
        self,
        *,
        bottom_up: Backbone,
        channels: int,
        depth: int = 1,
        attention: nn.Module | None = None,
        context: Sequence[nn.Module] | None = None,
    ) -> None:
        super().__init__(bottom_up, channels, attention, context)
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_Residual(channels) for _ in range(depth))) for _ in self.in_features
        )

    def mix(self, levels: list[Tensor]) -> list[Tensor]:
        pyramid: list[Tensor] = []
        for level, block in zip(reversed(levels), self.blocks, strict=True):
            if pyramid:
                level = level + enlarged_to(level, pyramid[0])
            pyramid.insert(0, block(level))
        return pyramid


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = ConvNorm(channels, channels, 3, act=nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x)
