"""Times `aqfnet survey --detections`, report included, on synthetic flights of 640×512 radiometric frames."""

import argparse
import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aqfnet_d2.concurrency import core_count
from aqfnet_d2.synthetic.flight import Errors, ground_for, write_flight, write_true_boxes
from aqfnet_d2.synthetic.plant import make_plant

_FRAME = (512, 640)
_DEFECT_RATE = 0.02


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gib: float


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.survey", description=__doc__)
    parser.add_argument("frames", nargs="*", type=int, default=[100, 1000], help="about how many (default: 100 1000)")
    print(f"{core_count()} cores\n")
    print("| Frames | Defects | Findings | Wall, s | CPU, s | Peak GiB |\n|--:|--:|--:|--:|--:|--:|")
    for wanted in parser.parse_args().frames:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                frames, defects = process.submit(_fly, folder, wanted).result()
            cost = _measure("survey", "--detections", folder / "boxes.json", folder / "flight", "--out", folder / "out")
            findings = len(json.loads((folder / "out" / "findings.geojson").read_bytes())["features"])
        figures = f"{cost.seconds:.0f} | {cost.cpu_seconds:.0f} | {cost.peak_gib:.2f}"
        print(f"| {frames:,} | {defects:,} | {findings:,} | {figures} |", flush=True)


def _fly(folder: Path, frames: int) -> tuple[int, int]:
    """Writes a flight. Gives the number of its frames, and of the defects that they show."""
    lines = max(1, round(math.sqrt(frames / 2.5)))
    rng = np.random.default_rng(0)
    plant = make_plant(*ground_for(lines, max(1, round(frames / lines)), _FRAME), _DEFECT_RATE, rng)
    shots = write_flight(folder / "flight", plant, Errors(), rng, _FRAME)
    write_true_boxes(folder / "boxes.json", plant, shots)
    return len(shots), len(np.unique(np.concatenate([shot.defects for shot in shots])))


def _measure(*arguments: str | Path) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "aqfnet_d2.cli", *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("error: the survey failed")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)


if __name__ == "__main__":
    main()
