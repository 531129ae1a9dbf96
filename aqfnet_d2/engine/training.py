"""Puts a training run together from its config."""

import logging
import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import LazyConfig, instantiate
from detectron2.engine import hooks
from detectron2.utils import comm
from detectron2.utils.events import JSONWriter, TensorboardXWriter
from omegaconf import DictConfig

from aqfnet_d2.checkpoint import Checkpoint
from aqfnet_d2.components import describe
from aqfnet_d2.data.loader import steps_per_epoch
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.engine import resume
from aqfnet_d2.engine.config_keys import is_call
from aqfnet_d2.engine.evaluation import seconds_to_evaluate
from aqfnet_d2.engine.hooks import (
    Evaluate,
    ExpectedTime,
    ProgressPrinter,
    SaveBeforeEvaluating,
    SaveProgress,
    WriteFigures,
)
from aqfnet_d2.engine.initialise import initialise
from aqfnet_d2.engine.parts import build_model, build_schedule, build_step
from aqfnet_d2.engine.run_folder import BEST, CONFIG, RunFolder
from aqfnet_d2.engine.sources import build_evaluation, build_loader
from aqfnet_d2.engine.timetable import Deadline, Timetable
from aqfnet_d2.engine.trainer import Trainer
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import AQFNet

logger = logging.getLogger(__name__)

_STEPS_A_MINUTE_ON_A_GPU = 1000  # Only to decide on compiling.
_EVALUATIONS_SHARE, _LAST_EVALUATION_SHARE = 0.02, 0.2  # The most of a timed run that they may take.
_MOST_EVALUATIONS = 10
_SECONDS_BETWEEN_CHECKPOINTS = 120


@dataclass(frozen=True)
class TrainedRun:
    folder: Path
    weights: Path  # The best checkpoint.
    best_score: float | None  # By `train.best_metric`.
    scores: dict[str, dict[str, float]]  # Of the last evaluation.


def train(cfg: DictConfig, train_split: Split, val_split: Split, resumed: Checkpoint | None, started: float) -> None:
    """`started` is the `time.time()` from which `train.minutes` count."""
    if not any(record.object_count for record in train_split.records):
        raise InputError(f"{train_split.name}: no image has a box")
    val_split = val_split.with_classes(train_split.class_names, train_split.class_ids)
    folder, identity = RunFolder(cfg.train.output_dir), resume.identity_of(cfg, train_split, val_split)
    if resumed:
        resume.refuse_changes(resumed, identity, train_split.class_names, folder)

    torch.manual_seed(cfg.train.seed)  # The same on every device, so they all start from the same weights.
    model = build_model(cfg, train_split.class_names, train_split.class_ids)
    describe(model)  # A module that cannot be saved should fail now, not after the first epoch.
    origin = resumed or initialise(model, cfg.train.init_checkpoint)
    loader = build_loader(cfg, train_split, model)
    epoch = steps_per_epoch(len(train_split.records), loader.batch_size)
    shapes_vary = is_call(cfg.dataloader.train) and model.framing.scale is not None
    step = build_step(cfg, model, _planned_steps(cfg.train, epoch), shapes_vary)
    state = resume.restore(resumed, step, epoch) if resumed else {"steps_done": 0}

    if cfg.train.minutes:
        deadline = _deadline(60 * cfg.train.minutes, started, epoch, state)
        val_split, eval_period = _fit_evaluations(deadline, step.ema.model, val_split)
        timetable: Timetable = deadline
        checkpoint_period = _SECONDS_BETWEEN_CHECKPOINTS / deadline.seconds
    else:
        timetable = Timetable(_planned_steps(cfg.train, epoch), epoch)
        eval_period, checkpoint_period = (_period(cfg.train, key, epoch) for key in ("eval", "checkpoint"))
    start = state["steps_done"]
    if start >= timetable.steps and not state.get("owes_evaluation"):
        logger.info(f"The run in {folder.path} has already finished.")
        return

    evaluate = build_evaluation(cfg.dataloader, step.ema.model)
    blank = _blank_checkpoint(step.ema.model, train_split, origin, resumed)
    evaluation = Evaluate(lambda: evaluate(val_split), blank, folder, eval_period, cfg.train.best_metric)
    evaluation.best_score = state.get("best_score")
    saver = SaveProgress(evaluation, checkpoint_period, identity)
    trainer = Trainer(step, loader, timetable, build_schedule(cfg.lr_multiplier), cfg.train.log_period, cfg.train.seed)
    trainer.register_hooks([hooks.IterationTimer(warmup_iter=3), None if cfg.train.minutes else ExpectedTime()])
    trainer.register_hooks([SaveBeforeEvaluating(saver) if _saves_before_evaluating(step.device) else None, evaluation])
    trainer.register_hooks([*instantiate(cfg.train.hooks), _start_writing(cfg, trainer, folder, start, eval_period)])
    trainer.register_hooks([saver])

    def pay_owed_evaluation() -> None:
        if state.get("owes_evaluation"):
            evaluation.run(is_last=start >= timetable.steps)
            saver.save(start)

    _announce(cfg, trainer, train_split, val_split)
    trainer.run(start, pay_owed_evaluation)
    logger.info(f"Done. The best {cfg.train.best_metric} was {evaluation.best_score or 0:.1f}: {folder.path / BEST}")


def _saves_before_evaluating(device: torch.device) -> bool:
    return device.type == "cuda"


def _planned_steps(settings: DictConfig, epoch: int) -> int:
    if settings.minutes:
        return math.ceil(settings.minutes * _STEPS_A_MINUTE_ON_A_GPU)
    if not (settings.max_iter or settings.epochs):
        raise InputError("give the run a length: train.epochs, train.max_iter or train.minutes")
    return settings.max_iter or max(1, round(settings.epochs * epoch))


def _period(settings: DictConfig, name: str, epoch: int) -> int:
    """In steps. It is given in the unit of the run's length, and is an epoch by default."""
    period = settings[f"{name}_period"]
    return epoch if period is None else max(1, round(period if settings.max_iter else period * epoch))


def _deadline(seconds: float, started: float, epoch: int, state: dict[str, Any]) -> Deadline:
    """A resumed run has the time that it had left, and any that has been added."""
    planned, used, share = state.get("clock", [seconds, 0.0, 0.0])
    return Deadline(seconds, started - used, epoch, state["steps_done"], share * min(1, planned / seconds))


def _fit_evaluations(deadline: Deadline, model: AQFNet, val: Split) -> tuple[Split, float]:
    """Reserves time for the last evaluation. Returns the images that there is time for, and the period."""
    seconds = max(comm.all_gather(seconds_to_evaluate(model, val)))
    if (stride := math.ceil(seconds / (_LAST_EVALUATION_SHARE * deadline.seconds))) > 1:
        val, seconds = replace(val, records=val.records[::stride]), seconds / stride
        logger.warning(f"There is time to validate on only one image in {stride}. `aqfnet eval` scores them all.")
    deadline.expect_evaluation(seconds)
    return val, 1 / int(np.clip(_EVALUATIONS_SHARE * deadline.seconds / seconds, 1, _MOST_EVALUATIONS))


def _blank_checkpoint(model: AQFNet, split: Split, origin: Checkpoint | None, resumed: Checkpoint | None) -> Checkpoint:
    typical = sorted(split.records, key=lambda record: record.width * record.height)[len(split.records) // 2]
    seen = torch.from_numpy(split.fingerprints)
    if origin and origin.trained_on is not None:
        seen = torch.cat([seen, origin.trained_on])
    blank = Checkpoint(describe(model), model.state_dict(), None, [typical.height, typical.width], seen.unique())
    return replace(blank, threshold=resumed.threshold, begun_in=resumed.begun_in) if resumed else blank


def _start_writing(
    cfg: DictConfig, trainer: Trainer, folder: RunFolder, start: int, eval_period: float
) -> WriteFigures | None:
    if not comm.is_main_process():
        return None
    LazyConfig.save(cfg, str(folder.path / CONFIG))
    folder.save_predictor_config(trainer.step.device.type)
    folder.forget_metrics_from(start)
    files = [JSONWriter(str(folder.path / "metrics.json")), TensorboardXWriter(str(folder.path))]
    return WriteFigures([ProgressPrinter(trainer), *files], eval_period)


def _announce(cfg: DictConfig, trainer: Trainer, train_split: Split, val_split: Split) -> None:
    step, timetable = trainer.step, trainer.timetable
    length = f"{timetable.steps:,} steps"
    if isinstance(timetable, Deadline):
        ending = time.localtime(time.time() + timetable.seconds - timetable.seconds_used)
        length = f"until {time.strftime('%H:%M:%S', ending)}, in steps"
    logger.info(
        f"Training on {len(train_split.records):,} images and {len(train_split.class_names)} classes, validating on "
        f"{len(val_split.records):,}: {length} of {trainer.loader.batch_size} images, on {step.device} in "
        f"{str(step.dtype).removeprefix('torch.')}."
    )
    if step.model.framing.scale is not None:
        logger.info(f"It trains on crops, and sees whole frames at {step.model.framing.scale:.0%} of their size.")
