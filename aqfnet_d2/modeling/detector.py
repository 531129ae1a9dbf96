"""The network on tensors alone: what is graphed, compiled and exported."""

import math
from collections.abc import Sequence

import torch
from detectron2.modeling import Backbone
from torch import Tensor, nn

from aqfnet_d2.modeling.adaptive import AdaptiveQueries
from aqfnet_d2.modeling.decoder import Decoder, PeakDecoder
from aqfnet_d2.modeling.structures import Extent, NoisedQueries, Outputs, Proposals

_MOST_QUERIES = 3000  # For frames much larger than a crop. Attention between queries grows as their square.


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
        decoder: Decoder | PeakDecoder,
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
        self.stride: int = min(shape.stride for shape in backbone.output_shape().values())
        self.num_queries = num_queries if adaptive is None else adaptive.largest_budget
        self.counts_vary = adaptive is not None or isinstance(decoder, PeakDecoder)
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor(list(values), dtype=torch.float32).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor, noised: NoisedQueries | None = None) -> Outputs:
        return self.refine(self.propose(images), noised)

    def propose(self, images: Tensor) -> Proposals:
        """The backbone, the neck, CCM and CGFE; then the best places for queries, and how many each image gets."""
        features = list(self.backbone(self._normalised(images)).values())
        features, level_logits = (features, None) if self.adaptive is None else self.adaptive(features)

        area = self.area(*self._input_size(features))
        budget = min(math.ceil(self.num_queries * area), max(self.num_queries, _MOST_QUERIES))
        proposals = self.decoder.propose(features, budget, self.extent(*self._input_size(features)))
        if self.adaptive is None or level_logits is None:
            return proposals
        counts = (self.adaptive.query_counts(level_logits) * area).long()
        return proposals._replace(counts=torch.minimum(counts, proposals.counts), level_logits=level_logits)

    def refine(self, proposals: Proposals, noised: NoisedQueries | None = None) -> Outputs:
        ordinary, denoised = self.decoder(proposals, noised, self.extent(*self._input_size(proposals.features)))
        return Outputs(ordinary, denoised, proposals.level_logits, proposals.heat_map)

    def extent(self, height: int, width: int) -> Extent:
        return Extent() if self.crop_size is None else Extent(width / self.crop_size[1], height / self.crop_size[0])

    def area(self, height: int, width: int) -> float:
        """The factor on the query budget. CCM averages its map, so its level is a count for one crop's area."""
        return max(1.0, math.prod(self.extent(height, width)))

    def _normalised(self, images: Tensor) -> Tensor:
        """Channels-last. The arithmetic runs along whole rows of pixels, which is quicker than three at a time."""
        mean, std = (values.flatten().repeat(int(images.shape[3])) for values in (self.pixel_mean, self.pixel_std))
        rows = (images.permute(0, 2, 3, 1).flatten(2) - mean) / std
        return rows.unflatten(2, (-1, 3)).permute(0, 3, 1, 2)

    def _input_size(self, features: list[Tensor]) -> tuple[int, int]:
        return int(features[0].shape[2]) * self.stride, int(features[0].shape[3]) * self.stride
