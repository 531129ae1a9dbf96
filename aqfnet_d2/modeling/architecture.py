"""Networks as plain data, so that a checkpoint can describe itself without naming code to run."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from torch import nn

from aqfnet_d2.errors import InputError

_COMPONENTS: dict[str, type[nn.Module]] = {}
ModuleClass = TypeVar("ModuleClass", bound=type[nn.Module])


def component(cls: ModuleClass) -> ModuleClass:
    """Class decorator: lets checkpoints describe the module and rebuild it."""
    cls.__init__ = remember_arguments(cls.__init__)  # type: ignore[method-assign]
    return register(cls)


def register(cls: ModuleClass) -> ModuleClass:
    _COMPONENTS[cls.__name__] = cls
    return cls


def remember_arguments(construct: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(construct)

    @functools.wraps(construct)
    def construct_and_remember(self: nn.Module, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()  # A default that changes later must not change a saved network.
        vars(self)["arguments"] = dict(list(bound.arguments.items())[1:])

    return construct_and_remember


def arguments_of(module: nn.Module) -> dict[str, Any]:
    """The arguments that a component was constructed with."""
    return dict(vars(module)["arguments"])


def describe(value: Any) -> Any:
    """A tree of components as dicts, lists and scalars. `rebuild` is the inverse."""
    if isinstance(value, nn.Module):
        name = type(value).__name__
        if _COMPONENTS.get(name) is not type(value):
            raise InputError(f"{name} cannot go into a checkpoint: decorate its class with @aqfnet_d2.component")
        return {"component": name, **describe(arguments_of(value))}
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [describe(item) for item in value]
    return value


def rebuild(description: Any, make: Callable[..., Any] = lambda cls, **arguments: cls(**arguments)) -> Any:
    """`make` is called with each component's class and arguments. By default it calls the class."""
    if isinstance(description, list):
        return [rebuild(item, make) for item in description]
    if not isinstance(description, dict):
        return description
    if "_target_" in description:
        raise InputError("it names code to run")
    arguments = {key: rebuild(item, make) for key, item in description.items() if key != "component"}
    return make(_class_named(description["component"]), **arguments) if "component" in description else arguments


def _class_named(name: str) -> type[nn.Module]:
    if name not in _COMPONENTS:
        raise InputError(f"unknown component {name!r}: import the module that defines it first")
    return _COMPONENTS[name]
