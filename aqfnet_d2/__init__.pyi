from .checkpoint.loading import save_model as save_model
from .commands.comparing import compare as compare
from .commands.evaluating import evaluate as evaluate
from .commands.explaining import explain as explain
from .commands.exporting import export as export
from .commands.exporting import export_int8 as export_int8
from .commands.inspecting import inspect as inspect
from .commands.predicting import predict as predict
from .commands.surveying import survey as survey
from .commands.training import train as train
from .components import component as component
from .datasets.catalog import register_dataset as register_dataset
from .deploy.predictor import Predictor as Predictor
from .detections import Detections as Detections
from .errors import InputError as InputError
from .modeling import AQFNet as AQFNet
from .pictures.radiometry import read_temperatures as read_temperatures

__version__: str
