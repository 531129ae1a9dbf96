"""A Detectron2 evaluator for every protocol that applies. It keeps nothing on disk, so nothing goes stale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Instances
from detectron2.utils import comm

from aqfnet_d2.datasets.catalog import load_split
from aqfnet_d2.datasets.evaluation.coco import coco_precision, coco_scores
from aqfnet_d2.datasets.evaluation.operating_point import OperatingPoint, operating_point
from aqfnet_d2.datasets.evaluation.visdrone import visdrone_scores
from aqfnet_d2.datasets.records import Record, Split
from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError


@dataclass
class Evaluation:
    records: list[Record]
    found: list[Detections]
    scores: dict[str, dict[str, float]]
    precision: np.ndarray  # From `coco_precision`.
    operating_point: OperatingPoint
    level_confusion: np.ndarray | None = None


def score(split: Split, found: dict[int | str, Detections]) -> Evaluation:
    """Scores the images that `found` has, by image id."""
    records = [record for record in split.records if record.image_id in found]
    if not records:
        raise InputError(f"{split.name}: no image could be scored")
    records.sort(key=lambda record: (isinstance(record.image_id, str), record.image_id))  # pycocotools' tie order.
    detections = [found[record.image_id] for record in records]
    precision = coco_precision(records, detections, len(split.class_names))
    point = operating_point(records, detections, len(split.class_names))
    scores = coco_scores(precision, split.class_names)
    if split.format == "VisDrone":
        scores["visdrone"] = visdrone_scores(records, detections)
    return Evaluation(records, detections, scores | {"best_f1": point.scores()}, precision, point)


class DetectionEvaluator(DatasetEvaluator):
    """For `inference_on_dataset`. `dataset` is a registered name or a path; its classes must be the model's."""

    def __init__(self, dataset: str) -> None:
        self.split = load_split(dataset, "val")
        self.reset()

    def reset(self) -> None:
        self._found: dict[int | str, Detections] = {}

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Instances]]) -> None:
        for item, output in zip(inputs, outputs, strict=True):
            self._found[item["image_id"]] = Detections.from_instances(output["instances"]).best_first()

    def evaluate(self) -> dict[str, dict[str, float]]:
        found = {key: value for part in comm.gather(self._found) for key, value in part.items()}
        return score(self.split, found).scores if comm.is_main_process() else {}
