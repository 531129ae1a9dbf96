"""Fine-grained Distribution Refinement: each edge of a box is a distribution over offsets from a reference box."""

import torch
from torch import Tensor, nn

from aqfnet_d2.modeling.boxes import to_corners

BINS = 33
_SCALE = 4.0


class EdgeBins(nn.Module):
    """The offsets W that the bins stand for: fine near 0, coarse far out. Edges are left, top, right, bottom."""

    offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        steps = BINS // 2 - 1
        outward = [(1 + _SCALE / 2) ** (i / steps) - 1 for i in range(1, steps + 1)] + [_SCALE]
        self.register_buffer("offsets", torch.tensor([-w for w in outward[::-1]] + [0, *outward]), persistent=False)

    def decode(self, probabilities: Tensor, reference: Tensor) -> Tensor:
        """Distributions (..., 4, bins) around reference boxes (..., 4) to boxes (..., 4)."""
        reach = 0.5 + (probabilities * self.offsets).sum(-1) / _SCALE  # Autocast would round a matmul.
        centre, side = reference[..., :2], reference[..., 2:]
        before, after = reach[..., :2] * side, reach[..., 2:] * side
        return torch.cat([centre + (after - before) / 2, before + after], -1)

    def encode(self, boxes: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        """For each edge (..., 4): the bin below its true offset, and how far the offset is towards the next bin."""
        corners = to_corners(boxes)
        centre, side = reference[..., :2], reference[..., 2:].clamp(min=1e-12)
        reach = torch.cat([(centre - corners[..., :2]) / side, (corners[..., 2:] - centre) / side], -1)
        offset = (reach - 0.5) * _SCALE
        lower = (torch.bucketize(offset, self.offsets, right=True) - 1).clamp(0, BINS - 2)
        low, high = self.offsets[lower], self.offsets[lower + 1]
        return lower, ((offset - low) / (high - low)).clamp(0, 1)
