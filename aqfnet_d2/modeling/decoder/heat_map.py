"""Our counting module: a density map for each class. Its peaks are the queries, and their number is the count."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aqfnet_d2.modeling.decoder.query_selection import class_head
from aqfnet_d2.modeling.layers import ConvNorm, to_tokens
from aqfnet_d2.modeling.structures import HeatMap, Proposals

_TYPICAL_SIDE = 3.0  # In cells.
_OFF_PEAK = 1.5  # Taken off the logit of a cell beside a better one. Touching objects can still both be chosen.
_FAINTEST_PEAK = -2.5  # A logit: 0.08.
_SPARE_QUERIES = 8


class HeatMapSelection(nn.Module):
    """Every cell of the finest level gives class logits and a box. `block` prepares that level, as in CCM."""

    def __init__(self, width: int, num_classes: int, block: nn.Module | None) -> None:
        super().__init__()
        self.block = ConvNorm(width, width, act=nn.ReLU) if block is None else block
        self.class_head = class_head(width, num_classes)
        self.box_head = nn.Linear(width, 4)
        for parameter in self.box_head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: list[Tensor], budget: int) -> Proposals:
        """The Q = min(budget, cells) best cells, best first."""
        height, width = int(features[0].shape[2]), int(features[0].shape[3])
        tokens = to_tokens(self.block(features[0]))
        logits, regressed = self.class_head(tokens).float(), self.box_head(tokens).float()

        best = logits.detach().amax(2).unflatten(1, (1, height, width))
        handicaps = _OFF_PEAK * (best < F.max_pool2d(best, 3, 1, 1)).flatten(1).to(best.dtype)
        ranked, cells = (best.flatten(1) - handicaps).topk(min(budget, height * width))
        counts = ((ranked > _FAINTEST_PEAK).sum(1) + _SPARE_QUERIES).clamp(max=cells.shape[1])

        content, chosen_logits, chosen_boxes = (_at(x, cells) for x in (tokens, logits, regressed))
        chosen_logits = chosen_logits - handicaps.gather(1, cells)[..., None]
        proposals = Proposals(features, content, chosen_logits, _boxes(chosen_boxes, cells, height, width), counts)
        if not self.training:
            return proposals
        every_box = _boxes(regressed, torch.arange(height * width, device=cells.device), height, width)
        heat_map = HeatMap(logits.unflatten(1, (height, width)), every_box, cells)
        return proposals._replace(counts=torch.full_like(counts, cells.shape[1]), heat_map=heat_map)


def _at(x: Tensor, cells: Tensor) -> Tensor:
    return x.gather(1, cells[..., None].expand(-1, -1, x.shape[2]))


def _boxes(regressed: Tensor, cells: Tensor, height: int, width: int) -> Tensor:
    """A shift from the cell's centre and the logs of two sides (..., 4), in cells, to fractions of the image."""
    right, down, log_width, log_height = regressed.unbind(-1)
    x, y = (cells % width + 0.5 + right) / width, (cells // width + 0.5 + down) / height
    across, tall = (_TYPICAL_SIDE * log.clamp(-5, 5).exp() for log in (log_width, log_height))
    return torch.stack([x, y, across / width, tall / height], -1)
