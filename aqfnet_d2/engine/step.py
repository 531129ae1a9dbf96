"""One training step, in the parts that a GPU replays and the host work between them.

    forward (graph) → matching (host) → loss and backward (graph) → all-reduce → update (graph)

Nothing in a graph depends on the number of objects, so a run captures each of them once.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from detectron2.utils import comm
from torch import Tensor

from aqfnet_d2.engine.ema import EMA
from aqfnet_d2.engine.guard import OverflowGuard
from aqfnet_d2.engine.muon_with_adamw import MuonWithAdamW
from aqfnet_d2.modeling import AQFNet
from aqfnet_d2.modeling.losses import Supervision
from aqfnet_d2.modeling.structures import NoisedQueries, Outputs, Targets
from aqfnet_d2.runtime import private
from aqfnet_d2.runtime.replay import GraphPool, Replay


def steps_on_device(optimizer: torch.optim.Optimizer) -> bool:
    """Whether it can clip, and skip a step, without reading the device. Only then can its step be replayed."""
    is_adam = isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW)
    return isinstance(optimizer, MuonWithAdamW) or (is_adam and bool(optimizer.defaults["fused"]))


class TrainStep:
    def __init__(
        self,
        model: AQFNet,
        optimizer: torch.optim.Optimizer,
        ema: EMA,
        *,
        clip_norm: float,
        dtype: torch.dtype = torch.float32,
        graphed: bool = False,
        compiler: Callable[[Any], Any] | None = None,
    ) -> None:
        self.model = model.train()
        self.optimizer = optimizer
        self.ema = ema
        self.clip_norm = clip_norm
        self.dtype = dtype
        self.device = model.device
        self.objects_without_query = 0
        self._outputs: Any = None
        self.guard = OverflowGuard(model, self.device, scales_loss=dtype == torch.float16)
        self.is_eager = not graphed and compiler is None
        self.detector, self.criterion = (compiler(m) if compiler else m for m in (model.detector, model.criterion))

        self.parameters: list[Tensor] = [p for g in optimizer.param_groups for p in g["params"] if p.requires_grad]
        self.flat_gradient, self.gradients = _lay_gradients_end_to_end(self.parameters)
        self.base_rates = [float(group["lr"]) for group in optimizer.param_groups]
        self.on_device = steps_on_device(optimizer)
        if self.on_device:
            for group, rate in zip(optimizer.param_groups, self.base_rates, strict=True):
                group.update(lr=torch.tensor(rate, device=self.device), capturable=self.device.type == "cuda")
            private.allow_uncaptured_steps(optimizer)  # The warm-up steps are eager on purpose.
        self.parts = self._parts(GraphPool(self.device) if graphed else None)

    def _parts(self, pool: GraphPool | None) -> list[Replay]:
        return [Replay(part, self.device, pool) for part in (self.forward, self.backward, self.update)]

    def go_eager(self) -> None:
        self.is_eager, self.parts = True, self._parts(None)
        self.detector, self.criterion = self.model.detector, self.model.criterion

    @contextmanager
    def eagerly(self) -> Iterator[None]:
        fast = self.is_eager, self.parts, self.detector, self.criterion, self._outputs
        self.go_eager()
        try:
            yield
        finally:
            self.is_eager, self.parts, self.detector, self.criterion, self._outputs = fast

    def __call__(
        self,
        images: Tensor,
        targets: Targets,
        rate_factor: float,
        rng: np.random.Generator,
        after_backward: Callable[[], None] | None = None,
    ) -> dict[str, Tensor]:
        """Returns the losses and other figures, on the device. The next step overwrites them."""
        forward, backward, update = self.parts
        noised, denoised = self.model.criterion.noise(targets, self.model.detector.decoder.num_classes, rng)
        outputs = forward(images, noised)
        supervision = self.model.criterion.supervise(outputs, targets, denoised)
        self.objects_without_query += len(targets.classes) - int((supervision.ordinary.classes[0] >= 0).sum())
        figures = backward(supervision)
        if comm.get_world_size() > 1:
            dist.all_reduce(self.flat_gradient.div_(comm.get_world_size()))
        if after_backward:
            after_backward()
        for group, rate in zip(self.optimizer.param_groups, self.base_rates, strict=True):
            group["lr"] = group["lr"].fill_(rate * rate_factor) if self.on_device else rate * rate_factor
        return figures | update()

    def forward(self, images: Tensor, noised: NoisedQueries | None) -> Outputs:
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False):
            self._outputs = self.detector(images, noised)
        return self._outputs

    def backward(self, supervision: Supervision) -> dict[str, Tensor]:
        losses = self.criterion(self._outputs, supervision)
        total = torch.stack(list(losses.values())).sum()
        gradients = torch.autograd.grad(self.guard.scaled(total), self.parameters, materialize_grads=True)
        private.copy_each(self.gradients, gradients)
        figures = {"total_loss": total, **losses, "queries": self._outputs.ordinary.active.sum(1).float().mean()}
        return {name: value.detach() for name, value in figures.items()}

    @torch.no_grad()
    def update(self) -> dict[str, Tensor]:
        norm = torch.linalg.vector_norm(torch.stack(private.norms(self.gradients))) / self.guard.scale
        good = norm.isfinite()
        divisor = self.guard.scale * (norm / self.clip_norm).clamp(min=1)
        if self.on_device:  # It divides by `grad_scale`, which here clips too, and does nothing if `found_inf`.
            vars(self.optimizer).update(grad_scale=divisor, found_inf=(~good).float())
            self.optimizer.step()
        elif good:
            self.flat_gradient.div_(divisor)
            self.optimizer.step()
        self.guard.settle(good)
        self.ema.update(good.float())
        return {"gradient_norm": norm}

    def changing_tensors(self) -> list[Tensor]:
        modules = (self.model, self.ema, self.guard)
        moments = [value for state in self.optimizer.state.values() for value in state.values()]
        own = [tensor for module in modules for tensor in module.state_dict(keep_vars=True).values()]
        return own + [value for value in moments if isinstance(value, Tensor)]

    def state_dict(self) -> dict[str, Any]:
        """All but the averaged weights, which a checkpoint holds anyway."""
        return {
            "weights": self.model.state_dict(),
            "moments": self.optimizer.state_dict()["state"],
            "guard": self.guard.state_dict(),
            "ema_updates": self.ema.updates,
            "rng": torch.get_rng_state(),  # For modules that draw random numbers of their own.
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["weights"])
        # The rates and decays are the config's, not the checkpoint's.
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})
        self.guard.load_state_dict(state["guard"])
        self.guard.accept_statistics()
        self.guard.bad_streak.zero_()
        self.ema.updates.copy_(state["ema_updates"])
        torch.set_rng_state(state["rng"])


def _lay_gradients_end_to_end(parameters: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Gives each parameter a `grad` in one buffer, which has a fixed address and takes one all-reduce."""
    sizes = [-(-p.numel() // 16) * 16 for p in parameters]  # Aligned starts keep the vectorised kernels in use.
    flat = parameters[0].new_zeros(sum(sizes))
    views = [part.as_strided(p.shape, p.stride()) for p, part in zip(parameters, flat.split(sizes), strict=True)]
    for parameter, view in zip(parameters, views, strict=True):
        parameter.grad = view
    return flat, views
