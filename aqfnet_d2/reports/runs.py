"""Finished runs as `aqfnet compare` reads them, grouped into arms that differ only in their seed."""

import json
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from aqfnet_d2.checkpoint import read_checkpoint
from aqfnet_d2.deploy import Predictor
from aqfnet_d2.engine.run_folder import FINAL
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.cost import Cost, measure_cost
from aqfnet_d2.modeling.loading import load_model

METRICS = ("AP", "AP50", "AP75")
_SPEED_BATCH = 4
# These say where and how often things are done, not what is trained.
_INCIDENTAL = ("seed", "output_dir", "device", "eval_period", "checkpoint_period", "log_period")


@dataclass
class Run:
    folder: Path
    seed: int
    config: dict[str, Any]
    scores: dict[str, float]  # COCO protocol at 100 detections, after the last epoch.
    history: list[dict[str, float]]


@dataclass
class Arm:
    name: str
    runs: list[Run]
    cost: Cost
    images_per_second: float


def read_arms(folders: Sequence[str | Path], device: str | None) -> list[Arm]:
    groups: dict[str, list[Run]] = {}
    for run in map(_read_run, map(Path, folders)):
        runs = groups.setdefault(json.dumps(run.config, sort_keys=True), [])
        if twin := next((other for other in runs if other.seed == run.seed), None):
            raise InputError(f"{twin.folder} and {run.folder} have the same config and the same seed")
        runs.append(run)
    return [
        Arm(
            str(runs[0].folder),
            runs,
            measure_cost(load_model(read_checkpoint(runs[0].folder / FINAL))),
            _images_per_second(Predictor(runs[0].folder / FINAL, device=device, tile=False)),
        )
        for runs in groups.values()
    ]


def _read_run(folder: Path) -> Run:
    if not (folder / "scores.json").is_file():
        raise InputError(f"{folder}: not a finished run: it has no scores.json")
    try:
        config = yaml.load((folder / "config.yaml").read_bytes(), yaml.BaseLoader)  # Runs no code.
        seed = int(config["train"]["seed"])
        config["train"] = {key: value for key, value in config["train"].items() if key not in _INCIDENTAL}
        scores = json.loads((folder / "scores.json").read_bytes())["coco_100"]
        history = [json.loads(line) for line in (folder / "metrics.json").read_bytes().splitlines()]
        return Run(folder, seed, config, {metric: scores[metric] for metric in METRICS}, history)
    except (ValueError, KeyError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{folder}: config.yaml, scores.json or metrics.json is damaged ({error!r})") from error


def _images_per_second(predictor: Predictor) -> float:
    images = list(
        np.random.default_rng(0).integers(
            256, size=(_SPEED_BATCH, *predictor.runtime.card.typical_input(), 3), dtype=np.uint8
        )
    )
    seconds = []
    for _ in range(5):  # The median passes over the two calls that warm up.
        start = time.perf_counter()
        predictor(images)
        seconds.append(time.perf_counter() - start)
    return _SPEED_BATCH / statistics.median(seconds)
