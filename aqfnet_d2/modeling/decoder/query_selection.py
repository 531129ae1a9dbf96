"""Query selection (the paper's Eqs. 16 to 18): the best-scoring tokens become the decoder's queries."""

import math

import torch
from torch import Tensor, nn

from aqfnet_d2.modeling.boxes import corrected
from aqfnet_d2.modeling.layers import MLP, to_tokens
from aqfnet_d2.modeling.structures import Extent

_BORDER = 0.01
_BORDER_LOGIT = 1e4  # Its sigmoid is 1, as with D-FINE's infinity, but sums with it stay finite.


def class_head(width: int, num_classes: int) -> nn.Linear:
    """A classifier that starts at a probability of 0.01."""
    head = nn.Linear(width, num_classes)
    nn.init.constant_(head.bias, -math.log(99))
    return head


def make_anchors(features: list[Tensor]) -> Tensor:
    """(tokens, 4): one box on each cell of each level, whose side is 0.05·2^level of a training input's."""
    anchors = []
    for level, feature in enumerate(features):
        centres = [(torch.arange(cells, device=feature.device) + 0.5) / cells for cells in feature.shape[2:]]
        y, x = torch.meshgrid(*centres, indexing="ij")
        side = torch.full_like(x, min(0.05 * 2**level, 0.9))
        anchors.append(torch.stack([x, y, side, side], -1).flatten(0, 1))
    return torch.cat(anchors)


class QuerySelection(nn.Module):
    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        self.projection = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.class_head = class_head(width, num_classes)
        self.box_head = MLP(width, width, width, 4, zero_output=True)
        nn.init.xavier_uniform_(self.projection.weight)

    def forward(self, features: list[Tensor], count: int, extent: Extent) -> tuple[Tensor, Tensor, Tensor]:
        """The Q = min(count, tokens) best tokens, best first: content (B, Q, C), class logits and boxes (B, Q, 4)."""
        anchors = make_anchors(features)
        x, y, (across, down) = anchors[:, :1], anchors[:, 1:2], (_BORDER / inputs for inputs in extent)
        inside = (x > across) & (x < 1 - across) & (y > down) & (y < 1 - down)
        anchor_logits = torch.where(inside, (anchors / (1 - anchors)).log(), _BORDER_LOGIT)
        tokens = torch.cat([to_tokens(feature) for feature in features], 1)

        # Only the chosen tokens get a gradient, so the rest are scored outside autograd.
        with torch.no_grad():
            scores = torch.where(inside[:, 0], self._score(tokens), self._score(tokens.new_zeros(1, tokens.shape[2])))
            chosen = scores.topk(min(count, len(anchors))).indices
        tokens = tokens.gather(1, chosen[..., None].expand(-1, -1, tokens.shape[2]))
        content = self._content(tokens * inside[chosen].to(tokens.dtype))  # A token on the border counts as zeros.
        boxes = corrected(anchor_logits[chosen], self.box_head(content), extent)
        return content, self.class_head(content).float(), boxes

    def _content(self, tokens: Tensor) -> Tensor:
        return self.norm(self.projection(tokens))

    def _score(self, tokens: Tensor) -> Tensor:
        return self.class_head(self._content(tokens)).amax(-1)
