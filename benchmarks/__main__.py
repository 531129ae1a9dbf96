"""Times aqfnet-d2 beside its peers, on whatever device is there. Each case runs in a process of its own."""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from aqfnet_d2.console import reporting_errors
from aqfnet_d2.runtime.hardware import describe_device, pick_device
from benchmarks.cases import Case, groups
from benchmarks.timing import HEADER, measure, table_row
from benchmarks.workload import Workload


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--data", default="visdrone_train", help="labelled images: a path or a registered name")
    parser.add_argument("--device")
    parser.add_argument("--seconds", type=float, default=3, help="least time to measure each case for")
    parser.add_argument("only", nargs="*", help="run the groups whose name has one of these words")
    args = parser.parse_args()
    multiprocessing.set_forkserver_preload(["benchmarks.timing"])  # Saves each case the imports.
    with reporting_errors(), tempfile.TemporaryDirectory() as scratch:
        work = Workload(args.data, pick_device(args.device), Path(scratch))
        print(f"{describe_device(work.device)}, PyTorch {torch.__version__}\n")
        print(HEADER)
        for title, cases in groups(work.on_gpu).items():
            if not args.only or any(word in title for word in args.only):
                _run_group(title, cases, work, args.seconds)


def _run_group(title: str, cases: list[Case], work: Workload, seconds: float) -> None:
    peer_rates: dict[str, float] = {}
    for case in cases:
        if case.function.startswith("ours.") and "training" not in case.function:
            model = case.options.get("model", "aqfnet_m")  # Files are made here, outside the timed process.
            work.onnx(model) if case.options.get("runtime") == "onnxruntime" else work.weights(model)
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
            result = process.submit(measure, case, work, seconds).result()
        print(table_row(title, case, result, peer_rates), flush=True)


if __name__ == "__main__":
    main()
