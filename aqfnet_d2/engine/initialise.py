"""Pretrained weights for a new run, from `train.init_checkpoint`."""

import logging

from detectron2.checkpoint import DetectionCheckpointer
from torch import nn

from aqfnet_d2.checkpoint import BackboneWeights, Checkpoint, read_start
from aqfnet_d2.checkpoint.loading import load_exactly, start_from
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import AQFNet, TimmBackbone

logger = logging.getLogger(__name__)


def initialise(model: AQFNet, source: str | None) -> Checkpoint | None:
    """Returns the checkpoint, if the start is a whole detector."""
    if not source:
        logger.info("Starting from random weights.")
    elif source.endswith(".pkl"):
        _load_detectron2_backbone(model.detector.backbone.bottom_up, source)
    elif isinstance(start := read_start(source), Checkpoint):
        start_from(model, start)
        return start
    else:
        _load_backbone(model, start)
    return None


def _load_backbone(model: AQFNet, weights: BackboneWeights) -> None:
    bottom_up = model.detector.backbone.bottom_up
    name = bottom_up.name.partition(".")[0] if isinstance(bottom_up, TimmBackbone) else type(bottom_up).__name__
    if weights.name != name:
        advice = "name that backbone in model.backbone.bottom_up, or set train.init_checkpoint=null"
        raise InputError(f"{weights.source} holds a {weights.name}, but the model's backbone is {name}: {advice}")
    try:
        # timm knows how its classifier's tensors map onto its feature extractor's.
        overlay = {"state_dict": weights.tensors, "num_classes": weights.num_classes}
        logging.getLogger("timm.models._builder").addFilter(_is_not_about_the_classifier)
        pretrained = bottom_up.create_body(pretrained=True, pretrained_cfg_overlay=overlay)
    except RuntimeError as error:
        raise InputError(f"{weights.source} does not fit {name}: {' '.join(str(error).split())[:200]}") from error
    finally:
        logging.getLogger("timm.models._builder").removeFilter(_is_not_about_the_classifier)
    load_exactly(bottom_up.body, pretrained.state_dict(), weights.source)
    logger.info(f"Starting the backbone from {weights.source}. The neck and the decoder are fresh.")


def _load_detectron2_backbone(bottom_up: nn.Module, source: str) -> None:
    """Its ImageNet files are pickles, which run code; so only a config can name one."""
    kernels = {name: p.clone() for name, p in bottom_up.named_parameters() if p.ndim > 1}
    DetectionCheckpointer(bottom_up).load(source, checkpointables=[])
    if fresh := [name for name, before in kernels.items() if before.equal(bottom_up.get_parameter(name))]:
        raise InputError(f"{source} does not fit model.backbone.bottom_up: it has nothing for {fresh[0]}")
    logger.info(f"Starting the backbone from {source}. The neck and the decoder are fresh.")


def _is_not_about_the_classifier(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Unexpected keys")
