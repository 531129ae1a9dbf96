"""CUDA graphs and streams, imitated on a CPU."""

import contextlib
import itertools
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Recorder(TorchDispatchMode):
    """Also stands in for a CUDA graph: a replay runs the recorded operators on the recorded tensors, with no Python."""

    captures = 0

    def __init__(self):
        super().__init__()
        self.calls, self.just_captured = [], True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if "profiler" not in str(operator):
            self.calls.append((operator, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        if self.just_captured:  # Recording did the work, which a real capture leaves to the first replay.
            self.just_captured = False
            Recorder.captures += 1
            return
        for operator, args, kwargs, recorded in self.calls:
            for held, fresh in zip(tree_leaves(recorded), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(held, torch.Tensor) and held.data_ptr() != fresh.data_ptr():
                    held.data.copy_(fresh)

    def names(self):
        return [str(call[0]) for call in self.calls]


def emulate_graphs(monkeypatch):
    streams = itertools.cycle(range(32))  # PyTorch hands out a pool of 32 in turn.
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: mock.Mock(cuda_stream=next(streams)))
    for name in ("current_stream", "graph_pool_handle"):
        monkeypatch.setattr(torch.cuda, name, mock.Mock())
    monkeypatch.setattr(torch.cuda, "stream", lambda _: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Recorder)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, *_, **__: graph)
    monkeypatch.setattr(Recorder, "captures", 0)
