"""Any timm network as a Detectron2 backbone."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import timm
from detectron2.modeling import Backbone
from timm.models.hgnet import LearnableAffineBlock
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse as fuse_traced
from torch.fx.proxy import TraceError

from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.architecture import component
from aqfnet_d2.modeling.depthwise import DepthwiseConv
from aqfnet_d2.modeling.layers import Fusable


@component
class TimmBackbone(Backbone, Fusable):
    """Gives `{"c3": ..., "c4": ..., "c5": ...}` at strides 8, 16 and 32. It never downloads weights."""

    def __init__(self, *, name: str, strides: Sequence[int] = (8, 16, 32)) -> None:
        super().__init__()
        # A name may come from a checkpoint, and timm would follow "hf-hub:" or "local-dir:".
        if not timm.is_model(name):
            raise InputError(f"timm has no model named {name!r}")
        self.out_indices = tuple(range(-len(strides), 0))
        body = timm.create_model(name, features_only=True, out_indices=self.out_indices)
        levels: Any = body.feature_info
        if levels.reduction() != list(strides):
            raise InputError(f"backbone {name} ends in strides {levels.reduction()}, not {list(strides)}")
        self.body: nn.Module = _with_quicker_layers(body)
        self._out_features = [f"c{stride.bit_length() - 1}" for stride in strides]
        self._out_feature_channels = dict(zip(self._out_features, levels.channels(), strict=True))
        self._out_feature_strides = dict(zip(self._out_features, strides, strict=True))

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._out_features, self.body(images), strict=True))

    def fused(self) -> nn.Module:
        with suppress(TraceError, TypeError):  # Networks that branch on shapes cannot be traced, and run as they are.
            self.body = fuse_traced(self.body, inplace=True)
        return self


class _Affine(LearnableAffineBlock):
    """HGNetv2's scale and bias, without turning a half-precision map into fp32."""

    def forward(self, x: Tensor) -> Tensor:
        return (x * self.scale.to(x.dtype)).add_(self.bias.to(x.dtype))


def _with_quicker_layers(module: nn.Module) -> nn.Module:
    """Swaps in equal layers, with the same tensors under the same names."""
    if isinstance(module, LearnableAffineBlock):
        return _Affine()
    if type(module) is nn.Conv2d and module.groups == module.in_channels == module.out_channels:
        side = module.kernel_size[0]
        if (module.kernel_size, module.padding, module.stride) == ((side, side), (side // 2, side // 2), (1, 1)):
            conv = DepthwiseConv(module.groups, side)
            conv.weight, conv.bias = module.weight, module.bias
            return conv
    for name, child in module.named_children():
        setattr(module, name, _with_quicker_layers(child))
    return module
