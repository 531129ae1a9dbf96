"""Going on with a saved run, and refusing to if it would no longer be the same run."""

import hashlib
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
from omegaconf import DictConfig, OmegaConf

from aqfnet_d2.checkpoint import Checkpoint
from aqfnet_d2.checkpoint.loading import load_exactly
from aqfnet_d2.datasets.holdout import HoldOut, hold_out, hold_out_as_format_1
from aqfnet_d2.datasets.records import Split
from aqfnet_d2.engine.config import load_config
from aqfnet_d2.engine.run_folder import CONFIG, RunFolder
from aqfnet_d2.engine.step import TrainStep
from aqfnet_d2.errors import InputError

logger = logging.getLogger(__name__)

_FIXED = ("model", "optimizer", "dataloader.train.batch_size", "dataloader.train.total_batch_size", "train.seed")
_FROM_THE_DATA = ("model.decoder.num_classes", "model.class_names", "model.class_ids")
TRAINING_DATA, VALIDATION_DATA = "the training data", "the validation data"


def identity_of(cfg: DictConfig, train: Split, val: Split) -> dict[str, str]:
    """What may not change during a run. Its length may."""
    return _settings(cfg) | {TRAINING_DATA: _digest(train), VALIDATION_DATA: _digest(val)}


def holdout_rule(checkpoint: Checkpoint | None) -> HoldOut:
    """A run keeps the rule that it began with."""
    return hold_out_as_format_1 if checkpoint and checkpoint.begun_in == 1 else hold_out


def as_format_1_ran(cfg: DictConfig, checkpoint: Checkpoint, folder: RunFolder) -> DictConfig:
    """Our own configs had D-FINE's decoder and AdamW then. A run of one goes on by the config that it saved."""
    has_new_decoder = "PeakDecoder" in str(cfg.model.decoder._target_)
    if checkpoint.begun_in > 1 or not has_new_decoder or not (folder.path / CONFIG).is_file():
        return cfg
    saved = load_config(folder.path / CONFIG)
    saved.train.output_dir, saved.train.device = cfg.train.output_dir, cfg.train.device
    saved.dataloader.train.dataset = cfg.dataloader.train.dataset
    logger.info(f"This run began with an earlier recipe, and goes on with it: {folder.path / CONFIG}.")
    return saved


def refuse_changes(checkpoint: Checkpoint, identity: dict[str, str], classes: list[str], folder: RunFolder) -> None:
    if checkpoint.training is None:
        raise InputError(f"{checkpoint.source} holds no training state to resume from")
    earlier = checkpoint.training.get("identity")
    if earlier is None:  # Format 1.
        earlier = _settings(load_config(folder.path / CONFIG)) if (folder.path / CONFIG).is_file() else {}
    changes = [
        key if key in (TRAINING_DATA, VALIDATION_DATA) else f"{key} ({earlier[key]}, now {value})"
        for key, value in identity.items()
        if earlier.get(key, value) != value
    ]
    changes += ["the classes"] * (checkpoint.architecture["class_names"] != classes)
    if changes:
        advice = "to start a new run from it, give it as --weights"
        raise InputError(f"cannot resume {checkpoint.source}, since this changed: {'; '.join(changes[:5])}; {advice}")


def restore(checkpoint: Checkpoint, step: TrainStep, steps_per_epoch: int) -> dict[str, Any]:
    """Returns the rest of the training state."""
    state = checkpoint.training
    assert state is not None
    if state["steps_per_epoch"] != steps_per_epoch:
        raise InputError(f"{checkpoint.source} was trained with another batch size or number of images")
    load_exactly(step.ema.model, checkpoint.weights, checkpoint.source)
    step.load_state_dict(state["step"])
    logger.info(f"Resuming from {checkpoint.source} after step {state['steps_done']}.")
    return state


def _settings(cfg: DictConfig) -> dict[str, str]:
    found = (leaf for key in _FIXED for leaf in _leaves(key, OmegaConf.select(cfg, key)))
    return {key: value for key, value in found if key not in _FROM_THE_DATA}


def _leaves(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """In a form that is the same from a Python config and from the YAML that it was saved as."""
    if isinstance(value, DictConfig):
        yield key, str(getattr(target := value.get("_target_", "a dict"), "__name__", target)).rpartition(".")[2]
        for name in set(value) - {"_target_"}:
            yield from _leaves(f"{key}.{name!s}", value[name])
    elif OmegaConf.is_list(value) and any(map(OmegaConf.is_config, value)):
        for index, item in enumerate(value):
            yield from _leaves(f"{key}.{index}", item)
    elif not callable(value):
        yield key, f"{value:g}" if isinstance(value, int | float) else str(value)


def _digest(split: Split) -> str:
    """Of the images' content and their labels, wherever the files are."""
    digest = hashlib.sha256(split.fingerprints.tobytes())
    for record in split.records:
        digest.update(np.column_stack([record.boxes, record.classes]).tobytes())
    return digest.hexdigest()
