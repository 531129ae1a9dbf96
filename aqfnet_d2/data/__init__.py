"""From records to training batches."""

from .augmentation import Augmentation
from .loader import Batch, TrainLoader
from .moment import Moment

__all__ = ["Augmentation", "Batch", "Moment", "TrainLoader"]
