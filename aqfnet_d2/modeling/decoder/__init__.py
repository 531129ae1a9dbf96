"""From the feature pyramid to scored boxes: D-FINE's decoder, and ours on a heat map."""

from .decoder import Decoder
from .peak_decoder import PeakDecoder

__all__ = ["Decoder", "PeakDecoder"]
