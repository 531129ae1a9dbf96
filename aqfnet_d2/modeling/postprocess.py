"""From the last layer's predictions to detections. Neither way uses NMS."""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from aqfnet_d2.detections import Detections
from aqfnet_d2.modeling.boxes import to_corners
from aqfnet_d2.modeling.structures import Outputs, Predictions, RankedBoxes


def best_pairs(outputs: Outputs, rows: int) -> RankedBoxes:
    """The K best query × class pairs, which is what AP is measured on. A query can appear under two classes."""
    scores = _scores(outputs.ordinary)
    _, queries, classes = scores.shape
    best, pairs = scores.flatten(1).topk(queries)
    return _ranked(outputs, pairs // classes, best, pairs % classes, rows)


def best_classes(outputs: Outputs, rows: int) -> RankedBoxes:
    """Each query under its best class, which is what a person wants to see."""
    scores, classes = _scores(outputs.ordinary).max(-1)
    best, queries = scores.topk(scores.shape[1])
    return _ranked(outputs, queries, best, classes.gather(1, queries), rows)


def _scores(predictions: Predictions) -> Tensor:
    return torch.where(predictions.active[..., None], predictions.logits[-1].sigmoid(), -1.0)


def _ranked(outputs: Outputs, queries: Tensor, scores: Tensor, classes: Tensor, rows: int) -> RankedBoxes:
    """Filled out with zeros to `rows` rows, so that the shape does not depend on K."""
    predictions = outputs.ordinary
    kept = predictions.active  # The first K queries are the active ones, and the first K rows are wanted.
    boxes = to_corners(predictions.boxes[-1]).clamp(0, 1).gather(1, queries[..., None].expand(-1, -1, 4))
    counts = kept.sum(1)
    levels = torch.zeros_like(counts) if outputs.level_logits is None else outputs.level_logits.argmax(1)
    spare = [0, rows - kept.shape[1]]
    scores, classes = F.pad(scores * kept, spare), F.pad(classes * kept, spare)
    return RankedBoxes(F.pad(boxes * kept[..., None], [0, 0, *spare]), scores, classes, counts, levels)


def to_detections(
    batches: Iterable[RankedBoxes], windows: Iterable[Sequence[int]], threshold: float = 0.0
) -> list[Detections]:
    """One for each image, on the host. Its boxes are in the frame of which it is the window x1, y1, x2, y2."""
    images = (
        image for batch in batches for image in zip(*(field.detach().cpu().numpy() for field in batch), strict=True)
    )
    results = []
    for (x1, y1, x2, y2), (boxes, scores, classes, count, _) in zip(windows, images, strict=True):
        kept = min(count, (scores >= threshold).sum())
        corners = boxes[:kept].astype(float) * ([x2 - x1, y2 - y1] * 2) + [x1, y1] * 2
        results.append(Detections(corners, scores[:kept].astype(float), classes[:kept].copy(), (y2 - y1, x2 - x1)))
    return results
