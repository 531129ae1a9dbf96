"""CCM and CGFE together, and the map from a count level to a number of queries."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from aqfnet_d2.components import component


@component
class AdaptiveQueries(nn.Module):
    """`budgets` holds the query count K for each of CCM's levels. `at_random` ignores CCM's choice: an ablation."""

    budgets: Tensor

    def __init__(self, *, ccm: nn.Module, cgfe: nn.Module, budgets: Sequence[int], at_random: bool = False) -> None:
        super().__init__()
        self.ccm = ccm
        self.cgfe = cgfe
        self.at_random = at_random
        self.largest_budget = max(budgets)
        self.register_buffer("budgets", torch.tensor(list(budgets)), persistent=False)

    def forward(self, features: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Returns the enhanced pyramid and the level logits (B, levels)."""
        density, level_logits = self.ccm(features[0])
        return self.cgfe(features, density), level_logits

    def query_counts(self, level_logits: Tensor) -> Tensor:
        """Each image's K (B,)."""
        levels = (torch.rand_like(level_logits) if self.at_random else level_logits).argmax(1)
        return self.budgets.index_select(0, levels)
