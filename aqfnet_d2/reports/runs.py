"""Finished runs as `aqfnet compare` reads them, grouped into arms that differ only in their seed."""

import json
import re
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from aqfnet_d2.checkpoint import read_checkpoint
from aqfnet_d2.checkpoint.loading import load_model
from aqfnet_d2.deploy import Predictor
from aqfnet_d2.engine.resume import TRAINING_DATA, VALIDATION_DATA
from aqfnet_d2.engine.run_folder import FINAL, LAST
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.cost import Cost, measure_cost

METRICS = ("AP", "AP50", "AP75")
_SPEED_BATCH = 4
# These say where and how often things are done, not what is trained. Data is compared by content where it can be.
_INCIDENTAL = re.compile(r"train\.(seed|output_dir|device|\w+_period)|dataloader\.train\.(workers|cache_gb)")
_DATA = re.compile(r"dataloader\.(train|test)\.dataset(\..*)?")


@dataclass
class Run:
    folder: Path
    seed: int
    settings: dict[str, str]  # The config, by dotted key.
    data: list[str]  # Equal for runs with the same training and validation data.
    data_name: str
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
        runs = groups.setdefault(json.dumps([run.settings, run.data], sort_keys=True), [])
        if twin := next((other for other in runs if other.seed == run.seed), None):
            raise InputError(f"{twin.folder} and {run.folder} have the same config and the same seed")
        runs.append(run)
    return [
        Arm(
            str(runs[0].folder),
            runs,
            measure_cost(load_model(read_checkpoint(runs[0].folder / FINAL))),
            _images_per_second(Predictor(runs[0].folder / FINAL, device=device, tile=False, runtime="pytorch")),
        )
        for runs in groups.values()
    ]


def _read_run(folder: Path) -> Run:
    if not (folder / "scores.json").is_file():
        raise InputError(f"{folder}: not a finished run: it has no scores.json")
    try:
        config = yaml.load((folder / "config.yaml").read_bytes(), yaml.BaseLoader)  # Runs no code.
        seed = int(config["train"]["seed"])
        keys = dict(_flattened(config))
        settings = {
            key: value for key, value in keys.items() if not (_INCIDENTAL.fullmatch(key) or _DATA.fullmatch(key))
        }
        sources = [
            value for key, value in keys.items() if _DATA.fullmatch(key) and value != "null" and "_target_" not in key
        ]
        scores = json.loads((folder / "scores.json").read_bytes())["coco_100"]
        history = [json.loads(line) for line in (folder / "metrics.json").read_bytes().splitlines()]
        return Run(
            folder,
            seed,
            settings,
            _data_digests(folder) or sources,
            ", ".join(sources),
            {metric: scores[metric] for metric in METRICS},
            history,
        )
    except (ValueError, KeyError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{folder}: config.yaml, scores.json or metrics.json is damaged ({error!r})") from error


def _flattened(tree: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _flattened(value, f"{path}{key}.")
    else:
        yield path[:-1], str(tree)


def _data_digests(folder: Path) -> list[str] | None:
    identity = (read_checkpoint(folder / LAST).training or {}).get("identity") if (folder / LAST).is_file() else None
    return identity and [identity[TRAINING_DATA], identity[VALIDATION_DATA]]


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
