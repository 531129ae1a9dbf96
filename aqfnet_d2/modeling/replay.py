"""CUDA graphs: run a function's kernels again without running its Python."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only


def to_device(tree: Any, device: torch.device) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device, non_blocking=True), tree)


class GraphPool:
    """A stream and memory that graphs share. Their results last until any of them runs again."""

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)
        self.memory = torch.cuda.graph_pool_handle()
        self.first_graph: torch.cuda.CUDAGraph | None = None  # A pool cannot be used again once it has no graph.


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
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self.pool is None:
            return self.function(*to_device(arguments, self.device))
        # Autograd ties each parameter to the stream of its first use, so warm-up shares the capture's stream.
        caller = torch.cuda.current_stream(self.device)
        self.pool.stream.wait_stream(caller)
        with torch.cuda.stream(self.pool.stream):
            result = self._run(self.pool, arguments)
        caller.wait_stream(self.pool.stream)
        return result

    def _run(self, pool: GraphPool, arguments: tuple[Any, ...]) -> Any:
        if self.eager_calls_left:
            self.eager_calls_left -= 1
            return self.function(*to_device(arguments, self.device))
        if self.graph is None:
            self.arguments = tree_map_only(Tensor, lambda tensor: tensor.to(self.device, copy=True), arguments)
            graph = torch.cuda.CUDAGraph()
            # Thread-local, because the data loader's thread pins memory meanwhile.
            with torch.cuda.graph(graph, pool.memory, pool.stream, capture_error_mode="thread_local"):
                self.result = self.function(*self.arguments)
            self.graph, pool.first_graph = graph, pool.first_graph or graph
        else:
            for held, given in zip(tree_leaves(self.arguments), tree_leaves(arguments), strict=True):
                if held is not None:
                    held.copy_(given, non_blocking=True)
        self.graph.replay()
        return self.result
