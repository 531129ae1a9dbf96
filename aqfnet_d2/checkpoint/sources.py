"""Weights from wherever a user names them."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from aqfnet_d2.checkpoint.dfine import read_dfine
from aqfnet_d2.checkpoint.format import Checkpoint, read_checkpoint
from aqfnet_d2.checkpoint.hub import is_model_folder, read_config, read_tensors
from aqfnet_d2.errors import InputError


@dataclass(frozen=True)
class BackboneWeights:
    """A timm classifier. `mean` and `std` are for RGB in 0..1."""

    name: str
    tensors: dict[str, Tensor]
    num_classes: int
    mean: list[float]
    std: list[float]
    source: str


def read_start(source: str | Path) -> Checkpoint | BackboneWeights:
    """Our own checkpoint file; or a folder or hub name of a `transformers` D-FINE or of a timm backbone."""
    source = str(source)
    if not is_model_folder(source):
        return read_checkpoint(source)
    config = read_config(source)
    try:
        if "architecture" not in config:
            return read_dfine(source, config)
        mean, std = config["pretrained_cfg"]["mean"], config["pretrained_cfg"]["std"]
        return BackboneWeights(config["architecture"], read_tensors(source), config["num_classes"], mean, std, source)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{source}: its config.json is incomplete ({error!r})") from error


def read_weights(source: str | Path) -> Checkpoint:
    """A whole detector."""
    weights = read_start(source)
    if isinstance(weights, BackboneWeights):
        raise InputError(f"{source} is only a backbone, not a trained detector")
    return weights
