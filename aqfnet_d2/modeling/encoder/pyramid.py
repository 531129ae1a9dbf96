"""What both necks share: projections to one width, attention on the top level, and context on each."""

from collections.abc import Sequence
from itertools import pairwise

from detectron2.modeling import Backbone
from torch import Tensor, nn

from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.layers import ConvNorm


class Pyramid(Backbone):
    """A Detectron2 backbone: normalised (B, 3, H, W) to `{"p3": (B, C, H/8, W/8), "p4": ..., "p5": ...}`."""

    def __init__(
        self, bottom_up: Backbone, channels: int, attention: nn.Module | None, context: Sequence[nn.Module] | None
    ) -> None:
        super().__init__()
        shapes = dict(sorted(bottom_up.output_shape().items(), key=lambda item: item[1].stride))
        strides = [shape.stride for shape in shapes.values()]
        if any(coarse != 2 * fine for fine, coarse in pairwise(strides)):
            raise InputError(f"model.backbone.bottom_up gives strides {strides}; each must be twice the one before")
        if context and len(context) != len(shapes):
            raise InputError(f"model.backbone.context has {len(context)} modules, for {len(shapes)} levels")
        self.in_features = list(shapes)
        self.bottom_up = bottom_up
        self.projections = nn.ModuleList(ConvNorm(shape.channels, channels, act=None) for shape in shapes.values())
        self.attention = nn.Identity() if attention is None else attention
        self.context = nn.ModuleList(context or [nn.Identity() for _ in shapes])

        self._out_feature_strides = {f"p{stride.bit_length() - 1}": stride for stride in strides}
        self._out_features = list(self._out_feature_strides)
        self._out_feature_channels = dict.fromkeys(self._out_features, channels)

    @property
    def size_divisibility(self) -> int:
        return max(self._out_feature_strides.values())

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        features = self.bottom_up(images)
        levels = [project(features[name]) for name, project in zip(self.in_features, self.projections, strict=True)]
        pyramid = self.mix([*levels[:-1], self.attention(levels[-1])])
        return {name: enhance(p) for name, enhance, p in zip(self._out_features, self.context, pyramid, strict=True)}

    def mix(self, levels: list[Tensor]) -> list[Tensor]:
        """Lets the levels, finest first, inform each other."""
        raise NotImplementedError
