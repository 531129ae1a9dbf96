"""Pretrained weights for a new run, from `train.init_checkpoint`."""

import logging

from aqfnet_d2.checkpoint import BackboneWeights, Checkpoint, read_start
from aqfnet_d2.checkpoint.loading import load_exactly, start_from
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import AQFNet, TimmBackbone

logger = logging.getLogger(__name__)


def initialise(model: AQFNet, source: str | None) -> Checkpoint | None:
    """Returns the checkpoint, if the start is a whole detector."""
    if not source:
        logger.info("Starting from random weights.")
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


def _is_not_about_the_classifier(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Unexpected keys")
