"""Checkpoint files: our own format, public D-FINE weights and timm backbones."""

from .format import Checkpoint, read_checkpoint, write_checkpoint
from .sources import BackboneWeights, read_start, read_weights

__all__ = ["BackboneWeights", "Checkpoint", "read_checkpoint", "read_start", "read_weights", "write_checkpoint"]
