"""Model folders as the Hugging Face hub keeps them: config.json and model.safetensors, here or downloaded."""

import json
import re
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from aqfnet_d2.errors import InputError


class DownloadError(InputError):
    pass


def is_model_folder(source: str) -> bool:
    """True for a folder, and for "owner/name" unless that is clearly meant as a path."""
    path = Path(source)
    is_path = path.suffix in (".pth", ".pt", ".onnx") or path.parent.is_dir()
    return path.is_dir() or (bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)) and not is_path)


def read_config(source: str) -> dict[str, Any]:
    path = _fetch(source, "config.json")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: damaged") from error


def read_tensors(source: str) -> dict[str, Tensor]:
    path = _fetch(source, "model.safetensors")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path}: damaged") from error


def _fetch(source: str, name: str) -> Path:
    if Path(source).is_dir():
        if not (Path(source) / name).is_file():
            raise InputError(f"{source} is a folder with no {name}; give a checkpoint file or a model folder")
        return Path(source) / name
    try:
        return Path(hf_hub_download(source, name))
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise DownloadError(
            f"{source}: not a folder here, and cannot be downloaded ({type(error).__name__})"
        ) from error
