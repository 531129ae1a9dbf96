"""What every loader gives."""

from typing import NamedTuple

from torch import Tensor

from aqfnet_d2.modeling.structures import Targets


class Batch(NamedTuple):
    images: Tensor  # (B, 3, H, W) uint8 RGB
    targets: Targets
    damaged: list[str]  # Why images were left black and empty.
