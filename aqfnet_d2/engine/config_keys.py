"""Which keys a config may have. A misspelt one would otherwise be ignored in silence."""

import difflib
import inspect
from collections.abc import Iterable, Iterator
from pydoc import locate
from typing import Any

from omegaconf import DictConfig, OmegaConf

from aqfnet_d2.errors import InputError

_SECTIONS = ("model", "dataloader", "optimizer", "lr_multiplier", "train")
_MISSING = object()


def key_problems(cfg: DictConfig, recipe: DictConfig) -> Iterator[str]:
    """A lazy call may have its target's arguments. A plain dict must have the keys that it has in `recipe`."""
    for section in _SECTIONS:
        if section not in cfg:
            yield f"not a training config: it has no `{section}`"
        for key, node in _dicts(section, cfg.get(section)):
            standard = OmegaConf.select(recipe, key)
            is_call = "_target_" in node
            required = list(standard) if isinstance(standard, DictConfig) and not is_call else []
            known = list(_arguments(node)) if is_call else required
            yield from (
                _unknown(f"{key}.{name!s}", known) for name in node if known and name not in [*known, "_target_"]
            )
            yield from (f"the config key {key}.{name!s} is missing" for name in required if name not in node)


def current_value(cfg: DictConfig, key: str) -> Any:
    """The config's value or, for an argument that it leaves out, the default."""
    value = OmegaConf.select(cfg, key, default=_MISSING)
    if value is not _MISSING:
        return value
    parent_key, _, name = key.rpartition(".")
    parent = OmegaConf.select(cfg, parent_key)
    known = list(parent) if isinstance(parent, DictConfig) else []
    if "_target_" in known and name in (defaults := _arguments(parent)):
        return defaults[name]
    raise InputError(_unknown(key, known))


def _dicts(key: str, node: Any) -> Iterator[tuple[str, DictConfig]]:
    if isinstance(node, DictConfig):
        yield key, node
    if OmegaConf.is_config(node):
        for name, child in node.items() if isinstance(node, DictConfig) else enumerate(node):
            yield from _dicts(f"{key}.{name!s}", child)


def _arguments(node: DictConfig) -> dict[str, Any]:
    """The arguments that a lazy call's target takes, with their defaults; none if it takes any at all."""
    target: Any = locate(node._target_) if isinstance(node._target_, str) else node._target_
    if not callable(target):
        raise InputError(f"the config names {node._target_}, which cannot be imported")
    parameters = inspect.signature(target).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return {}
    return {p.name: None if p.default is p.empty else p.default for p in parameters}


def _unknown(key: str, known: Iterable[Any]) -> str:
    close = difflib.get_close_matches(key.rpartition(".")[2], map(str, known), 1)
    return f"unknown config key {key}" + "".join(f"; did you mean {name}?" for name in close)
