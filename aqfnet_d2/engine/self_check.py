"""Checks a graphed or compiled step against the eager one on a real batch, before a run relies on it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from detectron2.utils import comm
from torch import Tensor

from aqfnet_d2.data import Batch
from aqfnet_d2.engine.step import TrainStep
from aqfnet_d2.runtime import private

logger = logging.getLogger(__name__)

# Half precision and near-ties among queries move the loss a little, and the gradient more.
_TOLERANCES = {"total_loss": 0.05, "gradient_norm": 0.5, "movement": 0.5}
_CALLS_BEFORE_REPLAY = 3  # Two to warm up, and the capture.


def keep_fast_path_if_right(step: TrainStep, batch: Batch) -> None:
    """Otherwise the step becomes eager, on every device. The run's state is left as it was."""
    problem = next(filter(None, comm.all_gather(fast_path_problem(step, batch))), None)
    if problem:
        logger.warning(f"Training eagerly, which is slower: {problem}.")
        step.go_eager()


def fast_path_problem(step: TrainStep, batch: Batch) -> str | None:
    # Warming up on other pixels shows up a graph that does not read its inputs again.
    other = batch._replace(images=255 - batch.images.flip(0))
    try:
        for _ in range(_CALLS_BEFORE_REPLAY):
            _trial(step, other)
        fast = _trial(step, batch)
    except Exception as error:  # Compilers and drivers raise types of their own.
        return f"the fast step cannot be built ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
    with step.eagerly():
        eager = _trial(step, batch)
    for name, tolerance in _TOLERANCES.items():
        if np.isfinite(eager[name]) and not abs(fast[name] - eager[name]) <= tolerance * abs(eager[name]):
            return (
                f"the fast step's {name.replace('_', ' ')} is {fast[name]:.4g}, and the eager one's {eager[name]:.4g}"
            )
    return None


def _trial(step: TrainStep, batch: Batch) -> dict[str, float]:
    with _undone(step) as before:
        figures = step(batch.images, batch.targets, 1.0, np.random.default_rng(0))
        moves = private.differences([p.detach() for p in step.parameters], [before[id(p)] for p in step.parameters])
        figures["movement"] = torch.stack(private.norms(moves)).norm()
        return {name: figures[name].item() for name in _TOLERANCES}


@contextmanager
def _undone(step: TrainStep) -> Iterator[dict[int, Tensor]]:
    """Puts every tensor back in place, since graphs hold their addresses. Moments that were not there become 0."""
    before = {id(tensor): tensor.detach().clone() for tensor in step.changing_tensors()}
    unmatched = step.objects_without_query
    try:
        with torch.random.fork_rng(devices=[]):
            yield before
    finally:
        step.objects_without_query = unmatched
        with torch.no_grad():
            for tensor in step.changing_tensors():
                tensor.copy_(before[id(tensor)]) if id(tensor) in before else tensor.zero_()
        step.guard.accept_statistics()
