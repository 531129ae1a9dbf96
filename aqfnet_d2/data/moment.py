"""Where a run stands, for everything that follows a schedule."""

from typing import NamedTuple


class Moment(NamedTuple):
    iteration: int
    share: float  # Of the run, from 0 to 1.
    epochs: float  # The whole run's length, as it is planned now.

    def share_at(self, epochs: float | None, default: float) -> float:
        """A point of a schedule that is given in epochs, or else as the share `default`."""
        return default if epochs is None else epochs / self.epochs
