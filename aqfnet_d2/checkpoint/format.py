"""The checkpoint format: tensors and plain data only, so that it loads with `weights_only`."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from aqfnet_d2.errors import InputError
from aqfnet_d2.files import replacing
from aqfnet_d2.runtime.private import noted_architecture

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    architecture: dict[str, Any]  # From `components.describe`; has the input size and the classes.
    weights: dict[str, Tensor]  # The EMA weights.
    threshold: float | None = None
    frame_size: list[int] | None = None  # The height and width of a typical training image, before resizing.
    trained_on: Tensor | None = None  # The fingerprints of the training images, so that scores can leave them out.
    training: dict[str, Any] | None = None  # What `--resume` needs.
    begun_in: int = FORMAT_VERSION  # The format that its run began in, which says how validation images were held out.
    source: str = "checkpoint"  # For messages.


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    content = {
        "format_version": FORMAT_VERSION,
        "architecture": checkpoint.architecture,
        "model": checkpoint.weights,  # Where Detectron2's checkpointer looks.
        "threshold": checkpoint.threshold,
        "frame_size": checkpoint.frame_size,
        "trained_on": checkpoint.trained_on,
        "begun_in": checkpoint.begun_in,
        "training": checkpoint.training,
    }
    buffer = io.BytesIO()  # Writing to a file, torch would hide a full disk behind an assertion of its own.
    torch.save(content, buffer)
    with replacing(path) as file:
        file.write(buffer.getbuffer())


def read_checkpoint(path: str | Path) -> Checkpoint:
    if not Path(path).is_file():
        raise InputError(f"{path}: no such checkpoint file" if path else "no checkpoint was named")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load does not check the sums.
                raise zipfile.BadZipFile
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Unpickling damaged bytes can raise nearly anything.
        raise InputError(f"{path}: damaged, or not a checkpoint that holds only tensors and plain data") from error
    if isinstance(content, dict) and "format_version" not in content:  # Another trainer's, with our model in it.
        weights = content.get("model", content)
        content = {"format_version": FORMAT_VERSION, "architecture": noted_architecture(weights), "model": weights}
    if not isinstance(content, dict) or not all(
        isinstance(content.get(key), dict) for key in ("architecture", "model")
    ):
        raise InputError(f"{path}: not an aqfnet-d2 checkpoint; docs/labs.md says how to make it one")
    if content["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path}: checkpoint format {content['format_version']} needs a newer aqfnet-d2")
    optional: dict[str, Any] = {key: content.get(key) for key in ("threshold", "frame_size", "trained_on", "training")}
    optional |= {"begun_in": content.get("begun_in", content["format_version"]), "source": str(path)}
    return Checkpoint(content["architecture"], content["model"], **optional)
