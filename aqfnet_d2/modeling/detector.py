"""The network on tensors alone: what is graphed, compiled and exported."""

from collections.abc import Sequence

import torch
from detectron2.modeling import Backbone
from torch import Tensor, nn

from aqfnet_d2.modeling.adaptive import AdaptiveQueries
from aqfnet_d2.modeling.decoder import Decoder
from aqfnet_d2.modeling.structures import NoisedQueries, Outputs


class Detector(nn.Module):
    """RGB images (B, 3, H, W) in 0..255, with sides that are multiples of 32, to `Outputs`.

    No shape depends on a value, and no value is read back from the device.
    """

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(
        self,
        backbone: Backbone,
        adaptive: AdaptiveQueries | None,
        decoder: Decoder,
        num_queries: int,
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.adaptive = adaptive
        self.decoder = decoder
        self.num_queries = num_queries if adaptive is None else adaptive.largest_budget
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor(list(values), dtype=torch.float32).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor, noised: NoisedQueries | None = None) -> Outputs:
        pixels = ((images - self.pixel_mean) / self.pixel_std).contiguous(memory_format=torch.channels_last)
        features = list(self.backbone(pixels).values())
        level_logits = counts = None
        if self.adaptive is not None:
            features, level_logits, counts = self.adaptive(features)
        ordinary, denoised = self.decoder(features, self.num_queries, counts, noised)
        return Outputs(ordinary, denoised, level_logits)
