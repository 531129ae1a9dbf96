"""A training config that suits a data set, for `aqfnet train`."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from detectron2.config import LazyCall
from omegaconf import DictConfig
from scipy.spatial import KDTree

from aqfnet_d2.boxes import box_areas, box_sides
from aqfnet_d2.checkpoint import BackboneWeights, Checkpoint, read_start
from aqfnet_d2.checkpoint.hub import DownloadError
from aqfnet_d2.checkpoint.loading import load_model
from aqfnet_d2.components import rebuild
from aqfnet_d2.concurrency import core_count
from aqfnet_d2.data.loader import steps_per_epoch
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.engine.config import apply_overrides, as_text, common_config
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import PeakDecoder
from aqfnet_d2.modeling.sizes import SIZES, quick
from aqfnet_d2.runtime.hardware import pick_device
from aqfnet_d2.runtime.resize import Framing, network_size

DEFAULT_WEIGHTS = {
    "n": "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "s": "ustc-community/dfine-small-obj2coco",
    "m": "ustc-community/dfine-medium-obj2coco",
}
# N's backbone when there is time: half the steps, but more from each. Three blocks of six keep it quick to run.
_STRONGER_WEIGHTS, _STRONGER_LAST_DEPTH, _MINUTES_FOR_STRONGER = "timm/convnext_atto.d2_in1k", 3, 20
_DFINE_SIZES = {"hgnetv2_b0": "s", "hgnetv2_b2": "m"}
_PAPER_DENSITY = 300  # Above the 99th percentile of VisDrone's objects an image, which the paper's budgets suit.
_LARGEST_BUDGET_FACTOR = 5
_QUERIES_A_NEIGHBOUR = 7  # A mosaic holds about 3.3 times the objects of one pane, and each does best with two.
_IMAGES_TO_SAMPLE = 500
_MOST_EVALUATIONS = 10
_OBJECTS_TO_CHOOSE_BY = 2000  # With fewer, the held-out tenth would choose an unfinished model by luck.
_LEAST_SIDE, _AMPLE_SIDE = 16, 32  # Of the median object, in pixels. Larger objects gain little from more.
_MOST_ENLARGED = 2.0
_PANE_IN_OBJECTS = 2.0  # A mosaic's pane is at least this many median objects long.
_BYTES_A_PIXEL = 4000  # Of a GPU's memory, for each pixel of a batch: twice what D-FINE-M takes.
_STEPS_AN_OBJECT, _FEWEST_STEPS = 1, 1000
_STEPS_ON_A_GPU, _STEPS_ON_A_CORE = 60_000, {"n": 10_000, "s": 1000, "m": 600}


def starting_config(
    size: str | None, weights: str | None, default_size: str, overrides: Sequence[str] = ()
) -> DictConfig:
    """Our recipe, with a model that fits `weights`. None is the size's public weights, and "none" is none."""
    is_stronger = not weights and (size or default_size) == "n" and _minutes(overrides) >= _MINUTES_FOR_STRONGER
    source = _STRONGER_WEIGHTS if is_stronger else weights or DEFAULT_WEIGHTS[size or default_size]
    try:
        start = None if source.lower() == "none" else read_start(source)
    except DownloadError as error:
        raise InputError(
            f"{error}. Give --weights a checkpoint, a D-FINE folder, a timm backbone such as timm/resnet18.a1_in1k, "
            "or none to start from random weights"
        ) from error

    cfg = common_config("hires_recipe")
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
        cfg.model = quick(its_size)
    else:
        cfg.model = quick(size or default_size)
    if isinstance(start, BackboneWeights):
        cfg.model.backbone.bottom_up.name = start.name
        cfg.model.pixel_mean, cfg.model.pixel_std = ([255 * v for v in values] for values in (start.mean, start.std))
    if is_stronger:
        cfg.model.backbone.bottom_up.last_depth = _STRONGER_LAST_DEPTH

    if start is None:
        cfg.optimizer.backbone_lr = cfg.optimizer.lr
    if size_of(cfg) != "n":  # Wider layers take smaller steps.
        _scale_rates(cfg, 0.5)
    if isinstance(start, Checkpoint):  # Our full rate is for a fresh neck.
        _scale_rates(cfg, 0.4)
    return cfg


def _minutes(overrides: Sequence[str]) -> float:
    """Read before the model is chosen, which the other overrides may need."""
    cfg = common_config("hires_recipe")
    cfg.model = quick("n")
    return apply_overrides(cfg, [each for each in overrides if each.startswith("train.minutes=")]).train.minutes or 0


def size_of(cfg: DictConfig) -> str:
    return next(
        (name for name, size in SIZES.items() if size.fusion_width == cfg.model.backbone.get("fusion_width")), "n"
    )


def _scale_rates(cfg: DictConfig, factor: float) -> None:
    cfg.optimizer.lr, cfg.optimizer.backbone_lr = factor * cfg.optimizer.lr, factor * cfg.optimizer.backbone_lr


def fit_to_data(cfg: DictConfig, train: Split, overrides: Sequence[str]) -> DictConfig:
    """Fits the scale, mosaics, query budgets, batch and length to the data and the machine.

    Overrides win. Each choice builds on the earlier ones, so they are applied after each.
    """
    cfg.train.epochs = None
    cfg.model.decoder.num_classes = len(train.class_names)
    for choose in (_choose_scale, _choose_mosaics, _choose_budgets, _choose_batch, _choose_length):
        choose(apply_overrides(cfg, overrides), train)
    return apply_overrides(cfg, overrides)


def _choose_scale(cfg: DictConfig, train: Split) -> None:
    """Objects get enough pixels, and no more; the largest must still fit a crop."""
    size = network_size(cfg.model.input_size)
    sides = box_areas(np.concatenate([record.boxes for record in train.records])) ** 0.5
    typical, largest = np.percentile(sides, [50, 99])
    scale = min(np.clip(1.0, _LEAST_SIDE / typical, _AMPLE_SIDE / typical), _MOST_ENLARGED, min(size) / 1.5 / largest)
    fitted = (math.prod(size) / np.median([record.width * record.height for record in train.records])) ** 0.5
    if cfg.model.decoder._target_ is PeakDecoder or scale > 1.25 * fitted:
        cfg.model.native_scale = round(float(scale), 3)


def _choose_mosaics(cfg: DictConfig, train: Split) -> None:
    scale, side = cfg.model.native_scale, min(network_size(cfg.model.input_size))
    augmentation = cfg.dataloader.train.augmentation
    if scale is None:
        augmentation.mosaic = 0.0  # Four whole images in one input would halve their objects.
        return
    sides = scale * np.concatenate([box_sides(record.boxes).max(1) for record in train.records])
    finest = side / (_PANE_IN_OBJECTS * np.median(sides))
    augmentation.grids = [grid for grid in augmentation.grids if grid <= finest] or [1]
    if np.percentile(sides, 99) > side / 2:  # The largest objects are whole only in a whole input.
        augmentation.mosaic = 0.75


def _choose_budgets(cfg: DictConfig, train: Split) -> None:
    model, size = cfg.model, network_size(cfg.model.input_size)
    framing = Framing(size, model.native_scale)
    crops = [max(1, math.prod(framing(r.height, r.width)) / math.prod(size)) for r in train.records]
    dense_count = np.percentile(np.divide([record.object_count for record in train.records], crops), 99)
    if model.native_scale and cfg.dataloader.train.augmentation.mosaic:
        dense_count = max(dense_count, _QUERIES_A_NEIGHBOUR * _neighbours(train, min(size) / 2 / model.native_scale))
    factor = float(np.clip(dense_count / model.num_queries, 1, _LARGEST_BUDGET_FACTOR))
    model.num_queries = math.ceil(model.num_queries * factor)
    model.criterion.level_bounds = [math.ceil(bound * factor) for bound in model.criterion.level_bounds]
    if model.adaptive is not None:
        model.adaptive.budgets = [math.ceil(budget * factor) for budget in model.adaptive.budgets]
    if np.percentile([record.object_count for record in train.records], 99) > _PAPER_DENSITY:
        cfg.train.best_metric = "coco_500/AP"


def _neighbours(train: Split, side: float) -> float:
    """The mean number of objects in a square around one. Objects crowd, and crops are made where they are."""
    boxes = [record.boxes for record in train.records if len(record.boxes)]
    trees = [KDTree((each[:, :2] + each[:, 2:]) / 2) for each in boxes[:: math.ceil(len(boxes) / _IMAGES_TO_SAMPLE)]]
    return sum(tree.count_neighbors(tree, side / 2, p=np.inf) for tree in trees) / sum(tree.n for tree in trees)


def _choose_batch(cfg: DictConfig, train: Split) -> None:
    if (device := pick_device(cfg.train.device)).type == "cuda":
        pixels = math.prod(network_size(cfg.model.input_size))
        fitting = torch.cuda.get_device_properties(device).total_memory / (_BYTES_A_PIXEL * pixels)
        cfg.dataloader.train.batch_size = int(np.clip(2 ** math.floor(math.log2(fitting)), 2, 16))


def _choose_length(cfg: DictConfig, train: Split) -> None:
    """Without a given length: some passes over all the pixels, within what the machine does in about an hour."""
    settings, batch = cfg.train, cfg.dataloader.train.batch_size
    epoch = steps_per_epoch(len(train.records), batch)
    if settings.minutes or settings.max_iter:
        return
    objects = sum(record.object_count for record in train.records)
    if is_default_length := settings.epochs is None:
        on_gpu = pick_device(settings.device).type == "cuda"
        affordable = _STEPS_ON_A_GPU if on_gpu else _STEPS_ON_A_CORE[size_of(cfg)] * min(core_count(), 8)
        settings.epochs = math.ceil(min(max(_STEPS_AN_OBJECT * objects, _FEWEST_STEPS), affordable) / epoch)
    steps = settings.epochs * epoch
    cfg.lr_multiplier.warmup_steps = min(cfg.lr_multiplier.warmup_steps, math.ceil(steps / 10))
    settings.eval_period = math.ceil(max(settings.epochs / _MOST_EVALUATIONS, min(settings.epochs, 300 / epoch)))
    settings.checkpoint_period = math.ceil(min(settings.eval_period, 500 / epoch))
    if is_default_length and objects < _OBJECTS_TO_CHOOSE_BY:
        settings.eval_period = settings.epochs
