"""Folds BatchNorm into the convolution before it, in a network that we did not write."""

import copy
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from aqfnet_d2.runtime.private import tree_leaves


@torch.no_grad()
def fold_batch_norms(network: nn.Module, sample: Tensor) -> nn.Module:
    """A folded copy of a network in evaluation mode; or the network itself, if the copy's result differs.

    Pairs are found by watching one pass. Tracing would patch `nn.Module` under every other thread.
    """
    folded = copy.deepcopy(network)
    pairs = _watch_pairs(folded, sample)
    for parent in list(folded.modules()):
        for name, norm in parent.named_children():
            if isinstance(norm, nn.BatchNorm2d) and (conv := pairs.get(norm)):
                statistics: tuple[Any, ...] = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
                setattr(parent, name, getattr(norm, "act", nn.Identity()))  # timm's norms carry their activation.
    results = zip(tree_leaves(folded(sample)), tree_leaves(network(sample)), strict=True)
    return folded if all((ours - theirs).norm() <= 1e-3 * theirs.norm() for ours, theirs in results) else network


def _watch_pairs(network: nn.Module, sample: Tensor) -> dict[nn.Module, nn.Conv2d]:
    pairs: dict[nn.Module, nn.Conv2d] = {}
    latest: list[Any] = [None, None]  # A convolution and its result.

    def watch(module: nn.Module, given: tuple[Tensor, ...], made: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            latest[:] = module, made
        elif given[0] is latest[1]:
            pairs[module] = latest[0]

    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, nn.Conv2d) or (isinstance(module, nn.BatchNorm2d) and module.track_running_stats):
                hooks.enter_context(module.register_forward_hook(watch))
        network(sample)
    return pairs
