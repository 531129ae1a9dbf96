"""The network and its loss. Each module that the paper names is in a file of that name."""

from .adaptive import CCM, CGFE, AdaptiveQueries, PKIBlock
from .alternatives import DilatedCounter, InceptionNeXtBlock, KernelChain
from .decoder import Decoder, PeakDecoder
from .encoder import AIFI, FQSA, LREA, HybridEncoder, SDBConv, TimmBackbone, TopDownEncoder
from .losses import Criterion, Denoising, HungarianMatcher
from .meta_arch import AQFNet

__all__ = [
    "AIFI",
    "CCM",
    "CGFE",
    "FQSA",
    "LREA",
    "AQFNet",
    "AdaptiveQueries",
    "Criterion",
    "Decoder",
    "Denoising",
    "DilatedCounter",
    "HungarianMatcher",
    "HybridEncoder",
    "InceptionNeXtBlock",
    "KernelChain",
    "PKIBlock",
    "PeakDecoder",
    "SDBConv",
    "TimmBackbone",
    "TopDownEncoder",
]
