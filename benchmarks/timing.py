"""Times one case, in the process that calls it."""

import contextlib
import importlib
import io
import re
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.cases import Case
from benchmarks.workload import Workload

_WARM_UP_RUNS = 3  # Graphs are captured on the third.
_SLOW_RUN = 5.0  # Seconds. Such a run has no warm-up to speak of, and is timed once.


class Result(NamedTuple):
    seconds: float  # The median run.
    items: int
    first_seconds: float  # Building the model and running it once, after the imports.
    peak_gib: float


def measure(case: Case, work: Workload, seconds: float) -> Result:
    module, name = case.function.split(".")
    prepare = getattr(importlib.import_module(f"benchmarks.{module}"), name)
    assert work.split.records  # Read now, so that it is not timed.

    def timed() -> float:
        begin = time.perf_counter()
        job.run()
        if work.on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - begin

    with contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        job = prepare(work, **case.options)
        times = [timed()]
        first = time.perf_counter() - start
        # The first steps of training and of a compiled network are slow for reasons that pass.
        if times[0] < _SLOW_RUN or name == "training" or case.options.get("compile"):
            times = [timed() for _ in range(_WARM_UP_RUNS)][-1:]
            while len(times) < 3 or sum(times) < seconds:
                times.append(timed())
    host = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return Result(statistics.median(times), job.items, first, (torch.cuda.max_memory_reserved() or host) / 2**30)
