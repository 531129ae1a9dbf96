"""What happens between steps: printing, evaluation and checkpoints."""

import datetime
import logging
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from detectron2.engine import HookBase, PeriodicWriter
from detectron2.utils import comm
from detectron2.utils.events import EventWriter, get_event_storage

from aqfnet_d2.checkpoint import Checkpoint
from aqfnet_d2.datasets.evaluation.evaluator import Evaluation
from aqfnet_d2.engine.run_folder import BEST, FINAL, LAST, RunFolder
from aqfnet_d2.engine.timetable import Deadline
from aqfnet_d2.engine.trainer import Trainer
from aqfnet_d2.errors import InputError

logger = logging.getLogger(__name__)

_STEPS_TO_TIME = 8


def _clock(seconds: float) -> datetime.timedelta:
    return datetime.timedelta(seconds=round(seconds))


class ProgressPrinter(EventWriter):
    """One short line. The other figures are in metrics.json and TensorBoard."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def write(self) -> None:
        storage, steps = get_event_storage(), self.trainer.max_iter
        latest = {name: value for name, (value, step) in storage.latest().items() if step == storage.iter}
        if "total_loss" not in latest:
            return
        line = f"epoch {latest['epoch']:.2f}  step {storage.iter + 1}/{steps}  loss {latest['total_loss']:.3f}"
        line += f"  lr {latest['lr']:.2e}  queries {latest['queries']:.0f}"
        if "time" in latest:
            seconds = storage.history("time").median(200)
            line += f"  {self.trainer.loader.batch_size / seconds:.1f} images/s"
            line += f"  ETA {_clock(seconds * (steps - storage.iter - 1))}"
        logger.info(line)


class ExpectedTime(HookBase):
    """Says how long the steps will take, as soon as a few have been timed."""

    def after_step(self) -> None:
        trainer = self.trainer
        if trainer.iter - trainer.start_iter == _STEPS_TO_TIME:
            seconds = trainer.storage.history("time").median(_STEPS_TO_TIME) * (trainer.max_iter - trainer.iter)
            logger.info(f"Expected time: {_clock(seconds)}, and the evaluations. `--minutes N` sets a time instead.")


class WriteFigures(PeriodicWriter):
    """Also writes after each evaluation, so that one never overwrites another's scores unwritten."""

    def __init__(self, writers: list[EventWriter], eval_period: float) -> None:
        super().__init__(writers)
        self.eval_period = eval_period

    def after_step(self) -> None:
        if self.trainer.logs_now or self.trainer.is_due(self.eval_period):
            for writer in self._writers:
                writer.write()


class Evaluate(HookBase):
    """Evaluates the averaged model each `period`, and saves it whenever it is the best so far.

    `blank` is the run's checkpoint without its threshold; its tensors are the averaged model's own.
    """

    def __init__(
        self,
        evaluate: Callable[[], Evaluation | None],
        blank: Checkpoint,
        folder: RunFolder,
        period: float,
        metric: str,
    ) -> None:
        self.evaluate = evaluate
        self.checkpoint = blank
        self.folder = folder
        self.period = period
        self.metric = metric
        self.best_score: float | None = None

    def after_step(self) -> None:
        if self.trainer.is_due(self.period):
            self.run(self.trainer.finished)

    def run(self, is_last: bool) -> None:
        start, evaluation = time.perf_counter(), self.evaluate()
        if evaluation is None:
            return
        flat = {f"{group}/{name}": v for group, scores in evaluation.scores.items() for name, v in scores.items()}
        if self.metric.partition("/")[0] not in evaluation.scores:
            groups = ", ".join(evaluation.scores)
            raise InputError(f"train.best_metric={self.metric}: this run has scores only for {groups}")
        self.trainer.storage.put_scalars(**flat, smoothing_hint=False)
        self.checkpoint = replace(self.checkpoint, threshold=flat["best_f1/threshold"])
        score = flat.get(self.metric, 0.0)  # Absent if the validation images have no such objects.
        if self.best_score is None or score >= self.best_score:
            self.best_score = score
            self.folder.save(BEST, self.checkpoint)
        if is_last:
            self.folder.save_scores(evaluation.scores)
            self.folder.save(FINAL, self.checkpoint)
        if isinstance(self.trainer.timetable, Deadline):
            self.trainer.timetable.expect_evaluation(time.perf_counter() - start)


class SaveProgress(HookBase):
    """Saves what `--resume` needs each `period`. As the last hook, so that what a crash cuts short is redone.

    On one device, Ctrl-C or SIGTERM ends the current step, saves, and stops.
    """

    def __init__(self, evaluation: Evaluate, period: float, identity: dict[str, str]) -> None:
        self.evaluation = evaluation
        self.period = period
        self.identity = identity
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
        if trainer.is_due(self.period) or stop:
            self.save(trainer.iter + 1)
        if stop and not trainer.finished:
            logger.info(f"Saved after step {trainer.iter + 1}. Run the same command with --resume to go on.")
            raise KeyboardInterrupt

    def save(self, steps_done: int, owes_evaluation: bool = False) -> None:
        if not comm.is_main_process():
            return
        timetable = self.trainer.timetable
        progress = {
            "steps_done": steps_done,
            "steps_per_epoch": timetable.steps_per_epoch,
            "best_score": self.evaluation.best_score,
            "owes_evaluation": owes_evaluation,
            "identity": self.identity,
            "step": self.trainer.step.state_dict(),
        }
        if isinstance(timetable, Deadline):
            progress["clock"] = [timetable.seconds, timetable.seconds_used, timetable.moment(steps_done).share]
        self.evaluation.folder.save(LAST, replace(self.evaluation.checkpoint, training=progress))


class SaveBeforeEvaluating(HookBase):
    """Evaluation needs memory of its own. If a GPU runs out of it, the steps so far are safe."""

    def __init__(self, saver: SaveProgress) -> None:
        self.saver = saver

    def after_step(self) -> None:
        if self.trainer.is_due(self.saver.evaluation.period):
            self.saver.save(self.trainer.iter + 1, owes_evaluation=True)
