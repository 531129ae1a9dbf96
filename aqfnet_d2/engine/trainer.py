"""The training loop, on Detectron2's `TrainerBase`."""

import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from detectron2.engine import TrainerBase
from detectron2.utils import comm

from aqfnet_d2.data import TrainLoader
from aqfnet_d2.engine.step import TrainStep
from aqfnet_d2.errors import InputError

logger = logging.getLogger(__name__)

MAX_SKIPS_IN_A_ROW = 12  # Enough for fp16's loss scale to fall to 1.
_DENOISING = 2  # A random stream apart from the loader's.


class Trainer(TrainerBase):
    """Figures stay on the device, and are read every `log_period` steps."""

    def __init__(
        self, step: TrainStep, loader: TrainLoader, schedule: Callable[[int, int], float], log_period: int
    ) -> None:
        super().__init__()
        self.step = step
        self.loader = loader
        self.schedule = schedule
        self.log_period = log_period
        self.damaged_images: set[str] = set()
        self._unread: list[torch.Tensor] = []

    def train(self, start_iter: int, max_iter: int) -> None:
        self._batches = self.loader.batches(start_iter, max_iter, self.step.device)
        try:
            super().train(start_iter, max_iter)
        finally:
            del self._batches  # Ends the workers.

    def run_step(self) -> None:
        start = time.perf_counter()
        batch = next(self._batches)
        self.storage.put_scalar("data_time", time.perf_counter() - start)
        for message in set(batch.damaged) - self.damaged_images:
            self.damaged_images.add(message)
            logger.warning(f"Skipping {message}")

        factor = self.schedule(self.iter, self.loader.steps_per_epoch)
        rng = np.random.default_rng([self.loader.seed, _DENOISING, self.iter, comm.get_rank()])
        figures = self.step(batch.images, batch.targets, factor, rng)
        self._unread.append(torch.stack([self.step.guard.bad_streak, *figures.values()]))
        if self.is_due(self.log_period):
            self._log(list(figures), factor)

    @property
    def finished(self) -> bool:
        return bool(self.iter + 1 == self.max_iter)

    def is_due(self, period: int) -> bool:
        """Whether the current step ends a period, or the run."""
        return (self.iter + 1) % period == 0 or self.finished

    def _log(self, names: list[str], factor: float) -> None:
        rows = np.concatenate(comm.all_gather(torch.stack(self._unread).cpu().numpy()))
        self._unread.clear()
        streaks, rows = rows[:, 0], rows[:, 1:]
        if streaks.max() >= MAX_SKIPS_IN_A_ROW:
            finite = np.isfinite(rows[streaks.argmax()])
            culprits = ", ".join(name for name, fine in zip(names, finite, strict=True) if not fine)
            raise InputError(
                f"training stopped at step {self.iter + 1}: {streaks.max():.0f} steps in a row overflowed ({culprits} "
                "not finite); try a lower optimizer.lr or train.precision=fp32"
            )
        scalars: dict[str, Any] = {
            "epoch": (self.iter + 1) / self.loader.steps_per_epoch,
            "lr": max(self.step.base_rates) * factor,
            "skipped_steps": self.step.guard.skipped.item(),
            "damaged_images": len(self.damaged_images),
            "objects_without_query": self.step.objects_without_query,
        }
        if (streaks > 0).any():
            logger.warning(f"Steps that overflowed and were skipped so far: {scalars['skipped_steps']:.0f}")
        if (streaks == 0).any():
            scalars |= zip(names, rows[streaks == 0].mean(0), strict=True)
        self.storage.put_scalars(**scalars, smoothing_hint=False)
