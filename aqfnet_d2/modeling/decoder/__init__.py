"""From the feature pyramid to scored boxes: D-FINE's decoder, with a query count per image."""

from .decoder import Decoder

__all__ = ["Decoder"]
