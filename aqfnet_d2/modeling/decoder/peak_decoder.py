"""Our decoder: D-FINE's layers, as a correction to the heat map's peaks. It learns in minutes rather than hours."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.decoder.deformable_attention import split_heads
from aqfnet_d2.modeling.decoder.fdr import BINS, EdgeBins
from aqfnet_d2.modeling.decoder.heat_map import HeatMapSelection
from aqfnet_d2.modeling.decoder.layer import DecoderLayer
from aqfnet_d2.modeling.decoder.lqe import LQE
from aqfnet_d2.modeling.layers import MLP
from aqfnet_d2.modeling.structures import Extent, NoisedQueries, Predictions, Proposals

_UNSEEN = -1e4  # An attention bias. Infinity would overflow in half precision.
_GENTLEST_SLOPE, _STEEPEST_SLOPE = 0.5, 4.0  # How fast a head loses sight of a query, for each box side of distance.


@component
class PeakDecoder(nn.Module):
    """Nothing in it knows where in the image a query is, so what it learns on crops holds in whole frames.

    Each layer's logits are added to the heat map's, and its edges are measured against the heat map's box. Both
    corrections start at zero. The arguments are `Decoder`'s; `block` is `HeatMapSelection`'s.
    """

    slopes: Tensor

    def __init__(
        self,
        *,
        num_classes: int,
        width: int,
        hidden: int,
        layers: int,
        points: Sequence[int],
        heads: int = 8,
        block: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.heads = heads
        self.selection = HeatMapSelection(width, num_classes, block)
        self.content = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.standing = MLP(3, width, width)
        self.layers = nn.ModuleList(DecoderLayer(width, hidden, heads, points) for _ in range(layers))
        self.class_heads = nn.ModuleList(MLP(width, num_classes, zero_output=True) for _ in range(layers))
        self.edge_heads = nn.ModuleList(MLP(width, width, 4 * BINS, zero_output=True) for _ in range(layers))
        self.lqe_heads = nn.ModuleList(LQE() for _ in range(layers))
        self.bins = EdgeBins()
        slopes = torch.linspace(math.log(_GENTLEST_SLOPE), math.log(_STEEPEST_SLOPE), heads).exp()
        self.register_buffer("slopes", slopes.view(heads, 1, 1), persistent=False)

    def propose(self, features: list[Tensor], budget: int, extent: Extent) -> Proposals:
        return self.selection(features, budget)

    def forward(self, proposals: Proposals, noised: NoisedQueries | None, extent: Extent) -> tuple[Predictions, None]:
        prior, reference, active = proposals.logits.detach(), proposals.boxes.detach(), proposals.active()
        rows, columns = (int(side) for side in proposals.features[0].shape[2:])
        in_cells = torch.stack([reference[..., 0::2] * columns, reference[..., 1::2] * rows], 3).flatten(2)
        # A query's size and strength stand in for its position: of two on one object, the stronger should win.
        standing = self.standing(torch.cat([in_cells[..., 2:].log(), prior.amax(2, keepdim=True) / 2], 2))
        bias = self._attention_bias(in_cells, active)
        values = split_heads(proposals.features, self.heads)

        x, box = self.content(proposals.content).float() + standing, reference
        logits, boxes = [], []
        edges: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            x = layer(x, standing, box, values, bias)
            edge_logits = self.edge_heads[index](x).float().unflatten(2, (4, BINS))
            edges.append(edge_logits + edges[-1] if edges else edge_logits)
            probabilities = edges[-1].softmax(-1)
            boxes.append(self.bins.decode(probabilities, reference))
            box = boxes[-1].detach()
            if self.training or index == len(self.layers) - 1:
                logits.append(prior + self.class_heads[index](x) + self.lqe_heads[index](probabilities))
        kept = slice(-len(logits), None)
        return Predictions(
            torch.stack(logits), torch.stack(boxes[kept]), torch.stack(edges[kept]), reference, active
        ), None

    def _attention_bias(self, boxes: Tensor, active: Tensor) -> Tensor:
        """(B, heads, Q, Q): falls with the distance between two queries, in sides of the one that looks."""
        x, y, width, height = boxes.unbind(2)
        across, down = x[:, :, None] - x[:, None], y[:, :, None] - y[:, None]
        distance = ((across * across + down * down) / (width * height)[:, :, None]).sqrt()
        return torch.where(active[:, None, None], -self.slopes * distance[:, None].clamp(max=100), _UNSEEN)
