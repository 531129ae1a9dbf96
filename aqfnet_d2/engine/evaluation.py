"""Runs a model over a split, on every device, and scores it."""

import json
import logging
from pathlib import Path

import numpy as np
import torch
from detectron2.utils import comm
from tabulate import tabulate

from aqfnet_d2.concurrency import batched, map_ahead
from aqfnet_d2.data.cache import read_record
from aqfnet_d2.datasets.evaluation.coco import coco_results
from aqfnet_d2.datasets.evaluation.counting import counting_scores, level_confusion
from aqfnet_d2.datasets.evaluation.evaluator import Evaluation, score
from aqfnet_d2.datasets.evaluation.visdrone import write_visdrone_results
from aqfnet_d2.datasets.records import Record, Split
from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError
from aqfnet_d2.files import write_json, write_text
from aqfnet_d2.modeling import AQFNet

logger = logging.getLogger(__name__)


def evaluate(model: AQFNet, split: Split, batch_size: int = 8) -> Evaluation | None:
    """`split` must have the model's classes. Only the main process gets the result."""
    model.eval()
    mine = split.records[comm.get_rank() :: comm.get_world_size()]
    readable = (item for item in map_ahead(_read, mine, 2 * batch_size) if item)
    results = {}
    for batch in batched(readable, batch_size):
        pictures = [picture if model.input_format == "BGR" else picture[:, :, ::-1].copy() for _, picture in batch]
        outputs = model([{"image": torch.from_numpy(picture).permute(2, 0, 1)} for picture in pictures])
        for (record, _), output in zip(batch, outputs, strict=True):
            results[record.image_id] = Detections.from_instances(output["instances"]), output["count_level"]
    model.eval()  # Frees the fused copy and its graphs.

    results = {key: value for part in comm.gather(results) for key, value in part.items()}
    if not comm.is_main_process():
        return None
    evaluation = score(split, {key: found for key, (found, _) in results.items()})
    if (adaptive := model.detector.adaptive) is not None:
        counts = [r.object_count / model.detector.area(*model.framing(r.height, r.width)) for r in evaluation.records]
        levels = [results[record.image_id][1] for record in evaluation.records]
        evaluation.level_confusion = level_confusion(counts, levels, model.criterion.level_bounds)
        evaluation.scores["ccm"] = counting_scores(evaluation.level_confusion, adaptive.budgets.tolist())
    logger.info(f"{split.name}, {len(evaluation.records)} of {len(split.records)} images:\n{_table(evaluation)}")
    return evaluation


def save_evaluation(evaluation: Evaluation, split: Split, folder: Path) -> None:
    """The scores, the detections as COCO results and, for VisDrone, the files for its challenge server."""
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "scores.json", evaluation.scores)
    results = [
        row
        for record, found in zip(evaluation.records, evaluation.found, strict=True)
        for row in coco_results(found, record.image_id, split.class_ids)
    ]
    write_text(folder / "coco_results.json", json.dumps(results))
    if split.format == "VisDrone":
        write_visdrone_results(evaluation.records, evaluation.found, split.class_ids, folder / "visdrone_results")


def _read(record: Record) -> tuple[Record, np.ndarray] | None:
    try:
        return record, read_record(record)
    except InputError as error:
        logger.warning(f"Skipping {error}")
        return None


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
