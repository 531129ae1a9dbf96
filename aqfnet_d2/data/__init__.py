"""From records to training batches."""

from .augmentation import Augmentation
from .loader import Batch, TrainLoader

__all__ = ["Augmentation", "Batch", "TrainLoader"]
