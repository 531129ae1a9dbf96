"""Which keys a config may have, and of what kind. A misspelt one would otherwise be ignored in silence."""

import dataclasses
import difflib
import inspect
import types
import typing
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pydoc import locate
from typing import Any, NamedTuple

from omegaconf import DictConfig, OmegaConf

from aqfnet_d2.engine.settings import SECTIONS
from aqfnet_d2.errors import InputError

_TOP_LEVEL = ("model", "dataloader", "optimizer", "lr_multiplier", "train")
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", list: "a list or a dict"}
_ABSENT = object()


class Key(NamedTuple):
    kinds: frozenset[type]  # Those of `_WORDS`, and None's type. Empty if anything will do.
    default: Any = _ABSENT
    least: float | None = None

    def problem(self, value: Any) -> str | None:
        kind = type(value) if value is None or type(value) in _WORDS else list
        if self.kinds and kind not in self.kinds and not (kind is int and float in self.kinds):
            return "expected " + " or ".join(words for each, words in _WORDS.items() if each in self.kinds)
        return "it is too small" if self.least is not None and value is not None and value < self.least else None


def check_and_complete(cfg: DictConfig) -> None:
    """Our own sections get the defaults that they leave out. A lazy call may have its target's arguments."""
    for section in _TOP_LEVEL:
        if section not in cfg:
            raise InputError(f"not a training config: it has no `{section}`")
        for path, node in _dicts(section, cfg[section]):
            keys = _keys_of(path, node)
            if unknown := [name for name in node if keys and name not in keys and name != "_target_"]:
                raise InputError(_unknown(f"{path}.{unknown[0]!s}", keys))
            if path in SECTIONS and not is_call(node):
                _complete(path, node, keys)


def key_at(cfg: DictConfig, path: str) -> Key:
    """What an override may put at `path`."""
    parent_path, _, name = path.rpartition(".")
    parent, value = OmegaConf.select(cfg, parent_path), OmegaConf.select(cfg, path, default=_ABSENT)
    keys = _keys_of(parent_path, parent) if isinstance(parent, DictConfig) else {}
    if name not in keys and value is _ABSENT:
        raise InputError(_unknown(path, keys or (parent if isinstance(parent, DictConfig) else [])))
    if name in keys and keys[name].kinds:
        return keys[name]
    kind = float if type(value) is int else type(value)
    return Key(frozenset([kind] if kind in _WORDS else []))


def is_call(node: Any) -> bool:
    return isinstance(node, DictConfig) and "_target_" in node


def target_of(call: DictConfig) -> Any:
    target = locate(call._target_) if isinstance(call._target_, str) else call._target_
    if not callable(target):
        raise InputError(f"the config names {call._target_}, which cannot be imported")
    return target


def _complete(path: str, node: DictConfig, keys: dict[str, Key]) -> None:
    for name, key in keys.items():
        if name not in node and key.default is _ABSENT:
            raise InputError(f"the config key {path}.{name} is missing")
        if name not in node:
            node[name] = key.default
        if problem := key.problem(node[name]):
            raise InputError(f"{path}.{name}={node[name]}: {problem}")


def _dicts(path: str, node: Any) -> Iterator[tuple[str, DictConfig]]:
    if isinstance(node, DictConfig):
        yield path, node
    if OmegaConf.is_config(node):
        for name in list(node) if isinstance(node, DictConfig) else range(len(node)):
            if not OmegaConf.is_interpolation(node, name) and not OmegaConf.is_missing(node, name):
                yield from _dicts(f"{path}.{name!s}", node[name])


def _keys_of(path: str, node: DictConfig) -> dict[str, Key]:
    """Empty where any key will do."""
    if is_call(node):
        return _arguments(target_of(node))
    fields = dataclasses.fields(SECTIONS[path]) if path in SECTIONS else ()
    return {f.name: Key(_kinds(f.type), _default(f), f.metadata.get("least")) for f in fields}


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is dataclasses.MISSING:
        return _ABSENT if field.default is dataclasses.MISSING else field.default
    made = field.default_factory()
    return dataclasses.asdict(made) if dataclasses.is_dataclass(made) and not isinstance(made, type) else made


def _arguments(target: Any) -> dict[str, Key]:
    with suppress(ValueError):  # Some built-in functions have no signature.
        parameters = inspect.signature(target).parameters.values()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            is_ours = getattr(target, "__module__", "").startswith("aqfnet_d2")  # Others' annotations may be loose.
            return {p.name: Key(_kinds(p.annotation) if is_ours else frozenset()) for p in parameters}
    return {}


def _kinds(annotation: Any) -> frozenset[type]:
    options = typing.get_args(annotation) if isinstance(annotation, types.UnionType) else [annotation]
    kinds = frozenset(option if option in (*_WORDS, type(None)) else list for option in options)
    return frozenset() if annotation is Any else kinds


def _unknown(path: str, known: Iterable[Any]) -> str:
    close = difflib.get_close_matches(path.rpartition(".")[2], map(str, known), 1)
    return f"unknown config key {path}" + "".join(f"; did you mean {name}?" for name in close)
