"""The parts of PyTorch and Detectron2 that a checkpoint may name: layers, backbones and ResNet's stage builders."""

from collections.abc import Callable, Iterator
from typing import Any

from detectron2.modeling import Backbone, ResNet
from torch import nn

_LAYER_MODULES = ("torch.nn.modules.", "detectron2.layers.", "detectron2.modeling.backbone.")
_KEPT: dict[str, object] = {}  # A class that a config file defines would otherwise be collected when its run ends.


def stock_name(maker: Any) -> str | None:
    name = _name(maker)
    if not stock_part(name):
        return None
    _KEPT[name] = maker
    return name


def stock_part(name: str) -> Callable[..., Any] | None:
    """Only among classes that are already imported. A lab's own `Backbone` is one of them."""
    layers = (cls for cls in _subclasses(nn.Module) if cls.__module__.startswith(_LAYER_MODULES))
    parts = [*layers, *_subclasses(Backbone), ResNet.make_stage, ResNet.make_default_stages]
    return next((part for part in reversed(parts) if _name(part) == name), None)


def _name(maker: Any) -> str:
    """A lab's own class goes without its module, which depends on how its file is run."""
    module, name = getattr(maker, "__module__", None) or "", getattr(maker, "__qualname__", "")
    return f"{module}.{name}" if module.startswith(_LAYER_MODULES) else name


def _subclasses(cls: type[Any]) -> Iterator[type]:
    for child in cls.__subclasses__():
        yield child
        yield from _subclasses(child)
