"""Puts a training run together from its config."""

import copy
import logging
from functools import partial
from typing import Any

import torch
from detectron2.config import LazyConfig, instantiate
from detectron2.engine import hooks
from detectron2.utils import comm
from detectron2.utils.events import JSONWriter, TensorboardXWriter
from omegaconf import DictConfig, ListConfig

from aqfnet_d2.checkpoint import Checkpoint
from aqfnet_d2.data import TrainLoader
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.engine.ema import EMA
from aqfnet_d2.engine.evaluation import evaluate
from aqfnet_d2.engine.hooks import Evaluate, ProgressPrinter, SaveProgress, WriteFigures
from aqfnet_d2.engine.initialise import initialise
from aqfnet_d2.engine.run_folder import RunFolder
from aqfnet_d2.engine.step import TrainStep
from aqfnet_d2.engine.trainer import Trainer
from aqfnet_d2.errors import InputError
from aqfnet_d2.hardware import pick_device, pick_dtype
from aqfnet_d2.modeling import AQFNet
from aqfnet_d2.modeling.architecture import describe
from aqfnet_d2.modeling.loading import load_exactly

logger = logging.getLogger(__name__)

_STEPS_THAT_REPAY_COMPILING = 30_000


def build_model(cfg: DictConfig, class_names: list[str], class_ids: list[int]) -> AQFNet:
    config = copy.deepcopy(cfg.model)
    config.decoder.num_classes = len(class_names)
    return instantiate({**_in_key_order(config), "class_names": class_names, "class_ids": class_ids})


def _in_key_order(config: Any) -> Any:
    """Modules draw their first weights in the order that they are built, and a saved config has its keys sorted."""
    if isinstance(config, DictConfig):
        return {key: _in_key_order(config[key]) for key in sorted(config, key=str)}
    return [_in_key_order(item) for item in config] if isinstance(config, ListConfig) else config


def build_step(cfg: DictConfig, model: AQFNet, steps: int) -> TrainStep:
    device = pick_device(cfg.train.device)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    on_gpu = device.type == "cuda"
    compiled = on_gpu and steps >= _STEPS_THAT_REPAY_COMPILING if cfg.train.compile is None else cfg.train.compile
    if compiled:
        logger.info("Compiling the network, which takes some minutes. train.compile=false turns that off.")
    return TrainStep(
        model,
        instantiate({**cfg.optimizer, "model": model}),
        EMA(model, **cfg.train.ema),
        clip_norm=cfg.train.clip_norm,
        dtype=pick_dtype(cfg.train.precision, device),
        graphed=on_gpu and cfg.train.cuda_graphs,
        compiler=partial(torch.compile, fullgraph=True, dynamic=False, disable=not compiled),
    )


def train(cfg: DictConfig, train_split: Split, val_split: Split, resumed: Checkpoint | None) -> None:
    if not any(record.object_count for record in train_split.records):
        raise InputError(f"{train_split.name}: no image has a box")
    val_split = val_split.with_classes(train_split.class_names, train_split.class_ids)
    torch.manual_seed(cfg.train.seed)  # The same on every device, so they all start from the same weights.
    model = build_model(cfg, train_split.class_names, train_split.class_ids)
    describe(model)  # A module that cannot be saved should fail now, not after the first epoch.
    if resumed is None:
        initialise(model, cfg.train.init_checkpoint)

    options = {key: instantiate(value) for key, value in cfg.dataloader.train.items() if key != "dataset"}
    loader = TrainLoader(records=train_split.records, framing=model.framing, seed=cfg.train.seed, **options)
    steps, eval_period, checkpoint_period = (
        max(1, round(epochs * loader.steps_per_epoch))
        for epochs in (cfg.train.epochs, cfg.train.eval_period, cfg.train.checkpoint_period)
    )
    step = build_step(cfg, model, steps)
    trainer = Trainer(step, loader, instantiate(cfg.lr_multiplier), cfg.train.log_period)
    folder = RunFolder(cfg.train.output_dir)
    evaluate_ema = partial(evaluate, step.ema.model, val_split, cfg.dataloader.test.batch_size)
    evaluation = Evaluate(evaluate_ema, folder, eval_period, cfg.train.best_metric)
    start = 0 if resumed is None else _resume(resumed, trainer, evaluation)
    if start >= steps:
        logger.info(f"The run in {folder.path} has already finished.")
        return

    trainer.register_hooks([hooks.IterationTimer(warmup_iter=3), evaluation])
    if comm.is_main_process():
        LazyConfig.save(cfg, str(folder.path / "config.yaml"))
        folder.save_predictor_config(step.device.type)
        folder.forget_metrics_from(start)
        writers = [
            ProgressPrinter(steps, loader.batch_size),
            JSONWriter(str(folder.path / "metrics.json")),
            TensorboardXWriter(str(folder.path)),
        ]
        trainer.register_hooks([WriteFigures(writers, [cfg.train.log_period, eval_period])])
    trainer.register_hooks([SaveProgress(evaluation, folder, checkpoint_period)])
    logger.info(
        f"Training on {len(train_split.records):,} images and {len(model.class_names)} classes, validating on "
        f"{len(val_split.records):,}: {steps:,} steps of {loader.batch_size} images, on {step.device} in "
        f"{str(step.dtype).removeprefix('torch.')}."
    )
    if model.framing.scale is not None:
        logger.info(f"It trains on crops, and sees whole frames at {model.framing.scale:.0%} of their size.")
    trainer.train(start, steps)
    logger.info(f"Done. The best {cfg.train.best_metric} was {evaluation.best_score or 0:.1f}; see {folder.path}.")


def _resume(checkpoint: Checkpoint, trainer: Trainer, evaluation: Evaluate) -> int:
    state, model = checkpoint.training, trainer.step.ema.model
    if state is None:
        raise InputError(f"{checkpoint.source} holds no training state to resume from")
    if checkpoint.architecture["class_names"] != model.class_names:
        raise InputError(f"{checkpoint.source} was trained on other classes")
    if state["steps_per_epoch"] != trainer.loader.steps_per_epoch:
        raise InputError(f"{checkpoint.source} was trained with another batch size or number of images")
    load_exactly(model, checkpoint.weights, checkpoint.source)
    trainer.step.load_state_dict(state["step"])
    evaluation.best_score, evaluation.threshold = state["best_score"], checkpoint.threshold
    logger.info(f"Resuming from {checkpoint.source} after step {state['steps_done']}.")
    return int(state["steps_done"])
