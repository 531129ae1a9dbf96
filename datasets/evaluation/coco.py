"""The COCO protocol, through hotcoco, which gives pycocotools' figures much sooner."""

from collections.abc import Sequence
from typing import Any

import hotcoco
import numpy as np

from aqfnet_d2.boxes import to_xywh
from aqfnet_d2.datasets.records import Record
from aqfnet_d2.detections import Detections

CAPS = (100, 500)  # RankedBoxes for each image and class.


def coco_precision(records: Sequence[Record], found: Sequence[Detections], num_classes: int) -> np.ndarray:
    """COCO's precision table: (10 IoU thresholds, 101 recalls, classes, 4 size ranges, caps); NaN without truth."""
    images = np.arange(len(records))
    truth = hotcoco.COCO.from_arrays(
        [{"id": index, "width": record.width, "height": record.height} for index, record in enumerate(records)],
        [{"id": index, "name": str(index)} for index in range(num_classes)],
        images.repeat([len(record.classes) for record in records]),
        np.concatenate([record.classes for record in records]),
        to_xywh(np.concatenate([record.boxes for record in records])),
        area=np.concatenate([record.areas for record in records]),
        iscrowd=np.concatenate([record.crowd for record in records]),
    )
    rows = Detections.joined(found)
    results = np.column_stack([images.repeat(list(map(len, found))), to_xywh(rows.boxes), rows.scores, rows.classes])
    evaluation = hotcoco.COCOeval(truth, truth.load_res(results), "bbox")
    evaluation.params.max_dets = list(CAPS)
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    precision = np.array(evaluation.eval["precision"])
    return np.where(precision < 0, np.nan, precision)


def coco_scores(precision: np.ndarray, class_names: Sequence[str]) -> dict[str, dict[str, float]]:
    """In percent, under "coco_100" and "coco_500". A figure that has no truth behind it is left out."""
    scores = {}
    for cap, table in zip(CAPS, np.moveaxis(precision, -1, 0), strict=True):
        parts = {"AP": table[..., 0], "AP50": table[0, ..., 0], "AP75": table[5, ..., 0]}
        parts |= {f"AP{size}": table[..., index] for index, size in enumerate("sml", 1)}
        parts |= {f"AP-{name}": table[:, :, index, 0] for index, name in enumerate(class_names)}
        scores[f"coco_{cap}"] = {key: 100 * float(np.nanmean(p)) for key, p in parts.items() if not np.isnan(p).all()}
    return scores


def coco_results(found: Detections, image_id: int | str, class_ids: Sequence[int]) -> list[dict[str, Any]]:
    rows = zip(to_xywh(found.boxes).round(3).tolist(), found.scores.tolist(), found.classes.tolist(), strict=True)
    return [
        {"image_id": image_id, "category_id": class_ids[index], "bbox": box, "score": round(score, 7)}
        for box, score, index in rows
    ]
