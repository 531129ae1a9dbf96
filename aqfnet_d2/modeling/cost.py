"""Parameters and FLOPs, counted as the paper counts them."""

import copy
import warnings
from typing import NamedTuple

import torch
from fvcore.nn import FlopCountAnalysis

from aqfnet_d2.modeling.encoder.fusion import FusionBlock
from aqfnet_d2.modeling.layers import fuse
from aqfnet_d2.modeling.meta_arch import AQFNet


class Cost(NamedTuple):
    million_parameters: float
    gflops: float


def measure_cost(model: AQFNet) -> Cost:
    """At its input size and smallest query budget, with the neck fused as D-FINE's is. FLOPs are twice fvcore's."""
    detector = copy.deepcopy(model.detector).cpu().eval().requires_grad_(False)
    for name, child in detector.backbone.named_children():
        if name != "bottom_up":
            setattr(detector.backbone, name, fuse(child, but=(FusionBlock,)))
    if detector.adaptive is not None:
        detector.num_queries = int(detector.adaptive.budgets.min())
    analysis = FlopCountAnalysis(_TensorsOnly(detector), torch.zeros(1, 3, *model.input_size))
    with warnings.catch_warnings(action="ignore"):
        multiply_adds = analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False).total()
    return Cost(sum(parameter.numel() for parameter in detector.parameters()) / 1e6, 2 * multiply_adds / 1e9)


class _TensorsOnly(torch.nn.Sequential):
    """Tracing takes no None among the outputs."""

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(super().forward(images).ordinary)
