"""The decoder: selects queries, refines them layer by layer, and reads a box and class scores from each layer."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.boxes import corrected, logit, with_sides_in_crops
from aqfnet_d2.modeling.decoder.deformable_attention import split_heads
from aqfnet_d2.modeling.decoder.fdr import BINS, EdgeBins
from aqfnet_d2.modeling.decoder.layer import DecoderLayer
from aqfnet_d2.modeling.decoder.lqe import LQE
from aqfnet_d2.modeling.decoder.query_selection import QuerySelection, class_head
from aqfnet_d2.modeling.layers import MLP, Fusable
from aqfnet_d2.modeling.structures import Extent, NoisedQueries, Predictions, Proposals


class BoxPosition(nn.Module):
    """Boxes (B, Q, 4) to position codes (B, Q, C)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(4, 2 * width), nn.Linear(2 * width, width)
        nn.init.xavier_uniform_(self.first.weight)
        nn.init.xavier_uniform_(self.second.weight)

    def forward(self, boxes: Tensor) -> Tensor:
        # bf16 would round a centre by a good part of a tiny object.
        with torch.autocast(boxes.device.type, enabled=False):
            hidden = F.linear(boxes, self.first.weight.float(), self.first.bias.float())
        return self.second(F.relu(hidden)).clamp(-10, 10)


@component
class Decoder(Fusable):
    """`points` gives the sampling points per head on each level; `hidden` is the feed-forward width."""

    def __init__(
        self, *, num_classes: int, width: int, hidden: int, layers: int, points: Sequence[int], heads: int = 8
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.heads = heads
        self.selection = QuerySelection(width, num_classes)
        self.position = BoxPosition(width)
        self.layers = nn.ModuleList(DecoderLayer(width, hidden, heads, points) for _ in range(layers))
        self.pre_box_head = MLP(width, width, width, 4, zero_output=True)
        self.class_heads = nn.ModuleList(class_head(width, num_classes) for _ in range(layers))
        self.edge_heads = nn.ModuleList(MLP(width, width, width, 4 * BINS, zero_output=True) for _ in range(layers))
        self.lqe_heads = nn.ModuleList(LQE() for _ in range(layers))
        self.bins = EdgeBins()
        self.noised_class_embedding = nn.Embedding(num_classes + 1, width, padding_idx=num_classes)

    def propose(self, features: list[Tensor], budget: int, extent: Extent) -> Proposals:
        content, logits, boxes = self.selection(features, budget, extent)
        counts = torch.full_like(boxes[:, 0, 0], boxes.shape[1], dtype=torch.int64)
        return Proposals(features, content, logits, boxes, counts)

    def forward(
        self, proposals: Proposals, noised: NoisedQueries | None, extent: Extent
    ) -> tuple[Predictions, Predictions | None]:
        """The predictions for the proposals, and those for the `noised` queries if there are any."""
        x, boxes, active = proposals.content.detach().float(), proposals.boxes.detach(), proposals.active()
        queries, mask = proposals.budget(), active[:, None, None]
        if noised is not None:
            x = torch.cat([x, self.noised_class_embedding(noised.classes)], 1)
            boxes = torch.cat([boxes, noised.boxes], 1)
            mask = _denoising_mask(active, noised.groups)
            active = torch.cat([active, noised.groups > 0], 1)

        predictions = self._refine(x, boxes, split_heads(proposals.features, self.heads), mask, active, extent)
        if not self.training:
            return predictions, None
        ordinary = _select_queries(predictions, slice(queries))
        ordinary = ordinary._replace(
            logits=torch.cat([ordinary.logits, proposals.logits[None]]),
            boxes=torch.cat([ordinary.boxes, proposals.boxes[None]]),
        )
        return ordinary, None if noised is None else _select_queries(predictions, slice(queries, None))

    def _refine(
        self, x: Tensor, box: Tensor, values: list[Tensor], mask: Tensor | None, active: Tensor, extent: Extent
    ) -> Predictions:
        logits, boxes, edges = [], [], []
        for index, layer in enumerate(self.layers):
            as_in_training = with_sides_in_crops(box, extent)
            previous, x = x, layer(x, self.position(as_in_training), box, values, mask)
            if index == 0:
                first, pre_box = x, corrected(logit(as_in_training), self.pre_box_head(x), extent)
                reference = pre_box.detach()
                edge_logits = self.edge_heads[0](x).float().unflatten(2, (4, BINS))
            else:
                edge_logits = edge_logits + self.edge_heads[index](x + previous.detach()).unflatten(2, (4, BINS))
            probabilities = edge_logits.softmax(-1)
            refined = self.bins.decode(probabilities, reference)
            if self.training or index == len(self.layers) - 1:
                logits.append(self.class_heads[index](x) + self.lqe_heads[index](probabilities))
                boxes.append(refined)
                edges.append(edge_logits)
            box = refined.detach()
        if self.training:
            logits.append(self.class_heads[0](first).float())
            boxes.append(pre_box)
        return Predictions(torch.stack(logits), torch.stack(boxes), torch.stack(edges), reference, active)

    def fused(self) -> nn.Module:
        """Drops the heads that only training reads."""
        for index in range(len(self.layers) - 1):
            self.class_heads[index] = self.lqe_heads[index] = nn.Identity()
        del self.noised_class_embedding
        return self


def _denoising_mask(active: Tensor, noised_groups: Tensor) -> Tensor:
    """(B, 1, Q, Q): every query sees the active ordinary ones, and a noised one also sees its own group."""
    groups = torch.cat([active.long() - 1, noised_groups], 1)
    keys, queries = groups[:, None, None, :], groups[:, None, :, None]
    return (keys == 0) | ((keys == queries) & (keys > 0))


def _select_queries(p: Predictions, span: slice) -> Predictions:
    return Predictions(
        p.logits[:, :, span], p.boxes[:, :, span], p.edge_logits[:, :, span], p.reference[:, span], p.active[:, span]
    )
