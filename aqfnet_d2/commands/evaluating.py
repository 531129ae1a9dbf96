"""`aqfnet eval`."""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from aqfnet_d2.checkpoint import Checkpoint, read_weights
from aqfnet_d2.checkpoint.loading import load_model
from aqfnet_d2.datasets.catalog import load_split
from aqfnet_d2.datasets.evaluation.evaluator import Evaluation
from aqfnet_d2.datasets.holdout import divide
from aqfnet_d2.datasets.records import Record, Split
from aqfnet_d2.deploy import Predictor
from aqfnet_d2.deploy.scale import is_large
from aqfnet_d2.detections import Detections
from aqfnet_d2.engine import evaluation as engine
from aqfnet_d2.engine.resume import holdout_rule
from aqfnet_d2.engine.run_folder import CONFIG
from aqfnet_d2.inputs import Inputs
from aqfnet_d2.output_folder import staged
from aqfnet_d2.reports.evaluation_plots import plot_evaluation
from aqfnet_d2.runtime.hardware import pick_device
from aqfnet_d2.runtime.resize import Framing, network_size

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    scores: dict[str, dict[str, float]]  # By protocol.
    class_names: list[str]
    evaluation: Evaluation  # With each image's labels and detections.
    folder: Path | None


def evaluate(
    weights: str | Path,
    data: str | Path,
    out: str | Path | None = None,
    *,
    split: str | None = None,
    size: int | tuple[int, int] | None = None,
    device: str | None = None,
) -> Scored:
    """Scores a model on labelled data. `out` gets the scores, plots and detections; a run's folder gets them in eval/.

    `split` is "train", "val", "test" or "holdout". By default it is val, or the only one, less any images that the
    model was trained on.
    """
    folder = None if out is None else Path(out) / "eval" if any(Path(out).glob("model_*.pth")) else Path(out)
    with nullcontext() if folder is None else staged(folder, "eval", ["scores.json", "coco_results.json"]) as files:
        checkpoint = read_weights(weights)
        model = load_model(checkpoint).to(pick_device(device))
        if size:
            model.framing = Framing(network_size(size))
        labels = choose_images(data, split, checkpoint).with_classes(model.class_names, model.class_ids)
        large = {} if size else _large_frames(labels, weights, checkpoint, device)
        evaluation = engine.evaluate(model, labels, found_already=large)
        assert evaluation is not None
        engine.warn_of_overlap(evaluation, checkpoint)
        if files:
            engine.save_evaluation(evaluation, labels, files)
            plot_evaluation(evaluation, labels.class_names, model.criterion.level_bounds, files.stage)
    return Scored(evaluation.scores, labels.class_names, evaluation, folder)


def choose_images(data: str | Path, name: str | None, checkpoint: Checkpoint) -> Split:
    if name == "holdout":
        return holdout_rule(checkpoint)(load_split(data, "train"))[1]
    split = load_split(data, name or "val", or_only=name is None)
    if name is not None:
        return split
    if checkpoint.trained_on is None:
        return _without_record_of_training(split, data, checkpoint)
    seen = np.isin(split.fingerprints, checkpoint.trained_on)
    if seen.any() and not seen.all():
        logger.warning(f"Scoring the {(~seen).sum():,} of {len(seen):,} images that the model was not trained on.")
        return divide(split, ~seen)[1]
    return split


def _without_record_of_training(split: Split, data: str | Path, checkpoint: Checkpoint) -> Split:
    """Format 1 does not list its training images, but its run's config names their folder."""
    if split.origin is None or "train" not in split.origin.splits or "val" in split.origin.splits:
        return split
    config = Path(checkpoint.source).with_name(CONFIG)
    if checkpoint.begun_in == 1 and config.is_file():
        trained_on = Path(yaml.load(config.read_bytes(), yaml.BaseLoader)["dataloader"]["train"]["dataset"])
        if trained_on.exists() and trained_on.samefile(data):
            logger.warning("The model was trained on this data, so only the part that was held out is scored.")
            return holdout_rule(checkpoint)(split)[1]
    logger.warning("This checkpoint does not list its training images. If these were among them, add --split holdout.")
    return split


def _large_frames(
    split: Split, weights: str | Path, checkpoint: Checkpoint, device: str | None
) -> dict[int | str, Detections]:
    """Frames far larger than the training images are tiled or reduced, as `predict` does."""
    large = [record for record in split.records if is_large((record.height, record.width), checkpoint.frame_size)]
    return detect_records(Predictor(weights, 0.01, device), large) if large else {}


def detect_records(predictor: Predictor, records: Sequence[Record]) -> dict[int | str, Detections]:
    ids = {Path(os.path.abspath(record.file_name)): record.image_id for record in records}
    results = predictor.detect(Inputs(list(ids)).frames(2), len(ids))
    return {ids[frame.path]: found for frame, found in results if frame.path in ids}
