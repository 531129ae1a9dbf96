"""The network in its cheapest form, from pixels to ranked boxes."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from aqfnet_d2.modeling.detector import Detector
from aqfnet_d2.modeling.layers import fuse
from aqfnet_d2.modeling.structures import Outputs, Proposals, RankedBoxes
from aqfnet_d2.runtime import private
from aqfnet_d2.runtime.inference import bucketed

Select = Callable[[Outputs, int], RankedBoxes]


def fused_copy(detector: Detector, dtype: torch.dtype = torch.float32) -> Detector:
    """Equal to `detector` in evaluation. Normalisation layers stay in fp32."""
    fused = copy.deepcopy(detector).eval()
    fuse(fused).requires_grad_(False)
    for layer in fused.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return fused.eval()


class BoxFinder(nn.Module):
    """RGB images (B, 3, H, W) in 0..255 to `RankedBoxes`, whole or in the stages that runtimes part it into."""

    def __init__(self, detector: Detector, select: Select, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.detector = detector
        self.select = select
        self.dtype = dtype
        self.training = False

    def forward(self, images: Tensor) -> RankedBoxes:
        return self.decode(self.propose(images))

    def decode(self, proposals: Proposals, buckets: int | None = None) -> RankedBoxes:
        """`finish`, with the query count as a value, which an exported graph then computes for each batch."""
        if not self.detector.counts_vary:
            return self.finish(proposals.budget(), proposals)
        queries: Any = proposals.counts.max()
        if buckets:
            queries = bucketed(queries, int(proposals.budget()), buckets)
        if torch.compiler.is_exporting():
            queries = queries.item()
            private.promise(queries >= 2)
            private.promise(queries <= proposals.budget())
        return self.finish(queries, proposals)

    def propose(self, images: Tensor) -> Proposals:
        with self._precision(images):
            return self.detector.propose(images)

    def finish(self, queries: int, proposed: Proposals) -> RankedBoxes:
        with self._precision(proposed.boxes):
            return self.select(self.detector.refine(proposed.first(queries)), proposed.budget())

    def _precision(self, tensor: Tensor) -> torch.autocast:
        return torch.autocast(tensor.device.type, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False)
