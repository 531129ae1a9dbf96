"""CUDA graphs: run a function's kernels again without running its Python."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from aqfnet_d2.runtime.private import tree_leaves, tree_map_only

_POOLED_STREAMS = 32  # PyTorch hands these out in turn.
_LIVING_POOLS: "weakref.WeakSet[GraphPool]" = weakref.WeakSet()
_CHOOSING_STREAM, _CAPTURING = threading.Lock(), threading.Lock()


def to_device(tree: Any, device: torch.device) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device, non_blocking=True), tree)


class GraphPool:
    """A stream and memory that graphs share. Their results last until any of them runs again.

    From PyTorch 2.12, destroying a graph frees the cuBLAS workspace of its stream, which that stream's other graphs
    still use. So no two living pools have the same stream, and a pool's graphs die only with it.
    """

    stream: torch.cuda.Stream

    def __init__(self, device: torch.device) -> None:
        with _CHOOSING_STREAM:
            taken = {pool.stream.cuda_stream for pool in _LIVING_POOLS}
            offered = (torch.cuda.Stream(device) for _ in range(_POOLED_STREAMS))
            stream = next((stream for stream in offered if stream.cuda_stream not in taken), None)
            if stream is None:
                raise RuntimeError("every CUDA stream holds graphs already")
            self.stream = stream
            _LIVING_POOLS.add(self)
        self.memory = torch.cuda.graph_pool_handle()
        self.graphs: list[torch.cuda.CUDAGraph] = []


class Replay:
    """Calls `function` with its tensors moved to `device`.

    With a `pool`, the first `warmup` calls are eager, which lets libraries choose kernels and allocate state. The
    next is captured, and all later ones replay that capture. So the arguments must keep their shapes, and whatever
    else changes between calls must live in a tensor. Without a pool every call is eager.
    """

    def __init__(
        self, function: Callable[..., Any], device: torch.device, pool: GraphPool | None, warmup: int = 2
    ) -> None:
        self.function = function
        self.device = device
        self.pool = pool
        self.eager_calls_left = warmup
        self.warm_thread: int | None = None
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self.pool is None:
            return self._eager(arguments)
        # Autograd ties each parameter to the stream of its first use, so warm-up shares the capture's stream.
        caller = torch.cuda.current_stream(self.device)
        self.pool.stream.wait_stream(caller)
        with torch.cuda.stream(self.pool.stream):
            result = self._run(self.pool, arguments)
        caller.wait_stream(self.pool.stream)
        return result

    def _eager(self, arguments: tuple[Any, ...]) -> Any:
        self.warm_thread = threading.get_ident()
        return self.function(*to_device(arguments, self.device))

    def _run(self, pool: GraphPool, arguments: tuple[Any, ...]) -> Any:
        if self.eager_calls_left:
            self.eager_calls_left -= 1
            return self._eager(arguments)
        if self.graph is None:
            self.graph = self._capture(pool, arguments)
        else:
            for held, given in zip(tree_leaves(self.arguments), tree_leaves(arguments), strict=True):
                if held is not None:
                    held.copy_(given, non_blocking=True)
        self.graph.replay()
        return self.result

    def _capture(self, pool: GraphPool, arguments: tuple[Any, ...]) -> torch.cuda.CUDAGraph:
        if self.warm_thread != threading.get_ident():  # cuBLAS and cuDNN set each thread up, and cannot in a capture.
            self._eager(arguments)
        self.arguments = tree_map_only(Tensor, lambda tensor: tensor.to(self.device, copy=True), arguments)
        pool.graphs.append(graph := torch.cuda.CUDAGraph())
        # Thread-local, because the data loader's thread pins memory meanwhile.
        with _CAPTURING, torch.cuda.graph(graph, pool.memory, pool.stream, capture_error_mode="thread_local"):
            self.result = self.function(*self.arguments)
        return graph
