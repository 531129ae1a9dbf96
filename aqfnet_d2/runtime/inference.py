"""Runs a network in two stages, so that each image gets only its own number of queries; on a GPU, as graphs."""

import logging
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from aqfnet_d2.runtime.replay import GraphPool, Replay

logger = logging.getLogger(__name__)

_MOST_PIXELS = 32 * 640 * 640  # In one run on a GPU.
_MOST_GRAPHS = 32  # Further shapes run eagerly: a graph of a living pool cannot be dropped.
_BUCKETS = 8
_SCORE_TOLERANCE = 0.05


class Staged(Protocol):
    def propose(self, images: Tensor) -> Any:
        """Has `counts` (B,), each image's number of queries, and `budget()`, the most that any could have."""

    def finish(self, queries: int, proposed: Any) -> Any:
        """A named tuple of tensors, with `scores`, from the first `queries` proposals."""


def bucketed(queries: Tensor, budget: int, buckets: int) -> Tensor:
    """A query count rounded up to one of `buckets` sizes. The spare queries are masked."""
    size = math.ceil(budget / buckets)
    return ((queries + size - 1) // size * size).clamp(max=budget)


def score_gap(scores: Tensor, expected: Tensor) -> float:
    """As a share of the expected ones. Both are sorted, so near-ties that swap places do not count."""
    return float((scores - expected).abs().sum() / expected.sum().clamp(min=1e-9))


class InferenceRunner:
    """For batches of any length, from any thread.

    Each new graph or compiled shape is checked against the eager result. After one that differs or cannot be built,
    all runs are eager.
    """

    def __init__(self, network: Staged, device: torch.device, graphed: bool, compiled: bool = False) -> None:
        self.network = network
        self.device = device
        self.graphed = graphed
        self.compiler = partial(torch.compile, dynamic=False) if compiled else None
        self.is_eager = not (graphed or compiled)
        self._pool: GraphPool | None = None
        self._replays: dict[Hashable, Replay] = {}
        self._lock = threading.Lock()  # A graph has one set of inputs and outputs.

    def __call__(self, images: Tensor) -> Any:
        # A CPU is quickest when one image's maps stay in its cache.
        fitting = _MOST_PIXELS // images[0, 0].numel() if self.graphed or images.is_cuda else 1
        with torch.inference_mode(False), torch.no_grad():  # Tensors made in inference mode could not be refilled.
            chunks = [self._run(chunk) for chunk in images.split(1 << max(fitting.bit_length() - 1, 0))]
            return chunks[0]._make(map(torch.cat, zip(*chunks, strict=True)))

    def _run(self, images: Tensor) -> Any:
        if self.is_eager:
            return self._eager(images)
        with self._lock:
            try:
                return self._checked(images)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # Compilers and drivers raise types of their own.
                if not self.is_eager:
                    logger.warning(f"Running eagerly, since the fast path failed: {str(error).strip()[:200]!r}")
                self.is_eager = True
        return self._eager(images)

    def _eager(self, images: Tensor) -> Any:
        proposed = self.network.propose(images)
        return self.network.finish(int(proposed.counts.max()), proposed)

    def _checked(self, images: Tensor) -> Any:
        if self.graphed and self._pool is None:
            self._pool = GraphPool(self.device)
        before, result = self._stages_built(), self._replayed(images)
        if self._stages_built() != before:
            gap = score_gap(result.scores, self._eager(images).scores)
            if not gap <= _SCORE_TOLERANCE:
                raise RuntimeError(f"its scores differ from the eager ones by {gap:.0%}")
        return result

    def _stages_built(self) -> int:
        return (len(self._pool.graphs) if self._pool else 0) + (len(self._replays) if self.compiler else 0)

    def _replayed(self, images: Tensor) -> Any:
        count = len(images)
        spare = (1 << (count - 1).bit_length()) - count  # Batches are padded to a power of two.
        if spare:
            images = torch.cat([images, images[:spare]])
        proposed = self._stage(images.shape, self.network.propose)(images)
        queries = int(bucketed(proposed.counts.max().cpu(), proposed.budget(), _BUCKETS))
        result: Sequence[Tensor] = self._stage((images.shape, queries), partial(self.network.finish, queries))(proposed)
        return result._make(field[:count].clone() for field in result)  # type: ignore[attr-defined]

    def _stage(self, key: Hashable, function: Callable[..., Any]) -> Callable[..., Any]:
        if key not in self._replays and len(self._replays) < _MOST_GRAPHS:
            built = self.compiler(function) if self.compiler else function
            self._replays[key] = Replay(built, self.device, self._pool, warmup=1)
        return self._replays.get(key, function)
