"""Stand-ins for some of timm's layers. Each gives the same result from the same tensors under the same names."""

from typing import Any

import torch.nn.functional as F
from timm.layers import LayerNorm2d, Mlp
from timm.models.convnext import ConvNeXtBlock
from timm.models.hgnet import LearnableAffineBlock
from torch import Tensor, nn

from aqfnet_d2.modeling.depthwise import DepthwiseConv
from aqfnet_d2.modeling.layers import to_map, to_tokens


def with_quicker_layers(module: nn.Module) -> nn.Module:
    if isinstance(module, LearnableAffineBlock):
        return _Affine()
    if type(module) is LayerNorm2d:
        return _ChannelNorm(module)
    if type(module) is nn.Conv2d and module.groups == module.in_channels == module.out_channels:
        side = module.kernel_size[0]
        if (module.kernel_size, module.padding, module.dilation) == ((side, side), (side // 2, side // 2), (1, 1)):
            conv = DepthwiseConv(module.groups, side, stride=module.stride[0])
            conv.weight, conv.bias = module.weight, module.bias
            return conv
    for name, child in module.named_children():
        setattr(module, name, with_quicker_layers(child))
    if type(module) is ConvNeXtBlock and isinstance(module.norm, _ChannelNorm) and type(module.mlp) is Mlp:
        return module if module.gamma is None else _FoldedBlock(module)
    return module


class _Affine(LearnableAffineBlock):
    """HGNetv2's scale and bias, without turning a half-precision map into fp32."""

    def forward(self, x: Tensor) -> Tensor:
        return (x * self.scale.to(x.dtype)).add_(self.bias.to(x.dtype))


class _ChannelNorm(nn.LayerNorm):
    """LayerNorm2d, without the copies that its permutes become in an exported graph."""

    def __init__(self, norm: LayerNorm2d) -> None:
        super().__init__(norm.normalized_shape[0], norm.eps)
        self.weight, self.bias = norm.weight, norm.bias

    def forward(self, x: Tensor) -> Tensor:
        return to_map(super().forward(to_tokens(x)), *x.shape[2:])


class _FoldedBlock(nn.Module):
    """ConvNeXt's block with its gains applied to the 1×1 kernels rather than to the maps."""

    def __init__(self, block: ConvNeXtBlock) -> None:
        super().__init__()
        self.gamma: Any = block.gamma
        self.conv_dw = block.conv_dw
        self.norm: Any = block.norm
        self.mlp: Any = block.mlp
        self.shortcut = block.shortcut

    def forward(self, x: Tensor) -> Tensor:
        mixed, widen, narrow = self.conv_dw(x), self.mlp.fc1, self.mlp.fc2
        normed = to_map(F.layer_norm(to_tokens(mixed), self.norm.normalized_shape, eps=self.norm.eps), *mixed.shape[2:])
        shift = (widen.weight.flatten(1) * self.norm.bias).sum(1)
        hidden = self.mlp.act(F.conv2d(normed, widen.weight * self.norm.weight[:, None, None], widen.bias + shift))
        change = F.conv2d(hidden, narrow.weight * self.gamma[:, None, None, None], narrow.bias * self.gamma)
        return change + self.shortcut(x)
