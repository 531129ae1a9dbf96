"""Multi-scale deformable attention as D-FINE has it: no value projection and no output projection."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqfnet_d2.modeling.layers import channels_last_gradient


def split_heads(features: list[Tensor], heads: int) -> list[Tensor]:
    """(B, C, H, W) to (B·heads, C/heads, H, W), in fp32: half precision would misplace samples by whole pixels."""
    planar = [channels_last_gradient(f).to(torch.float32, memory_format=torch.contiguous_format) for f in features]
    return [f.unflatten(1, (heads, -1)).flatten(0, 1) for f in planar]


class DeformableAttention(nn.Module):
    """Each head of each query reads `points[l]` places on level l, around the query's box."""

    offset_scale: Tensor

    def __init__(self, width: int, heads: int, points: Sequence[int]) -> None:
        super().__init__()
        self.heads = heads
        self.points = list(points)
        self.sampling_offsets = nn.Linear(width, heads * sum(points) * 2)
        self.attention_weights = nn.Linear(width, heads * sum(points))
        self.register_buffer("offset_scale", torch.tensor([[0.5 / n] for n in points for _ in range(n)]), False)

        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        # Each head starts on a ray of its own.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        rays = F.normalize(torch.stack([angles.cos(), angles.sin()], 1), p=math.inf)
        steps = torch.cat([torch.arange(1, n + 1) for n in points])
        self.sampling_offsets.bias = nn.Parameter((rays[:, None] * steps[:, None]).flatten())

    def forward(self, queries: Tensor, boxes: Tensor, values: list[Tensor]) -> Tensor:
        """Queries (B, Q, C), their boxes (B, Q, 4) and the levels from `split_heads` to (B, Q, C)."""
        # With queries last, the arithmetic runs along whole rows rather than pairs.
        offsets = self.sampling_offsets(queries).unflatten(2, (self.heads, -1, 2)).permute(0, 2, 3, 1, 4).flatten(3)
        centres, sides = (half.flatten(1)[:, None, None] for half in (2 * boxes[..., :2] - 1, 2 * boxes[..., 2:]))
        grids = centres + offsets * (self.offset_scale * sides)
        grids = grids.flatten(0, 1).unflatten(2, (-1, 2))  # (B·heads, points, Q, 2)

        weights = self.attention_weights(queries).float().unflatten(2, (self.heads, -1)).softmax(-1)
        weights = weights.permute(0, 2, 3, 1).flatten(0, 1)[:, None].contiguous()  # (B·heads, 1, points, Q)
        levels = zip(values, grids.split(self.points, 1), weights.split(self.points, 2), strict=True)
        read = [(F.grid_sample(value, grid, align_corners=False) * weight).sum(2) for value, grid, weight in levels]
        return sum(read[1:], read[0]).unflatten(0, (-1, self.heads)).flatten(1, 2).transpose(1, 2)
