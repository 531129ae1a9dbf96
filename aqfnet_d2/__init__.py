"""AQF-Net for Detectron2. Importing this registers the META_ARCH `AQFNet` and the paper's data sets."""

from detectron2.utils.file_io import PathManager

from aqfnet_d2.datasets.builtin import register_builtin
from aqfnet_d2.datasets.catalog import register_dataset
from aqfnet_d2.deploy import Predictor
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import AQFNet
from aqfnet_d2.modeling.architecture import component
from aqfnet_d2.modeling.loading import save_model

__version__ = "0.1.0"
__all__ = ["AQFNet", "InputError", "Predictor", "component", "register_dataset", "save_model"]

PathManager.set_logging(False)  # iopath 0.1.9's telemetry fails, and prints a traceback.
register_builtin()
