"""Models from checkpoints: whole, or as the start of another model."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from aqfnet_d2.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from aqfnet_d2.components import arguments_of, describe, rebuild
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import AQFNet

logger = logging.getLogger(__name__)

_SPARE_NUMBERS = 400_000_000  # timm builds a whole classifier, twice, before it keeps a part.
_CLASS_LAYER = re.compile(r"detector\.decoder\.(class_heads\.\d+|selection\.class_head|noised_class_embedding)\.")
# The slots that AQF-Net fills differently from D-FINE, and that ablations swap.
_SLOTS = ("detector.backbone.attention", "detector.backbone.context", "detector.adaptive", "detector.decoder")


def save_model(model: nn.Module, path: str | Path, threshold: float | None = None) -> None:
    """Write a checkpoint that describes itself, for an `AQFNet` that some other trainer trained."""
    write_checkpoint(Checkpoint(describe(model), model.state_dict(), threshold), Path(path))


def model_for_yacs(cfg: Any) -> AQFNet:
    """A yacs config only says where the checkpoint is. The checkpoint says the rest."""
    checkpoint = read_checkpoint(cfg.MODEL.WEIGHTS)
    return load_model(replace(checkpoint, architecture=checkpoint.architecture | {"input_format": cfg.INPUT.FORMAT}))


def load_model(checkpoint: Checkpoint) -> AQFNet:
    """The checkpoint's `AQFNet` with all of its weights, on the CPU and in evaluation mode."""
    try:
        with _SizeLimit(checkpoint.weights), torch.random.fork_rng(devices=[]):
            model = rebuild(checkpoint.architecture)
        if not isinstance(model, AQFNet):
            raise InputError("it is not an AQFNet")
    except (InputError, TypeError, ValueError, LookupError, AssertionError, RuntimeError) as error:
        raise InputError(f"{checkpoint.source}: cannot build its network: {error}") from error
    load_exactly(model, checkpoint.weights, checkpoint.source)
    return model.eval()


class _SizeLimit(TorchFunctionMode):
    """Stops the building of a network that is far larger than its weights, before the memory is taken."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.room = _SPARE_NUMBERS + 2 * sum(tensor.numel() for tensor in weights.values())

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function is torch.empty and arguments:
            self.room -= math.prod(arguments if isinstance(arguments[0], int) else arguments[0])
            if self.room < 0:
                raise InputError("it describes one that is far larger than its weights")
        return function(*arguments, **options or {})


def load_exactly(module: nn.Module, weights: dict[str, Tensor], source: str) -> None:
    """Like a strict `load_state_dict`, but with a one-line error. BatchNorm's step counters may be absent."""
    own = module.state_dict()
    weights = {key: value for key, value in own.items() if key.endswith("num_batches_tracked")} | weights
    problems = [
        *(f"{key} is missing" for key in own if key not in weights),
        *(f"{key} has no place in the model" for key in weights if key not in own),
        *(
            f"{key} is {list(value.shape)}, not {list(own[key].shape)}"
            for key, value in weights.items()
            if key in own and value.shape != own[key].shape
        ),
    ]
    if problems:
        raise InputError(f"{source} does not fit the model: {problems[0]} (tensors that differ: {len(problems)})")
    if broken := next((key for key, value in weights.items() if not value.isfinite().all()), None):
        raise InputError(f"{source}: its weights are not finite ({broken}); the run that wrote it had diverged")
    module.load_state_dict(weights)


def check_normalisation(model: nn.Module, checkpoint: Checkpoint) -> None:
    """Weights that were trained on other pixel values would load, and quietly do badly."""
    for key in ("pixel_mean", "pixel_std"):
        if list(arguments_of(model)[key]) != checkpoint.architecture[key]:
            raise InputError(f"{checkpoint.source} needs model.{key}={checkpoint.architecture[key]}")


def start_from(model: Any, checkpoint: Checkpoint) -> None:
    """Load what carries over to `model`. Only the class layers and the kinds of module in the slots may differ."""
    own, weights = model.state_dict(), dict(checkpoint.weights)
    ours, theirs = describe(model), checkpoint.architecture

    swapped = tuple(f"{slot}." for slot in _SLOTS if _occupants(ours, slot) != _occupants(theirs, slot))
    dropped = [key for key in weights if key.startswith(swapped)]
    fresh = [key for key in own if key.startswith(swapped)]
    weights = {key: value for key, value in weights.items() if not key.startswith(swapped)}
    weights |= {key: own[key] for key in fresh}

    classes = [(tree["decoder"]["num_classes"], tree["class_names"]) for tree in (theirs, ours)]
    reset = [key for key in own if _CLASS_LAYER.match(key) and key not in fresh] if classes[0] != classes[1] else []
    load_exactly(model, weights | {key: own[key] for key in reset}, checkpoint.source)
    check_normalisation(model, checkpoint)

    logger.info(f"Starting from {checkpoint.source}. Dropped: {_slot_names(dropped)}. Fresh: {_slot_names(fresh)}.")
    if reset:
        layers = ", ".join(sorted({key.rsplit(".", 1)[0].removeprefix("detector.") for key in reset}))
        logger.info(f"Its {classes[0][0]} classes are not these {classes[1][0]}. Reset: {layers}.")


def _occupants(architecture: Any, slot: str) -> list[str]:
    """The names of the components in a slot, nested ones included."""
    for key in slot.split(".")[1:]:
        architecture = architecture.get(key)
    return _component_names(architecture)


def _component_names(tree: Any) -> list[str]:
    if isinstance(tree, dict):
        return [tree.get("component", ""), *_component_names([tree[key] for key in sorted(tree)])]
    return [name for item in tree for name in _component_names(item)] if isinstance(tree, list) else []


def _slot_names(keys: Iterable[str]) -> str:
    slots = sorted({slot.removeprefix("detector.") for key in keys for slot in _SLOTS if key.startswith(slot)})
    return ", ".join(slots) or "nothing"
