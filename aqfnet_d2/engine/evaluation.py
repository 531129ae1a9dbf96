"""Runs a model over a split, on every device, and scores it."""

import json
import logging
import time
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any

import numpy as np
import torch
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm
from tabulate import tabulate

from aqfnet_d2.checkpoint import Checkpoint
from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.datasets.evaluation.coco import coco_results
from aqfnet_d2.datasets.evaluation.counting import counting_scores, level_confusion
from aqfnet_d2.datasets.evaluation.evaluator import Evaluation, score
from aqfnet_d2.datasets.evaluation.visdrone import write_visdrone_results
from aqfnet_d2.datasets.records import Record, Split, read_record
from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError
from aqfnet_d2.files import write_json, write_text
from aqfnet_d2.fingerprints import fingerprints
from aqfnet_d2.modeling import AQFNet
from aqfnet_d2.output_folder import OutputFolder

logger = logging.getLogger(__name__)

Inputs = list[dict[str, Any]]
_TIMED_IMAGES = 6


def evaluate(
    model: AQFNet,
    split: Split,
    batch_size: int = 8,
    loader: Iterable[Inputs] | None = None,
    evaluator: DatasetEvaluator | None = None,
    found_already: dict[int | str, Detections] | None = None,
) -> Evaluation | None:
    """`split` must have the model's classes. Only the main process gets the result.

    A stock `loader` of the split's images takes the place of ours, and a stock `evaluator` adds its scores.
    """
    model.eval()
    if evaluator:
        evaluator.reset()
    results = {image_id: (found, 0) for image_id, found in (found_already or {}).items()}
    mine = [r for r in split.records[comm.get_rank() :: comm.get_world_size()] if r.image_id not in results]
    for inputs in _batches(mine, model, batch_size) if loader is None else loader:
        outputs = _run(model, inputs)
        if evaluator:
            evaluator.process(inputs, outputs)
        for item, output in zip(inputs, outputs, strict=True):
            results[item["image_id"]] = Detections.from_instances(output["instances"]), output["count_level"]
    model.eval()  # Frees the fused copy.

    their_scores = (evaluator.evaluate() if evaluator else None) or {}
    results = {key: value for part in comm.gather(results) for key, value in part.items()}
    if not comm.is_main_process():
        return None
    evaluation = score(split, {key: found for key, (found, _) in results.items()})
    if (adaptive := model.detector.adaptive) is not None:
        counts = [r.object_count / model.detector.area(*model.framing(r.height, r.width)) for r in evaluation.records]
        levels = [results[record.image_id][1] for record in evaluation.records]
        evaluation.level_confusion = level_confusion(counts, levels, model.criterion.level_bounds)
        evaluation.scores["ccm"] = counting_scores(evaluation.level_confusion, adaptive.budgets.tolist())
    for task, scores in their_scores.items():
        named = scores.items() if isinstance(scores, dict) else [(task, scores)]
        evaluation.scores[task] = {name: float(value) for name, value in named if np.isfinite(value)}
    logger.info(f"{split.name}, {len(evaluation.records)} of {len(split.records)} images:\n{_table(evaluation)}")
    return evaluation


def seconds_to_evaluate(model: AQFNet, split: Split) -> float:
    """An estimate for this device's share, from a few images."""
    sample = [split.records[i] for i in np.linspace(0, len(split.records) - 1, _TIMED_IMAGES + 1).astype(int)]
    times = [time.perf_counter()]
    for inputs in _batches(sample, model.eval(), 1):
        model(inputs)
        times.append(time.perf_counter())
    model.eval()
    first, *others = np.diff(times).tolist() or [0.0]
    return first + float(np.mean(others or first)) * len(split.records) / comm.get_world_size()


def warn_of_overlap(evaluation: Evaluation, checkpoint: Checkpoint) -> None:
    """Says how many of the scored images the model was trained on, in the log and among the scores."""
    if checkpoint.trained_on is not None:
        seen = int(np.isin(fingerprints(r.file_name for r in evaluation.records), checkpoint.trained_on).sum())
        if seen:
            evaluation.scores["images"] = {"scored": len(evaluation.records), "trained_on": seen}
            logger.warning(f"{seen:,} of the {len(evaluation.records):,} scored images were trained on.")


def save_evaluation(evaluation: Evaluation, split: Split, out: OutputFolder) -> None:
    """The scores, the detections as COCO results and, for VisDrone, the files for its challenge server."""
    write_json(out.file("scores.json"), evaluation.scores)
    results = [
        row
        for record, found in zip(evaluation.records, evaluation.found, strict=True)
        for row in coco_results(found, record.image_id, split.class_ids)
    ]
    write_text(out.file("coco_results.json"), json.dumps(results))
    if split.format == "VisDrone":
        write_visdrone_results(evaluation.records, evaluation.found, split.class_ids, out.file("visdrone_results"))


def _run(model: AQFNet, inputs: Inputs) -> Inputs:
    """In smaller parts, if the GPU cannot hold the batch beside training's graphs."""
    try:
        return model(inputs)
    except torch.OutOfMemoryError:
        if len(inputs) == 1:
            raise
    return _run(model, inputs[: len(inputs) // 2]) + _run(model, inputs[len(inputs) // 2 :])


def _batches(records: list[Record], model: AQFNet, size: int) -> Iterator[Inputs]:
    def read(record: Record) -> dict[str, Any] | None:
        try:
            picture = read_record(record)
        except InputError as error:
            logger.warning(f"Skipping {error}")
            return None
        image = torch.from_numpy(picture if model.input_format == "BGR" else picture[:, :, ::-1].copy())
        names = {"file_name": record.file_name, "image_id": record.image_id}
        return names | {"image": image.permute(2, 0, 1), "height": record.height, "width": record.width}

    return map(list, batched(filter(None, map_ahead(read, records, 2 * size)), size))


def _table(evaluation: Evaluation) -> str:
    titles = {
        "coco_100": "COCO, 100 detections",
        "coco_500": "COCO, 500 detections",
        "visdrone": "VisDrone toolkit, 500 detections",
    }
    columns = ["AP", "AP50", "AP75", "APs", "APm", "APl"]
    rows = [
        [title, *map(scores.get, columns)] for key, title in titles.items() if (scores := evaluation.scores.get(key))
    ]
    return tabulate(rows, ["Protocol", *columns], floatfmt=".1f")
