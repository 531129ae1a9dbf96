"""AQF-Net for Detectron2. Importing this registers the META_ARCH `AQFNet` and the paper's data sets."""

import logging

import lazy_loader

from aqfnet_d2.registration import register_with_detectron2

__version__ = "0.2.2"
# The names in __init__.pyi load on first use, so that `aqfnet --help` does not wait for PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

logging.getLogger(__name__).addHandler(logging.NullHandler())
register_with_detectron2()
