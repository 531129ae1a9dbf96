"""The Categorical Counting Module (the paper's Fig. 6)."""

from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.layers import spatial_mean


@component
class CCM(nn.Module):
    """P3 (B, C, H, W) to the density map D, of the same shape, and logits (B, levels) for the object count.

    `block` takes `encoded` channels, C by default, and gives C.
    """

    def __init__(self, *, channels: int, block: nn.Module | None, levels: int = 4, encoded: int | None = None) -> None:
        super().__init__()
        self.encoding = nn.Sequential(nn.Conv2d(channels, encoded or channels, 1), nn.ReLU())
        self.block = nn.Identity() if block is None else block
        self.classifier = nn.Linear(channels, levels)

    def forward(self, p3: Tensor) -> tuple[Tensor, Tensor]:
        density = self.block(self.encoding(p3))
        return density, self.classifier(spatial_mean(density)).float()
