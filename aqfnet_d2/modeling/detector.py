"""The network on tensors alone: what is graphed, compiled and exported."""

import math
from collections.abc import Sequence

import torch
from detectron2.modeling import Backbone
from torch import Tensor, nn

from aqfnet_d2.modeling.adaptive import AdaptiveQueries
from aqfnet_d2.modeling.decoder import Decoder
from aqfnet_d2.modeling.structures import Encoded, Extent, NoisedQueries, Outputs


class Detector(nn.Module):
    """RGB images (B, 3, H, W) in 0..255, with sides that are multiples of 32, to `Outputs`.

    No shape depends on a value, and no value is read back from the device. `crop_size` is the input size of a
    network that was trained on crops: in a larger frame it sees objects, and allots queries, as it did in those.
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
        crop_size: tuple[int, int] | None = None,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.adaptive = adaptive
        self.decoder = decoder
        self.crop_size = crop_size
        self.num_queries = num_queries if adaptive is None else adaptive.largest_budget
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor(list(values), dtype=torch.float32).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor, noised: NoisedQueries | None = None) -> Outputs:
        return self.decode(self.encode(images), int(images.shape[2]), int(images.shape[3]), noised)

    def encode(self, images: Tensor) -> Encoded:
        pixels = ((images - self.pixel_mean) / self.pixel_std).contiguous(memory_format=torch.channels_last)
        features = list(self.backbone(pixels).values())
        return Encoded(features, None, None) if self.adaptive is None else Encoded(*self.adaptive(features))

    def decode(self, encoded: Encoded, height: int, width: int, noised: NoisedQueries | None = None) -> Outputs:
        features, level_logits, counts = encoded
        area = self.area(height, width)
        if counts is not None and area > 1:
            counts = (counts * area).long()
        queries = math.ceil(self.num_queries * area)
        ordinary, denoised = self.decoder(features, queries, counts, noised, self.extent(height, width))
        return Outputs(ordinary, denoised, level_logits)

    def extent(self, height: int, width: int) -> Extent:
        return Extent() if self.crop_size is None else Extent(width / self.crop_size[1], height / self.crop_size[0])

    def area(self, height: int, width: int) -> float:
        """The factor on the query budget. CCM averages its map, so its level is a count for one crop's area."""
        return max(1.0, math.prod(self.extent(height, width)))
