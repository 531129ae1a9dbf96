"""Location Quality Estimation: sharp edge distributions raise a query's class scores."""

import torch
from torch import Tensor, nn

from aqfnet_d2.modeling.layers import MLP

_TOP = 4


class LQE(nn.Module):
    """Edge distributions (B, Q, 4, bins) to a term (B, Q, 1) that is added to every class logit."""

    def __init__(self) -> None:
        super().__init__()
        self.mlp = MLP(4 * (_TOP + 1), 64, 1, zero_output=True)

    def forward(self, probabilities: Tensor) -> Tensor:
        top = probabilities.topk(_TOP).values
        return self.mlp(torch.cat([top, top.mean(-1, keepdim=True)], -1).flatten(2)).float()
