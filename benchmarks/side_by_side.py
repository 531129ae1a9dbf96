"""Times models on OpenVINO in turns, so that a machine whose speed wanders treats them alike."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from aqfnet_d2 import Predictor
from aqfnet_d2.console import reporting_errors
from aqfnet_d2.deploy.on_openvino import compile_model
from aqfnet_d2.runtime.hardware import describe_device
from benchmarks.workload import Workload

_BUDGETS = "model.adaptive.budgets=[{0},{0},{0},{0}]"
_BODY = "model.backbone.bottom_up"
_MODELS = {
    "D-FINE-M, our build": ["dfine_m"],
    "AQF-Net-M, 300 queries": ["aqfnet_m", _BUDGETS.format(300)],
    "AQF-Net-M, 400 queries": ["aqfnet_m", _BUDGETS.format(400)],
    "Our M": ["quick_m"],
    "Our S": ["quick_s"],
    "Our N on ConvNeXt": ["quick_n", f"{_BODY}.name=convnext_atto", f"{_BODY}.last_depth=3"],
    "Our N": ["quick_n"],
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.side_by_side", description=__doc__)
    parser.add_argument("--data", default="visdrone_train", help="labelled images: a path or a registered name")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("peers", nargs="*", type=Path, help="other projects' ONNX files, for one 640×640 image")
    args = parser.parse_args()
    with reporting_errors(), tempfile.TemporaryDirectory() as scratch:
        work = Workload(args.data, torch.device("cpu"), Path(scratch))
        image = work.images(1)
        runs = {path.name: _peer(path, image) for path in args.peers}
        for title, model in _MODELS.items():
            runs[title] = partial(Predictor(work.weights(*model), runtime="openvino").runtime.run, image)
        seconds, rng = np.zeros((args.rounds, len(runs))), np.random.default_rng(0)
        for times in seconds:
            for turn in rng.permutation(len(runs)):  # So that no model always follows the same one.
                times[turn] = _second_run(list(runs.values())[turn])

    print(f"{describe_device(work.device)}\n\n| Model | Median, ms | × the first | Quartiles |\n|---|--:|--:|--:|")
    for title, times in zip(runs, seconds.T, strict=True):
        low, median, high = np.percentile(seconds[:, 0] / times, [25, 50, 75])
        print(f"| {title} | {1000 * np.median(times):.1f} | {median:.2f} | {low:.2f} to {high:.2f} |")


def _peer(path: Path, image: Tensor) -> Callable[[], object]:
    """On the same threads as ours. Any input that is not the image is taken to be its size."""
    model = compile_model(path, {})
    pixels, size = (image / 255).contiguous().numpy(), np.array([image.shape[2:]])
    inputs = [pixels if len(port.partial_shape) == 4 else size for port in model.inputs]
    return partial(model, inputs, share_inputs=True)


def _second_run(run: Callable[[], object]) -> float:
    """The first refills the caches that the other models emptied."""
    run()
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
