"""Loading a LazyConfig, with a one-line error for each way that people get one wrong."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import LazyConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from aqfnet_d2.engine.config_keys import Key, check_and_complete, key_at
from aqfnet_d2.errors import InputError

CONFIGS = Path(__file__).parents[1] / "configs"
_METRIC = re.compile(r"(coco_100|coco_500|visdrone)/AP(50|75|[sml]|-.+)?|best_f1/F1")


def common_config(name: str) -> DictConfig:
    return LazyConfig.load(str(CONFIGS / "common" / f"{name}.py"))


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> DictConfig:
    """`path` is a config file, or the name of one that comes with the package, such as visdrone/aqfnet_m.py."""
    file = next((file for file in (Path(path), CONFIGS / path) if file.is_file()), None)
    if file is None:
        raise InputError(f"{path}: no such config file" if path else "give a config with --config-file")
    try:
        cfg = LazyConfig.load(str(file))
        check_and_complete(cfg)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # A config is a program, and can raise anything.
        raise InputError(f"{path}: {type(error).__name__}: {' '.join(str(error).split())}") from error
    return apply_overrides(cfg, overrides)


def apply_overrides(cfg: DictConfig, overrides: Sequence[str]) -> DictConfig:
    for override in overrides:
        path, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"{override!r}: write a config override as key=value")
        try:
            value = _parse(text, key := key_at(cfg, path))
            if problem := key.problem(value):
                raise InputError(f"{override}: {problem}")
            OmegaConf.update(cfg, path, value, merge=False)
        except (OmegaConfBaseException, yaml.YAMLError) as error:
            raise InputError(f"cannot apply {override}: {str(error).splitlines()[0]}") from error
    check_and_complete(cfg)
    if cfg.dataloader.evaluator is None and not _METRIC.fullmatch(metric := cfg.train.best_metric):
        raise InputError(f"train.best_metric={metric}: name a score, such as coco_100/AP or visdrone/AP50")
    for name in ("lr", "backbone_lr"):
        if isinstance(rate := cfg.optimizer.get(name), int | float) and rate < 0:
            raise InputError(f"optimizer.{name}={rate}: it is too small")
    return cfg


def as_text(value: object) -> str:
    """Escaped, so that OmegaConf does not read "${...}" in it as an instruction."""
    return str(value).replace("${", "\\${")


def _parse(text: str, key: Key) -> Any:
    """Text stays text where the key takes text, so that a folder may be called 2024 or a,b."""
    if text.lower() in ("null", "none") and (type(None) in key.kinds or str not in key.kinds):
        return None
    if str in key.kinds:
        return as_text(text)
    return OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))["value"]  # type: ignore[call-overload, index]
