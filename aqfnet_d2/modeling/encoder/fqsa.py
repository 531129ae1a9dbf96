"""Fixed-Query Self-Attention (the paper's Fig. 2 and Eq. 1)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.depthwise import DepthwiseConv
from aqfnet_d2.modeling.layers import attend, to_map, to_tokens

_PYRAMID_SIDES = (11, 8, 6, 4)  # For m = 16.
_HEAD_WIDTH = 32


@component
class FQSA(nn.Module):
    """x + FQSA(x) on (B, C, H, W), at a cost that does not grow with the map.

    x is pooled to z, whose short side is m. Q comes from z; K and V come from a pyramid pooled from z.
    The attended map is resized back to H × W.
    """

    def __init__(self, *, channels: int, m: int = 16) -> None:
        super().__init__()
        self.m = m
        self.pyramid_sides = [max(1, round(m / 16 * side)) for side in _PYRAMID_SIDES]
        self.query_conv = DepthwiseConv(channels, 3)
        self.query = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, channels))
        self.pyramid_convs = nn.ModuleList(DepthwiseConv(channels, 3) for _ in _PYRAMID_SIDES)
        self.key_value = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 2 * channels))
        self.out_proj = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        _, channels, height, width = x.shape
        z = _pool_short_side(x, self.m)
        query = self.query(to_tokens(z + self.query_conv(z)))
        pyramid = [_pool_short_side(z, side) for side in self.pyramid_sides]
        tokens = torch.cat([to_tokens(p + conv(p)) for p, conv in zip(pyramid, self.pyramid_convs, strict=True)], 1)
        key, value = self.key_value(tokens).chunk(2, -1)
        attended = to_map(self.out_proj(attend(query, key, value, channels // _HEAD_WIDTH)), *z.shape[2:])
        return x + F.interpolate(attended, (height, width), mode="bilinear").to(x.dtype)


def _pool_short_side(x: Tensor, side: int) -> Tensor:
    """Adaptive average pooling, as two matrix products: runtimes have only slow kernels for it."""
    height, width = int(x.shape[2]), int(x.shape[3])
    down, across = (_averaging(cells, round(cells * side / min(height, width)), x) for cells in (height, width))
    rows = down @ x.permute(0, 2, 3, 1).flatten(2)
    return (across @ rows.unflatten(2, (width, -1))).permute(0, 3, 1, 2)


def _averaging(cells: int, pools: int, like: Tensor) -> Tensor:
    """(pools, cells): each row averages the cells that its pool touches."""
    pool, cell = torch.arange(pools, device=like.device)[:, None], torch.arange(cells, device=like.device)
    touches = ((cell + 1) * pools > pool * cells) & (cell * pools < (pool + 1) * cells)
    return (touches / touches.sum(1, keepdim=True)).to(like.dtype)
