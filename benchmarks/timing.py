"""Times one case, in the process that calls it."""

import contextlib
import importlib
import io
import statistics
import time
from typing import NamedTuple

import torch

from benchmarks.cases import Case
from benchmarks.workload import Workload

_WARM_UP_RUNS = 3  # Graphs are captured on the third.
_SLOW_RUN = 10.0  # Seconds. If its second run takes this long too, a case is timed by that one.
HEADER = "| Work | Case | Median, ms | Items/s | × peer | Peak GiB | First run, s |\n|---|---|--:|--:|--:|--:|--:|"


class Result(NamedTuple):
    seconds: float  # The median run.
    items: int
    first_seconds: float  # Building the model and running it once, after the imports.
    peak_gib: float


def measure(case: Case, work: Workload, seconds: float) -> Result:
    module, name = case.function.split(".")
    prepare = getattr(importlib.import_module(f"benchmarks.{module}"), name)
    assert work.split.records  # Read now, so that it is not timed.
    work.reset_peak_memory()

    def timed() -> float:
        begin = time.perf_counter()
        job.run()
        if work.on_gpu:
            torch.cuda.synchronize(work.device)
        return time.perf_counter() - begin

    with contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        job = prepare(work, **case.options)
        timed()
        first = time.perf_counter() - start
        times = [timed()]
        if times[0] < _SLOW_RUN or work.on_gpu:
            times = [timed() for _ in range(_WARM_UP_RUNS if work.on_gpu else 1)][-1:]
            while sum(times) < seconds or (seconds and len(times) < 3):
                times.append(timed())
    return Result(statistics.median(times), job.items, first, work.peak_gib())


def table_row(title: str, case: Case, result: Result, peer_rates: dict[str, float]) -> str:
    """The first case of each title, if it is a peer's, is what the others are compared with."""
    rate = result.items / result.seconds
    if case.is_peer:
        peer_rates.setdefault(title, rate)
    ratio = f"{rate / peer_rates[title]:.2f}" if title in peer_rates else ""
    figures = (
        f"{1000 * result.seconds:,.1f} | {rate:,.1f} | {ratio} | {result.peak_gib:.1f} | {result.first_seconds:.1f}"
    )
    return f"| {title} | {case.title} | {figures} |"
