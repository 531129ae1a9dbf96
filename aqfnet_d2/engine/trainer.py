"""The training loop, on Detectron2's `TrainerBase`."""

import logging
import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from detectron2.engine import TrainerBase
from detectron2.utils import comm
from detectron2.utils.events import EventStorage

from aqfnet_d2.data import Batch, Moment, TrainLoader
from aqfnet_d2.data.stock import StockLoader
from aqfnet_d2.engine.self_check import keep_fast_path_if_right
from aqfnet_d2.engine.step import TrainStep
from aqfnet_d2.engine.timetable import Timetable
from aqfnet_d2.errors import InputError

logger = logging.getLogger(__name__)

MAX_SKIPS_IN_A_ROW = 12  # Enough for fp16's loss scale to fall to 1.
_DENOISING = 2  # A random stream apart from the loader's.


class Trainer(TrainerBase):
    """Figures stay on the device, and are read every `log_period` steps. Hooks find `model` and `optimizer` here."""

    def __init__(
        self,
        step: TrainStep,
        loader: TrainLoader | StockLoader,
        timetable: Timetable,
        schedule: Callable[[Moment], float],
        log_period: int,
        seed: int,
    ) -> None:
        super().__init__()
        self.step, self.model, self.optimizer = step, step.model, step.optimizer
        self.loader = loader
        self.timetable = timetable
        self.schedule = schedule
        self.log_period = log_period
        self.seed = seed
        self.damaged_images: set[str] = set()
        self._batches: Iterator[Batch] = iter(())
        self._unread: list[torch.Tensor] = []

    def run(self, start: int, before_first_step: Callable[[], None]) -> None:
        """`TrainerBase.train`, for a run whose length may change as it goes."""
        self.iter = self.start_iter = start
        self.max_iter = self.timetable.steps
        with EventStorage(start) as self.storage:
            try:
                self.before_train()
                before_first_step()
                self._start_loading()
                while self.iter < self.max_iter:
                    self.before_step()
                    self.run_step()
                    self.after_step()
                    self.iter += 1
            finally:
                self._batches = iter(())  # Ends the workers.
                self.after_train()

    def _start_loading(self) -> None:
        self._batches = self.loader.batches(self.timetable.moments(self.iter), self.step.device)
        if self.iter < self.max_iter and not self.step.is_eager:
            keep_fast_path_if_right(self.step, first := next(self._batches))
            self._batches = chain([first], self._batches)

    def run_step(self) -> None:
        start = time.perf_counter()
        self.moment = self.timetable.moment(self.iter)
        batch = next(self._batches)
        self.storage.put_scalar("data_time", time.perf_counter() - start)
        for message in set(batch.damaged) - self.damaged_images:
            self.damaged_images.add(message)
            logger.warning(f"Skipping {message}")

        factor = self.schedule(self.moment)
        rng = np.random.default_rng([self.seed, _DENOISING, self.iter, comm.get_rank()])
        after_backward = getattr(self, "after_backward", None)  # Detectron2 0.6 has no such hook.
        figures = self.step(batch.images, batch.targets, factor, rng, after_backward)
        self._unread.append(torch.stack([self.step.guard.bad_streak, *figures.values()]))
        self.timetable.note_step(self.iter + 1, time.perf_counter() - start)
        self.max_iter = self.timetable.steps
        if self.logs_now:
            self._log(list(figures), factor)

    @property
    def finished(self) -> bool:
        return bool(self.iter + 1 == self.max_iter)

    @property
    def logs_now(self) -> bool:
        return (self.iter + 1) % self.log_period == 0 or self.finished

    def is_due(self, period: float) -> bool:
        """Whether the current step ends one of the timetable's periods, or the run."""
        return self.timetable.ends_period(self.moment, period)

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
            "epoch": (self.iter + 1) / self.timetable.steps_per_epoch,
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
