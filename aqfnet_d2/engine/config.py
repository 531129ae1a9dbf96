"""Loading a LazyConfig, with a one-line error for each way that people get one wrong."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import LazyConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from aqfnet_d2.engine.config_keys import current_value, key_problems
from aqfnet_d2.errors import InputError
from aqfnet_d2.packaged_configs import CONFIGS, common_config

_AT_LEAST = {
    "train.epochs": 1e-9,
    "train.eval_period": 1e-9,
    "train.checkpoint_period": 1e-9,
    "train.log_period": 1,
    "train.clip_norm": 1e-9,
    "train.seed": 0,
    "optimizer.lr": 0,
    "optimizer.backbone_lr": 0,
    "dataloader.train.batch_size": 1,
    "dataloader.test.batch_size": 1,
}
_WHOLE_NUMBERS = ("batch_size", "seed", "log_period", "workers", "num_queries", "layers", "budget")
_OPTIONAL_NUMBERS = ("native_scale", "workers", "cache_gb", "compile")
_METRIC = re.compile(r"(coco_100|coco_500|visdrone)/AP(50|75|[sml]|-.+)?|best_f1/F1")


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> DictConfig:
    """`path` is a config file, or the name of one that comes with the package, such as visdrone/aqfnet_m.py."""
    file = next((file for file in (Path(path), CONFIGS / path) if file.is_file()), None)
    if file is None:
        raise InputError(f"{path}: no such config file" if path else "give a config with --config-file")
    try:
        cfg = LazyConfig.load(str(file))
    except Exception as error:  # A config is a program, and can raise anything.
        raise InputError(f"{path}: {type(error).__name__}: {' '.join(str(error).split())}") from error
    if problem := next(key_problems(cfg, common_config("recipe")), None):
        raise InputError(f"{path}: {problem}")
    return apply_overrides(cfg, overrides)


def apply_overrides(cfg: DictConfig, overrides: Sequence[str]) -> DictConfig:
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"{override!r}: write a config override as key=value")
        try:
            OmegaConf.update(cfg, key, _parse(key, text, current_value(cfg, key)), merge=False)
        except (OmegaConfBaseException, yaml.YAMLError) as error:
            raise InputError(f"cannot apply {override}: {str(error).splitlines()[0]}") from error
    for key, least in _AT_LEAST.items():
        if (value := OmegaConf.select(cfg, key)) is not None and value < least:
            raise InputError(f"{key}={value} is too small")
    if not _METRIC.fullmatch(cfg.train.best_metric):
        raise InputError(
            f"train.best_metric={cfg.train.best_metric}: name a score, such as coco_100/AP or visdrone/AP50"
        )
    return cfg


def as_text(value: object) -> str:
    """Escaped, so that OmegaConf does not read "${...}" in it as an instruction."""
    return str(value).replace("${", "\\${")


def _parse(key: str, text: str, current: Any) -> Any:
    """Text stays text where the config has text, so that a folder may be called 2024 or a,b."""
    if text.lower() in ("null", "none") and (not isinstance(current, int | float) or key.endswith(_OPTIONAL_NUMBERS)):
        return None
    if isinstance(current, str) or key.endswith(("dataset", "init_checkpoint")):
        return as_text(text)
    value = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))["value"]  # type: ignore[call-overload, index]
    if key == "model.input_size":  # A side or two; the model checks it.
        return value
    if key.endswith(_WHOLE_NUMBERS):
        fits, expected = type(value) is int, "a whole number"
    elif isinstance(current, bool) or key == "train.compile":
        fits, expected = isinstance(value, bool), "true or false"
    elif isinstance(current, int | float) or key.endswith(_OPTIONAL_NUMBERS):
        fits, expected = type(value) in (int, float), "a number"
    elif OmegaConf.is_config(current):
        fits, expected = isinstance(value, list | dict), "a list, a dict or null"
    else:
        return value
    if not fits:
        raise InputError(f"{key}={text}: expected {expected}")
    return value
