"""Counting-Guided Feature Enhancement (the paper's Fig. 8 and Eqs. 12 to 15)."""

import torch
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.modeling.layers import MLP, channel_mean_and_max, spatial_max, spatial_mean


@component
class CGFE(nn.Module):
    """Gates each level F (B, C, H, W) in space by the density map D, giving E, and then by channel, giving F'.

    Both gates are 2·sigmoid and start at 1, so a fresh CGFE leaves a trained D-FINE's features as they are.
    """

    def __init__(self, *, channels: int, levels: int = 3) -> None:
        super().__init__()
        self.downsamples = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, channels, 3, 2, 1, bias=False), nn.GroupNorm(32, channels), nn.ReLU())
            for _ in range(levels - 1)
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        self.spatial_norm = nn.BatchNorm1d(1)
        nn.init.zeros_(self.spatial_norm.weight)
        self.channel = MLP(channels, channels // 16, channels, zero_output=True)

    def forward(self, features: list[Tensor], density: Tensor) -> list[Tensor]:
        densities = [density]
        for downsample in self.downsamples:
            densities.append(downsample(densities[-1]))
        saliency = [self.spatial(channel_mean_and_max(d)).flatten(2) for d in densities]
        # One BatchNorm call for all levels: its running statistics then match what training saw.
        gates = (2 * self.spatial_norm(torch.cat(saliency, 2)).sigmoid()).split([s.shape[2] for s in saliency], 2)
        return [
            self._gate_channels(f * gate.unflatten(2, f.shape[2:]).to(f.dtype))
            for f, gate in zip(features, gates, strict=True)
        ]

    def _gate_channels(self, e: Tensor) -> Tensor:
        logits = self.channel(spatial_mean(e)) + self.channel(spatial_max(e))
        return e * (2 * logits.sigmoid())[:, :, None, None]
