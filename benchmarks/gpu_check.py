"""Tries the whole GPU path on synthetic scenes and random weights, and writes one report to send us.

Without a GPU it takes the same steps on the CPU, at a small size.
"""

import argparse
import json
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from detectron2.config import LazyCall
from detectron2.engine import HookBase
from omegaconf import DictConfig

from aqfnet_d2 import Predictor, __version__
from aqfnet_d2.checkpoint import read_checkpoint
from aqfnet_d2.data import Moment
from aqfnet_d2.engine import run
from aqfnet_d2.engine.config import apply_overrides, common_config
from aqfnet_d2.engine.parts import build_model, build_step
from aqfnet_d2.engine.self_check import fast_path_problem
from aqfnet_d2.engine.sources import build_loader
from aqfnet_d2.files import write_text
from aqfnet_d2.runtime.hardware import describe_device, pick_device
from aqfnet_d2.runtime.inference import InferenceRunner, score_gap
from aqfnet_d2.synthetic.scenes import write_scenes
from benchmarks.cases import beside_dfine
from benchmarks.timing import HEADER, measure, table_row
from benchmarks.workload import Workload

_EVALUATIONS = 40
_LAST_START = 300  # Seconds. A speed case may take two minutes to compile, and the whole check must end within 8.


class Failed(Exception):
    pass


class StopHalfway(HookBase):
    def after_step(self) -> None:
        if self.trainer.iter + 1 == self.trainer.max_iter // 2:
            signal.raise_signal(signal.SIGINT)


def _config(work: Workload, model: str, folder: str = "") -> DictConfig:
    cfg = common_config("hires_recipe" if model.startswith("quick") else "recipe")
    cfg.model = common_config("models")[model]
    data = [f"dataloader.train.dataset={work.data}", f"dataloader.train.batch_size={4 if work.on_gpu else 2}"]
    place = [f"train.device={work.device}", f"train.output_dir={work.scratch / folder}"]
    return apply_overrides(cfg, [*data, *place, f"model.input_size={work.side}", "train.compile=false"])


def training_agrees(work: Workload, model: str) -> str:
    cfg = _config(work, model)
    network = build_model(cfg, work.split.class_names, work.split.class_ids)
    batch, step = build_loader(cfg, work.split, network)[Moment(0, 0, 1)], build_step(cfg, network, 1)  # type: ignore[index]
    if problem := fast_path_problem(step, batch):
        raise Failed(problem)
    return "the loss, the gradient and the update agree"


def inference_agrees(work: Workload, model: str) -> str:
    runner = Predictor(work.weights(model), device=str(work.device), runtime="pytorch").runtime.run
    assert isinstance(runner, InferenceRunner)
    eager = InferenceRunner(runner.network, work.device, graphed=False)
    batches = [work.images(count).roll(shift, 3) for count in (1, 4) for shift in range(3)]
    gap = max(score_gap(runner(images).scores, eager(images).scores) for images in batches)
    if not gap < 0.05 or (work.on_gpu and runner.is_eager):
        raise Failed(f"scores differ by {gap:.1%}; eager after a failed check: {runner.is_eager}")
    return f"scores differ by {gap:.1%}"


def _run_config(work: Workload, folder: str, eval_period: int) -> DictConfig:
    length = [f"train.max_iter={_EVALUATIONS}", f"train.eval_period={eval_period}", "train.checkpoint_period=999"]
    return apply_overrides(_config(work, "quick_n", folder), [*length, "train.log_period=1"])


def _losses(folder: Path) -> list[float]:
    return [json.loads(line).get("total_loss", np.nan) for line in (folder / "metrics.json").read_text().splitlines()]


def evaluations_leave_training_alone(work: Workload) -> str:
    often, once = (_losses(run(_run_config(work, f"every_{n}", n)).folder) for n in (1, _EVALUATIONS))
    return _same_losses(often, once)


def resumes(work: Workload) -> str:
    cfg = _run_config(work, "resumed", _EVALUATIONS)
    cfg.train.hooks = [LazyCall(StopHalfway)()]
    try:
        run(cfg)
    except KeyboardInterrupt:
        stopped = (read_checkpoint(work.scratch / "resumed" / "model_last.pth").training or {})["steps_done"]
    resumed, unbroken = _losses(run(cfg, resume=True).folder), _losses(work.scratch / f"every_{_EVALUATIONS}")
    return f"after step {stopped}, {_same_losses(resumed, unbroken)}"


def _same_losses(first: list[float], second: list[float]) -> str:
    """A GPU's sums are not repeatable, so two runs drift apart a little."""
    gap = abs(np.mean(first[-10:]) / np.mean(second[-10:]) - 1)
    if len(first) != len(second) or not gap < 0.1:
        raise Failed(f"the last losses differ by {gap:.0%}, after {len(first)} and {len(second)} steps")
    return f"the last losses differ by {gap:.1%} from a plain run's"


def threads_get_their_own(work: Workload) -> str:
    predictor, files = Predictor(work.weights("quick_n"), 0, str(work.device), runtime="pytorch"), work.files(6)
    expected = [predictor(file)["instances"].pred_boxes.tensor for file in files]

    def is_right(turn: int) -> bool:
        boxes = predictor(files[turn % 6])["instances"].pred_boxes.tensor
        return bool(torch.cdist(boxes, expected[turn % 6]).amin(1).median() < 0.1)

    with ThreadPoolExecutor(4) as pool:
        if (right := sum(pool.map(is_right, range(48)))) < 48:
            raise Failed(f"{right} of 48 results are right")
    return "48 of 48 results are right"


def _checks(work: Workload) -> dict[str, Callable[[], str]]:
    checks: dict[str, Callable[[], str]] = {}
    for model in ("aqfnet_m", "quick_m") if work.on_gpu else ("quick_n",):
        checks[f"Training {model}, graphed against eager"] = partial(training_agrees, work, model)
        checks[f"Inference with {model}, graphed against eager"] = partial(inference_agrees, work, model)
    return checks | {
        f"{_EVALUATIONS} evaluations inside a run": partial(evaluations_leave_training_alone, work),
        "Resuming": partial(resumes, work),
        "One Predictor on four threads": partial(threads_get_their_own, work),
    }


def _attempt(action: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, action()
    except Exception as error:  # Whatever goes wrong belongs in the report.
        place = traceback.extract_tb(error.__traceback__)[-1]
        return False, f"FAILED in {Path(place.filename).name}:{place.lineno}: {' '.join(repr(error).split())[:400]}"


def check(out: Path, device: torch.device) -> bool:
    """Writes the report after each step, so that a crash leaves what came before it. True if all went well."""
    started, lines, results = time.monotonic(), list[str](), []

    def add(line: str) -> None:
        print(line, flush=True)
        lines.append(line)
        write_text(out, "\n".join(lines) + "\n")

    out.parent.mkdir(parents=True, exist_ok=True)
    add(f"aqfnet-d2 {__version__} on {describe_device(device)}, PyTorch {torch.__version__}, CUDA {torch.version.cuda}")
    add("Synthetic scenes and random weights." + " No GPU, so nothing was graphed." * (device.type == "cpu") + "\n")
    with tempfile.TemporaryDirectory() as scratch:
        work = Workload(f"{scratch}/scenes", device, Path(scratch), 640 if device.type == "cuda" else 128)
        for seed, (split, count) in enumerate((("train", 24), ("val", 2))):
            write_scenes(Path(work.data) / split, count, work.side, seed)
        add("| Check | Result | Peak GiB |\n|---|---|--:|")
        for title, action in _checks(work).items():
            work.reset_peak_memory()
            results.append(_attempt(action))
            add(f"| {title} | {results[-1][1]} | {work.peak_gib():.1f} |")

        add(f"\nSpeed at {work.side} pixels:\n\n{HEADER}")
        peer_rates: dict[str, float] = {}
        for title, case in beside_dfine(work.on_gpu):
            if time.monotonic() - started > _LAST_START:
                add(f"| {title} | {case.title} | left out, for time |")
                continue
            results.append(_attempt(lambda: table_row(title, case, measure(case, work, work.on_gpu), peer_rates)))  # noqa: B023
            add(results[-1][1] if results[-1][0] else f"| {title} | {case.title} | {results[-1][1]} |")
    add(f"\nIt took {time.monotonic() - started:.0f} s.")
    return all(good for good, _ in results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--out", type=Path, default="output/gpu-check.md")
    parser.add_argument("--device")
    args = parser.parse_args()
    sys.exit(0 if check(args.out, pick_device(args.device)) else 1)
