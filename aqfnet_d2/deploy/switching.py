"""Moves a model from PyTorch to OpenVINO once that pays, so that neither one image nor a folder waits for long."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable

from torch import Tensor

from aqfnet_d2.deploy.on_openvino import from_pytorch
from aqfnet_d2.modeling.fused import BoxFinder
from aqfnet_d2.modeling.structures import RankedBoxes

logger = logging.getLogger(__name__)

Run = Callable[[Tensor], RankedBoxes]
_SHARE_SAVED = 0.5
_SECONDS_TO_CONVERT, _SECONDS_A_PARAMETER = 2.0, 3e-7
_MOST_SIZES = 6  # Each holds a copy of the weights.


class SwitchingRun:
    """Converts for an input size once the time spent on it, and that still expected, would have repaid converting."""

    def __init__(self, on_pytorch: Run, finder: BoxFinder, precision: str | None, at_once: bool) -> None:
        self.on_pytorch = on_pytorch
        self.finder = finder
        self.precision = precision
        self.at_once = at_once
        self.cost = _SECONDS_TO_CONVERT + _SECONDS_A_PARAMETER * sum(p.numel() for p in finder.parameters())
        self.runs_expected = 0
        self._converted: dict[tuple[int, int], Run] = {}
        self._runs, self._quickest = Counter[tuple[int, int]](), dict[tuple[int, int], float]()
        self._converting = threading.Lock()

    def expect(self, runs: int) -> None:
        self.runs_expected = runs

    def __call__(self, images: Tensor) -> RankedBoxes:
        size = images.shape[2], images.shape[3]
        if size not in self._converted and self._pays(size):
            self._convert(size)
        if run := self._converted.get(size):
            return run(images)
        start, result = time.perf_counter(), self.on_pytorch(images)
        self._quickest[size] = min((time.perf_counter() - start) / len(images), self._quickest.get(size, float("inf")))
        self._runs[size] += len(images)
        return result

    def _pays(self, size: tuple[int, int]) -> bool:
        if self.at_once or len(self._converted) >= _MOST_SIZES or self._runs[size] < 2:  # A first run is slow.
            return self.at_once
        runs = self._runs[size] * (1 + self.runs_expected / self._runs.total())
        return runs * self._quickest[size] * _SHARE_SAVED > self.cost

    def _convert(self, size: tuple[int, int]) -> None:
        """Meanwhile other threads go on with PyTorch."""
        if not self._converting.acquire(blocking=self.at_once):
            return
        try:
            if size not in self._converted:
                self._converted[size] = from_pytorch(self.finder, size, self.precision)
        except Exception as error:  # A lab's module may use anything.
            logger.warning(f"Staying on PyTorch, since OpenVINO cannot take this model: {str(error).strip()[:200]!r}")
            self._converted[size] = self.on_pytorch
        finally:
            self._converting.release()
