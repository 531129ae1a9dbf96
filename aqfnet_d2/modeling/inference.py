"""The fast path of inference: a fused copy of the network, replayed as CUDA graphs on a GPU."""

import copy
import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from aqfnet_d2.modeling.detector import Detector
from aqfnet_d2.modeling.layers import fuse
from aqfnet_d2.modeling.replay import GraphPool, Replay
from aqfnet_d2.modeling.structures import Outputs, RankedBoxes

_MOST_PIXELS = 32 * 640 * 640  # In one run on a GPU.
_GRAPHS_KEPT = 12


class FusedDetector(nn.Module):
    """RGB images (B, 3, H, W) in 0..255 to `RankedBoxes`. Normalisation layers and boxes stay in fp32."""

    def __init__(
        self, detector: Detector, select: Callable[[Outputs], RankedBoxes], dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.detector = copy.deepcopy(detector).eval()
        fuse(self.detector).requires_grad_(False)
        self.select = select
        self.dtype = dtype
        for layer in self.detector.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.eval()

    def forward(self, images: Tensor) -> RankedBoxes:
        with torch.autocast(images.device.type, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False):
            return self.select(self.detector(images))


class InferenceRunner:
    """Runs a `FusedDetector` on batches of any length, with a bounded number of graphs."""

    def __init__(self, network: Callable[[Tensor], RankedBoxes], device: torch.device, graphed: bool) -> None:
        self.pool = GraphPool(device) if graphed else None
        self.replay_for = functools.lru_cache(_GRAPHS_KEPT)(functools.partial(_replay, network, device, self.pool))

    @torch.no_grad()
    def __call__(self, images: Tensor) -> RankedBoxes:
        # A CPU is quickest when one image's maps stay in its cache.
        fitting = _MOST_PIXELS // images[0, 0].numel() if self.pool else 1
        chunks = [self._run(chunk) for chunk in images.split(1 << max(fitting.bit_length() - 1, 0))]
        return RankedBoxes(*map(torch.cat, zip(*chunks, strict=True)))

    def _run(self, images: Tensor) -> list[Tensor]:
        count = len(images)
        spare = (1 << (count - 1).bit_length()) - count  # Batches are padded to a power of two.
        if spare:
            images = torch.cat([images, images[:spare]])
        return [field[:count].clone() for field in self.replay_for(images.shape)(images)]


def _replay(
    network: Callable[[Tensor], RankedBoxes], device: torch.device, pool: GraphPool | None, _: object
) -> Replay:
    return Replay(network, device, pool, warmup=1)
