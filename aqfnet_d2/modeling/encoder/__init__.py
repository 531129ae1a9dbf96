"""From pixels to a three-level feature pyramid."""

from .aifi import AIFI
from .fqsa import FQSA
from .hybrid_encoder import HybridEncoder
from .lrea import LREA, SDBConv
from .timm_backbone import TimmBackbone

__all__ = ["AIFI", "FQSA", "LREA", "HybridEncoder", "SDBConv", "TimmBackbone"]
