"""How long a run is: a number of steps, or as many as end by a given time."""

import math
import statistics
import time
from collections import deque
from collections.abc import Iterator
from itertools import count, takewhile

from detectron2.utils import comm

from aqfnet_d2.data import Moment

_STEPS_BETWEEN_AGREEMENTS = 10  # Between processes, whose clocks differ.
_SECONDS_TO_FINISH = 4.0
_MORE_THAN_ANY_RUN = 10**9


class Timetable:
    """A fixed number of steps. Its periods are in steps."""

    def __init__(self, steps: int, steps_per_epoch: int) -> None:
        self.steps = steps
        self.steps_per_epoch = steps_per_epoch

    def moment(self, iteration: int) -> Moment:
        return Moment(iteration, iteration / self.steps, self.steps / self.steps_per_epoch)

    def moments(self, start: int) -> Iterator[Moment]:
        return takewhile(lambda moment: moment.iteration < self.steps, map(self.moment, count(start)))

    def note_step(self, done: int, seconds: float) -> None:
        """Called after each step, with the time that it took."""

    def ends_period(self, moment: Moment, period: float) -> bool:
        """Whether the step that began at `moment` ends a period, or the run."""
        return (moment.iteration + 1) % period == 0 or moment.iteration + 1 == self.steps


class Deadline(Timetable):
    """Plans the number of steps anew after each one. Its periods are shares of the run.

    The share that is done never falls, and reaches 1 with the last step, however the machine's speed changes.
    """

    def __init__(self, seconds: float, started: float, steps_per_epoch: int, done: int = 0, share: float = 0.0) -> None:
        """`started` is the `time.time()` from which `seconds` count. `done` and `share` are a resumed run's."""
        super().__init__(done if share >= 1 else _MORE_THAN_ANY_RUN, steps_per_epoch)
        self.seconds = seconds
        self.reserve = 0.0
        self._started = time.monotonic() - (time.time() - started)
        self._done, self._share = done, share
        self._step_seconds: deque[float] = deque(maxlen=30)

    @property
    def seconds_used(self) -> float:
        return time.monotonic() - self._started

    def expect_evaluation(self, seconds: float) -> None:
        """Leaves time for a last one that takes somewhat longer, and for saving and exiting."""
        self.reserve = 1.5 * seconds + min(_SECONDS_TO_FINISH, self.seconds / 10)

    def moment(self, iteration: int) -> Moment:
        ahead = (iteration - self._done) / max(self.steps - self._done, 1)
        return Moment(iteration, min(self._share + (1 - self._share) * ahead, 1), self.steps / self.steps_per_epoch)

    def moments(self, start: int) -> Iterator[Moment]:
        return map(self.moment, count(start))  # Endless, since workers run ahead of a plan that may yet grow.

    def note_step(self, done: int, seconds: float) -> None:
        self._step_seconds.append(seconds)
        if done == self.steps or (comm.get_world_size() > 1 and done % _STEPS_BETWEEN_AGREEMENTS):
            return
        fitting = (self.seconds - self.reserve - self.seconds_used) / statistics.median(self._step_seconds)
        self._share, self._done = self.moment(done).share, done
        self.steps = done + max(1, min(comm.all_gather(math.floor(fitting))))

    def ends_period(self, moment: Moment, period: float) -> bool:
        after = self.moment(moment.iteration + 1)
        return after.iteration == self.steps or after.share // period > moment.share // period
