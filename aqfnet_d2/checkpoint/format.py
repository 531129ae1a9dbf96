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

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    architecture: dict[str, Any]  # From `modeling.architecture.describe`; has the input size and the classes.
    weights: dict[str, Tensor]  # The EMA weights.
    threshold: float | None = None
    frame_size: list[int] | None = None  # The height and width of a typical training image, before resizing.
    training: dict[str, Any] | None = None  # What `--resume` needs.
    source: str = "checkpoint"  # For messages.


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    content = {
        "format_version": FORMAT_VERSION,
        "architecture": checkpoint.architecture,
        "model": checkpoint.weights,  # Where Detectron2's checkpointer looks.
        "threshold": checkpoint.threshold,
        "frame_size": checkpoint.frame_size,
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
    if not isinstance(content, dict) or not {"format_version", "architecture", "model"} <= content.keys():
        raise InputError(f"{path}: not an aqfnet-d2 checkpoint")
    if content["format_version"] != FORMAT_VERSION:
        raise InputError(f"{path}: checkpoint format {content['format_version']} needs a newer aqfnet-d2")
    optional = {key: content.get(key) for key in ("threshold", "frame_size", "training")}
    return Checkpoint(content["architecture"], content["model"], **optional, source=str(path))
