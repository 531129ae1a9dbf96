"""What happens between steps: printing, evaluation and checkpoints."""

import datetime
import logging
import signal
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from detectron2.engine import HookBase, PeriodicWriter
from detectron2.utils import comm
from detectron2.utils.events import EventWriter, get_event_storage

from aqfnet_d2.checkpoint import Checkpoint
from aqfnet_d2.datasets.evaluation.evaluator import Evaluation
from aqfnet_d2.engine.run_folder import BEST, FINAL, LAST, RunFolder
from aqfnet_d2.modeling.architecture import describe

logger = logging.getLogger(__name__)


class ProgressPrinter(EventWriter):
    """One short line. The other figures are in metrics.json and TensorBoard."""

    def __init__(self, max_iter: int, batch_size: int) -> None:
        self.max_iter = max_iter
        self.batch_size = batch_size

    def write(self) -> None:
        storage = get_event_storage()
        latest = {name: value for name, (value, step) in storage.latest().items() if step == storage.iter}
        if "total_loss" not in latest:
            return
        line = f"epoch {latest['epoch']:.2f}  step {storage.iter + 1}/{self.max_iter}  loss {latest['total_loss']:.3f}"
        line += f"  lr {latest['lr']:.2e}  queries {latest['queries']:.0f}"
        if "time" in latest:
            seconds = storage.history("time").median(200)
            eta = datetime.timedelta(seconds=round(seconds * (self.max_iter - storage.iter - 1)))
            line += f"  {self.batch_size / seconds:.1f} images/s  ETA {eta}"
        logger.info(line)


class WriteFigures(PeriodicWriter):
    """Also writes after each evaluation, so that one never overwrites another's scores unwritten."""

    def __init__(self, writers: list[EventWriter], periods: list[int]) -> None:
        super().__init__(writers)
        self.periods = periods

    def after_step(self) -> None:
        if any(map(self.trainer.is_due, self.periods)):
            for writer in self._writers:
                writer.write()


class Evaluate(HookBase):
    """Evaluates the averaged model every `period` steps, and saves it whenever it is the best so far."""

    def __init__(self, evaluate: Callable[[], Evaluation | None], folder: RunFolder, period: int, metric: str) -> None:
        self.evaluate = evaluate
        self.folder = folder
        self.period = period
        self.metric = metric
        self.best_score: float | None = None
        self.threshold: float | None = None

    def after_step(self) -> None:
        if not self.trainer.is_due(self.period) or not (evaluation := self.evaluate()):
            return
        flat = {f"{group}/{name}": v for group, scores in evaluation.scores.items() for name, v in scores.items()}
        self.trainer.storage.put_scalars(**flat, smoothing_hint=False)
        self.threshold = flat["best_f1/threshold"]
        score = flat.get(self.metric, 0.0)  # Absent if the validation images have no objects.
        if self.best_score is None or score >= self.best_score:
            self.best_score = score
            self.folder.save(BEST, self.checkpoint())
        if self.trainer.finished:
            self.folder.save_scores(evaluation.scores)

    def checkpoint(self) -> Checkpoint:
        model = self.trainer.step.ema.model
        records = sorted(self.trainer.loader.records, key=lambda record: record.width * record.height)
        typical = records[len(records) // 2]
        return Checkpoint(describe(model), model.state_dict(), self.threshold, [typical.height, typical.width])


class SaveProgress(HookBase):
    """Saves what `--resume` needs every `period` steps. As the last hook, so that what a crash cuts short is redone.

    On one device, Ctrl-C or SIGTERM ends the current step, saves, and stops.
    """

    def __init__(self, evaluation: Evaluate, folder: RunFolder, period: int) -> None:
        self.evaluation = evaluation
        self.folder = folder
        self.period = period
        self._stop_asked = False
        self._handlers: dict[signal.Signals, Any] = {}

    def before_train(self) -> None:
        if comm.get_world_size() == 1 and threading.current_thread() is threading.main_thread():
            self._handlers = {kind: signal.signal(kind, self._ask_to_stop) for kind in (signal.SIGINT, signal.SIGTERM)}

    def after_train(self) -> None:
        for kind, handler in self._handlers.items():
            signal.signal(kind, handler)

    def _ask_to_stop(self, *_: object) -> None:
        if self._stop_asked:
            raise KeyboardInterrupt
        self._stop_asked = True

    def after_step(self) -> None:
        trainer, stop = self.trainer, self._stop_asked
        if comm.is_main_process() and (trainer.is_due(self.period) or stop):
            checkpoint = self.evaluation.checkpoint()
            if trainer.finished:
                self.folder.save(FINAL, checkpoint)
            progress = {
                "steps_done": trainer.iter + 1,
                "steps_per_epoch": trainer.loader.steps_per_epoch,
                "best_score": self.evaluation.best_score,
                "step": trainer.step.state_dict(),
            }
            self.folder.save(LAST, replace(checkpoint, training=progress))
        if stop and not trainer.finished:
            logger.info(f"Saved after step {trainer.iter + 1}. Run the same command with --resume to go on.")
            raise KeyboardInterrupt
