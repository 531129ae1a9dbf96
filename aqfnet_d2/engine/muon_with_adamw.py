"""Muon and AdamW as one optimiser that, like PyTorch's fused ones, clips and skips without reading the device."""

from collections import defaultdict
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor
from torch.optim.adamw import adamw

from aqfnet_d2.runtime import private
from aqfnet_d2.runtime.hardware import pick_dtype

_MOMENTUM = 0.95
_QUINTIC, _ITERATIONS = [(3.4445, -4.7750, 2.0315)], 5  # Muon's own.
_STEP_SIZE = 0.3  # The root mean square of a matrix's step, in learning rates. AdamW's is about 0.2.


class MuonWithAdamW(torch.optim.Optimizer):
    """Groups with `matrices` take orthogonalised steps. Matrices of one shape are orthogonalised as one stack.

    The gradients are divided by `grad_scale`, and nothing changes if `found_inf` is 1.
    """

    grad_scale: Tensor | None = None
    found_inf: Tensor | None = None

    def __init__(self, groups: list[dict[str, Any]], betas: tuple[float, float]) -> None:
        super().__init__(groups, {"betas": betas, "fused": True, "matrices": False})
        for group in self.param_groups:
            for p in group["params"]:
                if group["matrices"]:
                    self.state[p] = {"momentum": p.new_zeros(_as_matrix(p).shape)}
                else:
                    moments = {name: torch.zeros_like(p) for name in ("exp_avg", "exp_avg_sq")}
                    self.state[p] = moments | {"step": p.new_zeros(())}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = [p for p in group["params"] if p.grad is not None]
            if parameters:
                (self._step_matrices if group["matrices"] else self._step_others)(group, parameters)

    def _step_others(self, group: dict[str, Any], parameters: list[Any]) -> None:
        first, second, steps = ([self.state[p][key] for p in parameters] for key in ("exp_avg", "exp_avg_sq", "step"))
        settings = {"lr": group["lr"], "weight_decay": group["weight_decay"], "eps": 1e-8, "maximize": False}
        settings |= {"beta1": group["betas"][0], "beta2": group["betas"][1], "amsgrad": False, "fused": True}
        settings |= {"grad_scale": self.grad_scale, "found_inf": self.found_inf}
        adamw(parameters, [p.grad for p in parameters], first, second, [], steps, **settings)

    def _step_matrices(self, group: dict[str, Any], parameters: list[Any]) -> None:
        one = parameters[0].new_ones(())
        taken = one if self.found_inf is None else 1 - self.found_inf
        unscale, rate = one if self.grad_scale is None else 1 / self.grad_scale, group["lr"] * taken
        dtype = torch.bfloat16 if pick_dtype("auto", one.device) == torch.bfloat16 else torch.float32
        private.scale_each(parameters, 1 - rate * group["weight_decay"])

        stacks = defaultdict(list)
        for parameter in parameters:
            stacks[self.state[parameter]["momentum"].shape].append(parameter)
        for shape, members in stacks.items():
            gradients = torch.stack([_as_matrix(p.grad) for p in members]).mul_(unscale).nan_to_num_(0, 0, 0)
            held = [self.state[p]["momentum"] for p in members]
            momenta = torch.stack(held).lerp_(gradients, (1 - _MOMENTUM) * taken)
            private.copy_each(held, momenta.unbind())
            looking_ahead = gradients.lerp_(momenta, _MOMENTUM).mul_(taken)
            directions = zeropower_via_newtonschulz(looking_ahead, _ITERATIONS, _QUINTIC, dtype=dtype)
            moves = directions.float() * (rate * (-_STEP_SIZE * max(shape) ** 0.5))
            private.add_each(members, [_like(move, p) for move, p in zip(moves.contiguous(), members, strict=True)])


def _as_matrix(tensor: Tensor) -> Tensor:
    """A row for each output. For a channels-last kernel this is a view."""
    return tensor.movedim(1, -1).flatten(1)


def _like(matrix: Tensor, parameter: Tensor) -> Tensor:
    return matrix.view(parameter.movedim(1, -1).shape).movedim(-1, 1)
