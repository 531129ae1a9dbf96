"""One decoder layer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from aqfnet_d2.modeling.decoder.deformable_attention import DeformableAttention
from aqfnet_d2.modeling.layers import MLP, SelfAttention

_FP16_MAX = torch.finfo(torch.float16).max


class DecoderLayer(nn.Module):
    """Self-attention, deformable attention merged through a gate, and a feed-forward network."""

    def __init__(self, width: int, hidden: int, heads: int, points: Sequence[int]) -> None:
        super().__init__()
        self.attention = SelfAttention(width, heads)
        self.attention_norm = nn.LayerNorm(width)
        self.sampling = DeformableAttention(width, heads, points)
        self.gate = nn.Linear(2 * width, 2 * width)
        self.gate_norm = nn.LayerNorm(width)
        self.ffn = MLP(width, hidden, width)
        self.ffn_norm = nn.LayerNorm(width)
        for parameter in self.gate.parameters():
            nn.init.zeros_(parameter)
        for layer in self.ffn.layers:
            nn.init.xavier_uniform_(layer.get_parameter("weight"))

    def forward(self, x: Tensor, position: Tensor, boxes: Tensor, values: list[Tensor], mask: Tensor | None) -> Tensor:
        """Queries and their position codes (B, Q, C), with boxes (B, Q, 4), to (B, Q, C)."""
        x = self.attention_norm(x + self.attention(x, position, mask))
        read = self.sampling(x + position, boxes, values)
        keep, take = self.gate(torch.cat([x, read], -1)).sigmoid().chunk(2, -1)
        x = self.gate_norm(keep * x + take * read)
        return self.ffn_norm((x + self.ffn(x)).clamp(-_FP16_MAX, _FP16_MAX))
