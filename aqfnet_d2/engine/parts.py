"""Builds the model, the optimiser and the schedule from a config. Each may be ours, Detectron2's or a lab's own."""

import copy
import inspect
import logging
from collections.abc import Callable
from typing import Any

import torch
from detectron2.config import instantiate
from omegaconf import DictConfig, ListConfig

from aqfnet_d2.components import make
from aqfnet_d2.data import Moment
from aqfnet_d2.engine.config_keys import is_call, target_of
from aqfnet_d2.engine.ema import EMA
from aqfnet_d2.engine.schedule import FlatCosine
from aqfnet_d2.engine.step import TrainStep, steps_on_device
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import AQFNet
from aqfnet_d2.runtime.hardware import pick_device, pick_dtype

logger = logging.getLogger(__name__)

_STEPS_THAT_REPAY_COMPILING = 30_000


def build_model(cfg: DictConfig, class_names: list[str], class_ids: list[int]) -> AQFNet:
    config = copy.deepcopy(cfg.model)
    config.decoder.num_classes = len(class_names)
    return _build(config, class_names=class_names, class_ids=class_ids)


def _build(config: Any, **more: Any) -> Any:
    """Detectron2's `instantiate`, with each call noted so that a checkpoint can describe it.

    Keys go in sorted order: modules draw their first weights as they are built, and a saved config is sorted.
    """
    if isinstance(config, ListConfig):
        return [_build(item) for item in config]
    if not isinstance(config, DictConfig):
        return config
    keys = sorted((key for key in config if key != "_target_" and key not in more), key=str)
    arguments: dict[Any, Any] = {key: _build(config[key]) for key in keys} | more
    return make(target_of(config), **arguments) if is_call(config) else arguments


def build_optimizer(config: DictConfig, model: AQFNet) -> torch.optim.Optimizer:
    """The model goes to `model`, as ours take it; to `params.model`, as Detectron2's groups do; or as `params`."""
    if "model" in inspect.signature(target_of(config)).parameters:
        optimizer = _build(config, model=model)
    else:
        groups = _build(config.params, model=model) if is_call(config.get("params")) else model.parameters()
        optimizer = _build(config, params=groups)
    if isinstance(optimizer, torch.optim.LBFGS | torch.optim.SparseAdam):
        raise InputError(f"{type(optimizer).__name__} cannot step on one dense gradient a batch; choose another")
    return optimizer


def build_schedule(config: DictConfig) -> Callable[[Moment], float]:
    """Ours; or an fvcore `ParamScheduler`, which takes the share of the run that is done."""
    schedule = instantiate(config)
    return schedule if isinstance(schedule, FlatCosine) else lambda moment: schedule(moment.share)


def build_step(cfg: DictConfig, model: AQFNet, steps: int, shapes_vary: bool = False) -> TrainStep:
    device = pick_device(cfg.train.device)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer, on_gpu = build_optimizer(cfg.optimizer, model), device.type == "cuda"
    graphed = on_gpu and cfg.train.cuda_graphs
    compiled = on_gpu and steps >= _STEPS_THAT_REPAY_COMPILING if cfg.train.compile is None else cfg.train.compile
    if (graphed or compiled) and (shapes_vary or not steps_on_device(optimizer)):
        cause = "the loader's batches differ in size" if shapes_vary else f"{type(optimizer).__name__} is not fused"
        logger.warning(f"Training eagerly, which is slower: {cause}.")
        graphed = compiled = False
    if compiled:
        logger.info("Compiling the network, which takes some minutes. train.compile=false turns that off.")
    return TrainStep(
        model,
        optimizer,
        EMA(model, **cfg.train.ema),
        clip_norm=cfg.train.clip_norm,
        dtype=pick_dtype(cfg.train.precision, device),
        graphed=graphed,
        compiler=(lambda module: torch.compile(module, fullgraph=True, dynamic=False)) if compiled else None,
    )
