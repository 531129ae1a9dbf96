"""The learning-rate schedule."""

import math

from aqfnet_d2.data import Moment


class FlatCosine:
    """A linear warm-up, flat to the share `flat` of the run, a cosine down to `final` at `decay_end`, and held there.

    `flat_epochs` and `decay_end_epochs` fix those two points in epochs instead.
    """

    def __init__(
        self,
        *,
        warmup_steps: int,
        final: float,
        flat: float = 0.5,
        decay_end: float = 0.9,
        flat_epochs: float | None = None,
        decay_end_epochs: float | None = None,
    ) -> None:
        self.warmup_steps = warmup_steps
        self.final = final
        self.flat, self.flat_epochs = flat, flat_epochs
        self.decay_end, self.decay_end_epochs = decay_end, decay_end_epochs

    def __call__(self, moment: Moment) -> float:
        """The factor on the optimiser's rates."""
        start, end = (
            moment.share_at(self.flat_epochs, self.flat),
            moment.share_at(self.decay_end_epochs, self.decay_end),
        )
        decayed = min(max((moment.share - start) / max(end - start, 1e-9), 0), 1)
        cosine = (1 + math.cos(math.pi * decayed)) / 2
        return min(1, (moment.iteration + 1) / max(self.warmup_steps, 1)) * (self.final + (1 - self.final) * cosine)
