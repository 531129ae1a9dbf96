"""Any timm network as a Detectron2 backbone."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import timm
import torch
from detectron2.modeling import Backbone
from timm.models.convnext import ConvNeXtStage
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn

from aqfnet_d2.components import component
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.encoder.quicker_layers import with_quicker_layers
from aqfnet_d2.modeling.layers import Fusable
from aqfnet_d2.runtime.folding import fold_batch_norms


@component
class TimmBackbone(Backbone, Fusable):
    """Gives `{"c3": ..., "c4": ..., "c5": ...}` at `strides`. It never downloads weights.

    `last_depth` keeps only that many blocks of a ConvNeXt's last stage.
    """

    def __init__(self, *, name: str, strides: Sequence[int] = (8, 16, 32), last_depth: int | None = None) -> None:
        super().__init__()
        # A name may come from a checkpoint, and timm would follow "hf-hub:" or "local-dir:".
        if not timm.is_model(name):
            raise InputError(f"timm has no model named {name!r}")
        self.name, self.strides, self.last_depth = name, list(strides), last_depth
        body = self.create_body()
        levels: Any = body.feature_info
        self.is_channels_last = getattr(body, "output_fmt", "NCHW") == "NHWC"
        self.body: nn.Module = with_quicker_layers(body)
        self._out_features = [f"c{stride.bit_length() - 1}" for stride in strides]
        self._out_feature_channels = dict(zip(self._out_features, levels.channels(), strict=True))
        self._out_feature_strides = dict(zip(self._out_features, strides, strict=True))

    def create_body(self, **options: Any) -> nn.Module:
        """timm's feature extractor, without the stages past the last stride."""
        create = partial(timm.create_model, self.name, features_only=True)
        if getattr(timm.get_pretrained_cfg(self.name), "fixed_input_size", False) and self.name.startswith("swin"):
            create = partial(create, strict_img_size=False)
        with torch.device("meta"):
            offered = cast(Any, create().feature_info).reduction()
        if not set(self.strides) <= set(offered):
            raise InputError(f"backbone {self.name} has strides {offered}, not {self.strides}")
        last_of_each = [max(i for i, stride in enumerate(offered) if stride == wanted) for wanted in self.strides]
        body: Any = create(out_indices=[index - len(offered) for index in last_of_each], **options)
        if isinstance(body, EfficientNetFeatures | MobileNetV3Features):  # The other kinds drop them themselves.
            del body.blocks[body.feature_info.get("stage")[-1] :]
        if self.last_depth is not None:
            stages = [module for module in body.modules() if isinstance(module, ConvNeXtStage)]
            if not stages:
                raise InputError(f"last_depth is for a ConvNeXt, which {self.name} is not")
            del stages[-1].blocks[self.last_depth :]
        return body

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        levels = [level.permute(0, 3, 1, 2) if self.is_channels_last else level for level in self.body(images)]
        return dict(zip(self._out_features, levels, strict=True))

    def fused(self) -> nn.Module:
        sample = torch.linspace(-1, 1, 3 * 64 * 64, device=next(self.parameters()).device).view(1, 3, 64, 64)
        self.body = fold_batch_norms(self.body, sample)
        return self
