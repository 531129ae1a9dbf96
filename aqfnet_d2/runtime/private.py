"""Every private PyTorch name that we use, so that an upgrade has one file to check."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["tree_leaves", "tree_map_only"]

# One kernel for a whole list of tensors.
add_each = torch._foreach_add_
copy_each = torch._foreach_copy_
scale_each = torch._foreach_mul_
differences = torch._foreach_sub
norms = torch._foreach_norm

promise = torch._check  # Tells the exporter a fact about a size that depends on values.


def cpu_has_bf16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def change_count(tensors: Iterable[Tensor]) -> int:
    """Rises whenever one of them is written to, except by a replayed graph."""
    return sum(0 if tensor.is_inference() else tensor._version for tensor in tensors)


def any_has_hooks(modules: Iterable[nn.Module]) -> bool:
    return any(module._forward_hooks or module._forward_pre_hooks for module in modules)


def allow_uncaptured_steps(optimizer: torch.optim.Optimizer) -> None:
    vars(optimizer)["_warned_capturable_if_run_uncaptured"] = True


def note_architecture(state: dict[str, Tensor], prefix: str, architecture: object) -> None:
    """Puts a description beside a state dict's tensors, where saving keeps it and strict loading ignores it."""
    if hasattr(state, "_metadata"):
        state._metadata.setdefault(prefix[:-1], {})["architecture"] = architecture


def noted_architecture(state: object) -> object:
    return getattr(state, "_metadata", {}).get("", {}).get("architecture")
