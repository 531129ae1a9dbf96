"""A training config that suits a data set, for `aqfnet train`."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from detectron2.config import LazyCall
from omegaconf import DictConfig

from aqfnet_d2.boxes import box_areas
from aqfnet_d2.checkpoint import BackboneWeights, Checkpoint, read_start
from aqfnet_d2.checkpoint.hub import DownloadError
from aqfnet_d2.data.loader import steps_per_epoch
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.engine.config import apply_overrides, as_text
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.architecture import rebuild
from aqfnet_d2.modeling.loading import load_model
from aqfnet_d2.modeling.resize import Framing, network_size
from aqfnet_d2.packaged_configs import common_config

DEFAULT_WEIGHTS = {
    "n": "timm/hgnetv2_b0.ssld_stage1_in22k_in1k",
    "s": "ustc-community/dfine-small-obj2coco",
    "m": "ustc-community/dfine-medium-obj2coco",
}
_DFINE_SIZES = {"hgnetv2_b0": "s", "hgnetv2_b2": "m"}
_PAPER_DENSITY = 300  # Above the 99th percentile of VisDrone's objects an image, which the paper's budgets suit.
_LARGEST_BUDGET_FACTOR = 5
_MOST_EVALUATIONS = 20
_AMPLE_SIDE = 32  # Pixels. Larger objects gain little from more.


def starting_config(size: str | None, weights: str | None, default_size: str) -> DictConfig:
    """Our recipe, with a model that fits `weights`. None is the size's public weights, and "none" is none."""
    source = weights or DEFAULT_WEIGHTS[size or default_size]
    try:
        start = None if source.lower() == "none" else read_start(source)
    except DownloadError as error:
        raise InputError(
            f"{error}. Give --weights a checkpoint, a D-FINE folder, a timm backbone such as timm/resnet18.a1_in1k, "
            "or none to start from random weights"
        ) from error

    cfg, models = common_config("hires_recipe"), common_config("models")
    cfg.train.init_checkpoint = start and as_text(Path(source).resolve() if Path(source).exists() else source)
    if isinstance(start, Checkpoint) and Path(source).is_file():
        if size:
            raise InputError(f"{source} says what the model is; leave --model out")
        load_model(start)  # Refuses a damaged description, with the file's name.
        architecture = start.architecture | {"class_names": None, "class_ids": None}
        cfg.model = rebuild(architecture, lambda cls, **arguments: LazyCall(cls)(**arguments))
    elif isinstance(start, Checkpoint):
        its_size = _DFINE_SIZES[start.architecture["backbone"]["bottom_up"]["name"]]
        if size not in (None, its_size):
            raise InputError(f"{source} is D-FINE-{its_size.upper()}, which cannot start --model {size}")
        cfg.model = models[f"aqfnet_{its_size}"]
    else:
        cfg.model = models[f"aqfnet_{size or default_size}"]
    if isinstance(start, BackboneWeights):
        cfg.model.backbone.bottom_up.name = start.name
        cfg.model.pixel_mean, cfg.model.pixel_std = ([255 * v for v in values] for values in (start.mean, start.std))

    if start is None:
        cfg.optimizer.backbone_lr = cfg.optimizer.lr
    elif cfg.model.backbone.bottom_up.name == "hgnetv2_b2":  # As in D-FINE, the larger backbone moves more slowly.
        cfg.optimizer.backbone_lr = cfg.optimizer.lr / 10
    if isinstance(start, Checkpoint):  # Our higher rate is for a fresh neck and decoder.
        gentler = common_config("recipe").optimizer.lr / cfg.optimizer.lr
        cfg.optimizer.lr, cfg.optimizer.backbone_lr = gentler * cfg.optimizer.lr, gentler * cfg.optimizer.backbone_lr
    return cfg


def fit_to_data(cfg: DictConfig, train: Split, overrides: Sequence[str]) -> DictConfig:
    """Fits the schedules to the run's length, and the scale and the query budgets to the data. Overrides win."""
    recipe_epochs = cfg.train.epochs
    apply_overrides(cfg, overrides)
    batch = cfg.dataloader.train
    epochs = cfg.train.epochs
    steps = epochs * steps_per_epoch(len(train.records), batch.batch_size)

    cfg.model.decoder.num_classes = len(train.class_names)
    batch.augmentation.strong_epochs *= epochs / recipe_epochs
    cfg.lr_multiplier.flat_epochs *= epochs / recipe_epochs
    cfg.lr_multiplier.decay_end_epochs *= epochs / recipe_epochs
    cfg.lr_multiplier.warmup_steps = min(cfg.lr_multiplier.warmup_steps, math.ceil(steps / 10))
    cfg.train.ema.warmup_steps = min(cfg.train.ema.warmup_steps, math.ceil(steps / 20))
    cfg.train.ema.decay = min(cfg.train.ema.decay, max(0.0, 1 - 20 / steps))
    cfg.train.eval_period = math.ceil(epochs / _MOST_EVALUATIONS)
    cfg.train.checkpoint_period = math.ceil(min(cfg.train.eval_period, 200 * epochs / steps))

    size = network_size(cfg.model.input_size)
    cfg.model.native_scale = cfg.model.get("native_scale") or _native_scale(train, size)
    framing = Framing(size, apply_overrides(cfg, overrides).model.native_scale)
    if framing.scale is None:
        batch.augmentation.mosaic = 0.0  # Four whole images in one input would halve their objects.
    crops = [max(1, math.prod(framing(r.height, r.width)) / math.prod(size)) for r in train.records]
    _raise_budgets(cfg, float(np.percentile(np.divide([r.object_count for r in train.records], crops), 99)))
    return apply_overrides(cfg, overrides)


def _native_scale(train: Split, size: tuple[int, int]) -> float | None:
    """A scale for crops, if fitting whole frames into the input would leave the objects much smaller than that."""
    sides = box_areas(np.concatenate([record.boxes for record in train.records])) ** 0.5
    if not len(sides):
        return None
    typical, largest = np.percentile(sides, [50, 99])
    scale = min(1.0, _AMPLE_SIDE / typical, min(size) / 2 / largest)  # Large objects must fit a mosaic's pane.
    fitted = (math.prod(size) / np.median([record.width * record.height for record in train.records])) ** 0.5
    return round(float(scale), 3) if scale > 1.25 * fitted else None


def _raise_budgets(cfg: DictConfig, dense_count: float) -> None:
    model = cfg.model
    if dense_count <= _PAPER_DENSITY:
        return
    wanted = min(dense_count / _PAPER_DENSITY, _LARGEST_BUDGET_FACTOR)
    # A checkpoint's budgets may have been raised before.
    factor = max(1.0, wanted * _PAPER_DENSITY / model.num_queries)
    model.num_queries = math.ceil(model.num_queries * factor)
    model.criterion.level_bounds = [math.ceil(bound * factor) for bound in model.criterion.level_bounds]
    if model.adaptive is not None:
        model.adaptive.budgets = [math.ceil(budget * factor) for budget in model.adaptive.budgets]
    cfg.train.best_metric = "coco_500/AP"
