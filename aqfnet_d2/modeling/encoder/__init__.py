"""From pixels to a feature pyramid."""

from .aifi import AIFI
from .fqsa import FQSA
from .hybrid_encoder import HybridEncoder
from .lrea import LREA, SDBConv
from .timm_backbone import TimmBackbone
from .top_down_encoder import TopDownEncoder

__all__ = ["AIFI", "FQSA", "LREA", "HybridEncoder", "SDBConv", "TimmBackbone", "TopDownEncoder"]
