"""Networks as plain data, so that a checkpoint can describe itself without naming code to run.

A description can name our components, a lab's own once they are imported, and the stock parts that `stock_parts`
allows. Nothing is ever imported on its word.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from aqfnet_d2.errors import InputError
from aqfnet_d2.stock_parts import stock_name, stock_part

_COMPONENTS: dict[str, type[nn.Module]] = {}


def component[ModuleClass: type[nn.Module]](cls: ModuleClass) -> ModuleClass:
    """Class decorator: lets checkpoints describe the module and rebuild it."""
    if cls.__init__ is nn.Module.__init__:  # torch.compile replaces that with a function that cannot be pickled.
        cls.__init__ = _construct_plainly  # type: ignore[method-assign]
    construct, signature = cls.__init__, inspect.signature(cls.__init__)

    @functools.wraps(construct)
    def construct_and_remember(self: nn.Module, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        _note_construction(self, cls, signature.bind(self, *args, **kwargs))

    earlier = _COMPONENTS.get(cls.__name__)
    if earlier is not None and _origin(earlier) != _origin(cls):
        raise InputError(f"two components are named {cls.__name__}: in {_origin(earlier)} and in {_origin(cls)}")
    cls.__init__ = construct_and_remember  # type: ignore[method-assign]
    _COMPONENTS[cls.__name__] = cls
    return cls


def _construct_plainly(self: nn.Module) -> None:
    nn.Module.__init__(self)


def _note_construction(module: nn.Module, cls: type[nn.Module], call: inspect.BoundArguments) -> None:
    """Not inside `component`: a config's class is pickled with its methods, and would take the whole registry along."""
    _COMPONENTS.setdefault(cls.__name__, cls)  # A class that was pickled to another process skips its decorator.
    _remember(module, cls, _by_name(call))


def _is_component(target: Any) -> bool:
    known = _COMPONENTS.get(target.__name__) if isinstance(target, type) else None
    return known is not None and (known is target or _origin(known) == _origin(target))


def _remember(made: Any, maker: Callable[..., Any], arguments: dict[str, Any]) -> None:
    vars(made).update(made_by=maker, arguments=arguments)


def arguments_of(module: nn.Module) -> dict[str, Any]:
    """The arguments that a component was constructed with."""
    return dict(vars(module)["arguments"])


class _MadeList(list[Any]):
    """What a stock function made, such as a ResNet's stages, with the call that made it."""


def make(maker: Callable[..., Any], /, **arguments: Any) -> Any:
    """Calls `maker`, and notes the call on its result so that it can be described."""
    made = maker(**arguments)
    if type(made) is list:
        made = _MadeList(made)
    is_described = hasattr(made, "made_by") and _is_described(made)
    if isinstance(made, nn.Module | _MadeList) and not is_described:
        _remember(made, maker, arguments)
    return made


def describe(value: Any) -> Any:
    """A tree of components as dicts, lists and scalars. `rebuild` is the inverse."""
    if isinstance(value, nn.Module | _MadeList):
        if not _is_described(value):
            name = getattr(vars(value).get("made_by"), "__name__", None) if isinstance(value, list) else None
            raise _undescribable(name or type(value).__name__)
        return {"component": _name_of(vars(value)["made_by"]), **describe(vars(value)["arguments"])}
    if isinstance(value, functools.partial) and not value.args:
        return {"component": "partial", "of": describe(value.func), **describe(value.keywords)}
    if callable(value):
        return {"component": "class", "name": _name_of(value)}
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [describe(item) for item in value]
    if value is not None and type(value) not in (bool, int, float, str):
        raise InputError(f"{value!r} cannot go into a checkpoint: give components numbers, text, lists and modules")
    return value


def rebuild(description: Any, call: Callable[..., Any] = make) -> Any:
    """`call` is given each component's class and arguments."""
    if isinstance(description, list):
        return [rebuild(item, call) for item in description]
    if not isinstance(description, dict):
        return description
    if "_target_" in description:
        raise InputError("it names code to run")
    arguments = {key: rebuild(item, call) for key, item in description.items() if key != "component"}
    match description.get("component"):
        case None:
            return arguments
        case "class":
            return _named(arguments["name"])
        case "partial":
            return functools.partial(arguments.pop("of"), **arguments)
        case name:
            return call(_named(name), **arguments)


def _by_name(call: inspect.BoundArguments) -> dict[str, Any]:
    call.apply_defaults()  # A default that changes later must not change a saved network.
    arguments: dict[str, Any] = {}
    for name, value in list(call.arguments.items())[1:]:
        kind = call.signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            arguments |= value
        elif kind is not inspect.Parameter.VAR_POSITIONAL:
            arguments[name] = value
        elif value:
            raise InputError(f"a component's arguments need names, to go into a checkpoint; these have none: *{name}")
    return arguments


def _origin(cls: type) -> str:
    """Where a class is written. A config file or a notebook's cell that runs twice defines the same class again."""
    code = getattr(inspect.unwrap(cls.__init__), "__code__", None)  # type: ignore[misc]
    place = (
        f"{Path(code.co_filename).resolve()}:{code.co_firstlineno}"
        if code and "ipykernel" not in sys.modules
        else cls.__module__
    )
    return f"{place} ({cls.__qualname__})"


def _is_described(made: Any) -> bool:
    maker = vars(made).get("made_by")
    is_subclass_of_its_maker = isinstance(maker, type) and type(made) is not maker
    return maker is not None and not is_subclass_of_its_maker and (_is_component(maker) or bool(stock_name(maker)))


def _name_of(maker: Any) -> str:
    if name := maker.__name__ if _is_component(maker) else stock_name(maker):
        return str(name)
    raise _undescribable(getattr(maker, "__name__", repr(maker)))


def _undescribable(name: str) -> InputError:
    return InputError(f"{name} cannot go into a checkpoint: make it a class with the decorator @aqfnet_d2.component")


def _named(name: str) -> Callable[..., Any]:
    if found := _COMPONENTS.get(name) or stock_part(name):
        return found
    raise InputError(f"unknown component {name!r}: import the module that defines it first, or name it with --import")
