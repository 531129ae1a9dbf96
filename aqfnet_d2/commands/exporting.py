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
from aqfnet_d2.deploy.export import as_onnx
from aqfnet_d2.deploy.int8 import CALIBRATION_INPUTS, Int8Trial, network_inputs, quantise, speed_up
from aqfnet_d2.errors import InputError
from aqfnet_d2.files import replacing
from aqfnet_d2.inputs import Inputs

_SCORED_IMAGES = 600


class Exported(NamedTuple):
    path: Path
    difference: float  # From PyTorch, in a typical row's box and score.


class ExportedInt8(NamedTuple):
    path: Path
    trial: Int8Trial


def export(weights: str | Path, out: str | Path, *, size: int | tuple[int, int] | None = None) -> Exported:
    """Writes a model as one ONNX file, if that matches PyTorch at batch 1 and 3."""
    _refuse_other_suffix(out := Path(out))
    content, difference = as_onnx(read_weights(weights), size)
    _write(out, content)
    return Exported(out, difference)


def export_int8(
    weights: str | Path, data: str | Path, out: str | Path, *, size: int | tuple[int, int] | None = None
) -> ExportedInt8:
    """Writes it in INT8, calibrated on `data`'s training images, if that pays on the images that `evaluate` scores."""
    _refuse_other_suffix(out := Path(out))
    checkpoint = read_weights(weights)
    calibration, labels = load_split(data, "train", or_only=True), choose_images(data, None, checkpoint)
    if not any(record.object_count for record in _spread(labels.records, _SCORED_IMAGES)):
        raise InputError(f"{labels.name}: no image has a box, so INT8 cannot be checked")
    with tempfile.TemporaryDirectory() as folder:
        plain_file, int8_file = Path(folder, "plain.onnx"), Path(folder, "int8.onnx")
        plain_file.write_bytes(as_onnx(checkpoint, size)[0])
        plain = Predictor(plain_file, 0.01)
        labels = labels.with_classes(plain.class_names, plain.class_ids)
        files = [record.file_name for record in _spread(calibration.records, CALIBRATION_INPUTS)]
        if not (inputs := network_inputs(plain, Inputs(files).frames(2))):
            raise InputError(f"{calibration.name}: no image can be read")
        quantise(plain_file, int8_file, inputs)
        quantised, content = Predictor(int8_file, 0.01), int8_file.read_bytes()

    records = _spread(labels.records, _SCORED_IMAGES)
    scores = [score(labels, detect_records(each, records)).scores["coco_500"]["AP"] for each in (plain, quantised)]
    trial = Int8Trial(speed_up(plain.runtime.run, quantised.runtime.run, inputs[0]), *scores)
    if not trial.pays:
        raise InputError(f"{trial}. {out} was not written; export without --int8")
    _write(out, content)
    return ExportedInt8(out, trial)


def _refuse_other_suffix(out: Path) -> None:
    if out.suffix != ".onnx":
        raise InputError(f"{out}: the name must end in .onnx")


def _write(out: Path, content: bytes) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as file:
        file.write(content)


def _spread(records: Sequence[Record], most: int) -> Sequence[Record]:
    return records[:: -(-len(records) // most)]
