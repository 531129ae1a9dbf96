"""Pretrained weights for a new run, from `train.init_checkpoint`."""

import logging

import timm

from aqfnet_d2.checkpoint import BackboneWeights, Checkpoint, read_start
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import AQFNet
from aqfnet_d2.modeling.architecture import arguments_of
from aqfnet_d2.modeling.loading import load_exactly, start_from

logger = logging.getLogger(__name__)


def initialise(model: AQFNet, source: str | None) -> None:
    if not source:
        logger.info("Starting from random weights.")
    elif isinstance(start := read_start(source), Checkpoint):
        start_from(model, start)
    else:
        _load_backbone(model, start)


def _load_backbone(model: AQFNet, weights: BackboneWeights) -> None:
    bottom_up = model.detector.backbone.bottom_up
    name = arguments_of(bottom_up)["name"].partition(".")[0]
    if weights.name != name:
        raise InputError(f"{weights.source} holds a {weights.name}, but model.backbone.bottom_up.name is {name}")
    try:
        # timm knows how its classifier's tensors map onto its feature extractor's.
        pretrained = timm.create_model(
            name,
            pretrained=True,
            pretrained_cfg_overlay={"state_dict": weights.tensors, "num_classes": weights.num_classes},
            features_only=True,
            out_indices=bottom_up.out_indices,
        )
    except RuntimeError as error:
        raise InputError(f"{weights.source} does not fit {name}: {' '.join(str(error).split())[:200]}") from error
    load_exactly(bottom_up.body, pretrained.state_dict(), weights.source)
    logger.info(f"Starting the backbone from {weights.source}. The neck and the decoder are fresh.")
