"""`aqfnet export`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aqfnet_d2.checkpoint import read_weights
from aqfnet_d2.commands.evaluating import choose_images, detect_records
from aqfnet_d2.datasets.catalog import load_split
from aqfnet_d2.datasets.evaluation.evaluator import score
from aqfnet_d2.datasets.records import Record
from aqfnet_d2.deploy import Predictor
from aqfnet_d2.deploy.export import export_onnx, refuse_other_suffix
from aqfnet_d2.deploy.int8 import Int8Trial, network_inputs, quantise, speed_up
from aqfnet_d2.errors import InputError
from aqfnet_d2.files import replacing
from aqfnet_d2.inputs import Inputs

_CALIBRATION_IMAGES, _SCORED_IMAGES = 64, 600


class Exported(NamedTuple):
    path: Path
    difference: float  # From PyTorch, in a typical row's box and score.


class ExportedInt8(NamedTuple):
    path: Path
    trial: Int8Trial


def export(weights: str | Path, out: str | Path, *, size: int | tuple[int, int] | None = None) -> Exported:
    """Writes a model as one ONNX file, if that matches PyTorch at batch 1 and 3."""
    return Exported(Path(out), export_onnx(weights, out, size))


def export_int8(
    weights: str | Path, data: str | Path, out: str | Path, *, size: int | tuple[int, int] | None = None
) -> ExportedInt8:
    """Writes it in INT8, calibrated on `data`'s training images, if that pays on the images that `evaluate` scores."""
    refuse_other_suffix(out := Path(out))
    checkpoint = read_weights(weights)
    calibration, labels = load_split(data, "train", or_only=True), choose_images(data, None, checkpoint)
    with tempfile.TemporaryDirectory() as folder:
        plain, quantised = Path(folder, "plain.onnx"), Path(folder, "int8.onnx")
        export_onnx(weights, plain, size)
        files = [record.file_name for record in _spread(calibration.records, _CALIBRATION_IMAGES)]
        if not (inputs := network_inputs(plain, Inputs(files).frames(2))):
            raise InputError(f"{calibration.name}: no image can be read")
        quantise(plain, quantised, inputs)

        predictors = Predictor(plain, 0.01), Predictor(quantised, 0.01)
        labels = labels.with_classes(predictors[0].class_names, predictors[0].class_ids)
        records = _spread(labels.records, _SCORED_IMAGES)
        if not any(record.object_count for record in records):
            raise InputError(f"{labels.name}: no image has a box, so INT8 cannot be checked")
        scores = [score(labels, detect_records(each, records)).scores["coco_500"]["AP"] for each in predictors]
        trial = Int8Trial(speed_up(predictors[0].runtime.run, predictors[1].runtime.run, inputs[0]), *scores)
        if not trial.pays:
            raise InputError(f"{trial}. {out} was not written; export without --int8")
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as file:
            file.write(quantised.read_bytes())
    return ExportedInt8(out, trial)


def _spread(records: Sequence[Record], most: int) -> Sequence[Record]:
    return records[:: -(-len(records) // most)]
