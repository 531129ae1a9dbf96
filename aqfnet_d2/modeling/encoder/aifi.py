"""AIFI: D-FINE's transformer layer on P5, which FQSA replaces."""

import torch
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.layers import SelfAttention, to_map, to_tokens


def sine_code(height: int, width: int, channels: int, device: torch.device) -> Tensor:
    """(H·W, C): sine and cosine of the row, then of the column."""
    frequencies = 10000.0 ** -(torch.arange(channels // 4, device=device) / (channels // 4))
    cells = torch.meshgrid(torch.arange(height, device=device), torch.arange(width, device=device), indexing="ij")
    rows, columns = (index.reshape(-1, 1) * frequencies for index in cells)
    return torch.cat([rows.sin(), rows.cos(), columns.sin(), columns.cos()], 1)


@component
class AIFI(nn.Module):
    """(B, C, H, W) to the same shape."""

    def __init__(self, *, channels: int, hidden: int, heads: int = 8) -> None:
        super().__init__()
        self.attention = SelfAttention(channels, heads)
        self.attention_norm = nn.LayerNorm(channels)
        self.ffn = nn.Sequential(nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, channels))
        self.ffn_norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor) -> Tensor:
        _, channels, height, width = x.shape
        tokens = to_tokens(x)
        tokens = self.attention_norm(tokens + self.attention(tokens, sine_code(height, width, channels, x.device)))
        return to_map(self.ffn_norm(tokens + self.ffn(tokens)), height, width)
