"""Opens weights on PyTorch, ONNX Runtime or OpenVINO. Each gives the same function from a batch to `RankedBoxes`."""

import importlib
import json
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from aqfnet_d2.checkpoint import read_weights
from aqfnet_d2.deploy.model_card import ENCODED_PREFIX, METADATA_KEY, ModelCard
from aqfnet_d2.errors import InputError
from aqfnet_d2.hardware import pick_device, pick_dtype
from aqfnet_d2.modeling.inference import FusedDetector, InferenceRunner
from aqfnet_d2.modeling.loading import load_model
from aqfnet_d2.modeling.postprocess import best_classes
from aqfnet_d2.modeling.resize import Framing
from aqfnet_d2.modeling.structures import RankedBoxes

ONNX_RUNTIMES = ("onnxruntime", "openvino")


class Runtime(NamedTuple):
    run: Callable[[Tensor], RankedBoxes]  # Takes uint8 RGB (B, 3, H, W) on `device`.
    card: ModelCard
    device: torch.device


def import_extra(module: str, extra: str) -> ModuleType:
    # Importing OpenVINO would otherwise report the import to its makers.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'this needs {module}: run `pip install ".[{extra}]"` in the project\'s folder') from error


def open_pytorch(
    weights: str | Path,
    device: str | None,
    input_size: int | tuple[int, int] | None,
    precision: str | None,
    compile: bool,
) -> Runtime:
    place, checkpoint = pick_device(device), read_weights(weights)
    on_gpu = place.type == "cuda"
    model = load_model(checkpoint)
    dtype = pick_dtype(precision or ("fp16" if on_gpu else "fp32"), place)
    network = FusedDetector(model.detector, best_classes, dtype).to(place)
    runner = InferenceRunner(torch.compile(network, dynamic=False) if compile else network, place, graphed=on_gpu)
    return Runtime(runner, ModelCard.of(model, checkpoint, input_size), place)


def open_onnx(path: Path, runtime: str | None, device: str | None, precision: str | None) -> Runtime:
    """By default on OpenVINO if it is installed and no GPU was asked for, and otherwise on ONNX Runtime."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    place = pick_device(device or "cpu")
    runtime = runtime or ("openvino" if place.type == "cpu" and find_spec("openvino") else "onnxruntime")
    if runtime not in ONNX_RUNTIMES:
        raise InputError(f"runtime {runtime!r}: an ONNX file runs on {' or '.join(ONNX_RUNTIMES)}")
    library = import_extra(runtime, runtime)
    try:
        infer, metadata = (_on_openvino if runtime == "openvino" else _on_onnxruntime)(library, path, place, precision)
        card = json.loads(metadata)
        card = ModelCard(**card | {"framing": Framing(tuple(card["framing"][0]))})
    except InputError:
        raise
    except Exception as error:  # Each runtime has exception types of its own.
        raise InputError(f"{path}: damaged, or not written by `aqfnet export`") from error

    def run(images: Tensor) -> RankedBoxes:
        return RankedBoxes(*map(torch.from_numpy, infer(images.permute(0, 2, 3, 1).contiguous().numpy())))

    return Runtime(run, card, torch.device("cpu"))


Infer = Callable[[np.ndarray], Any]


def _on_onnxruntime(library: ModuleType, path: Path, device: torch.device, precision: str | None) -> tuple[Infer, str]:
    if precision not in (None, "fp32"):
        raise InputError("ONNX Runtime runs the file in fp32")
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda":
        if "CUDAExecutionProvider" not in library.get_available_providers():
            raise InputError("this ONNX Runtime has no GPU support; install onnxruntime-gpu")
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index}))
    library.disable_telemetry_events()
    options = library.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Leaves the cores to decoding between runs.
    session = library.InferenceSession(path, options, providers)
    metadata = session.get_modelmeta().custom_metadata_map[METADATA_KEY]
    return lambda images: session.run(None, {"images": images}), metadata


def _on_openvino(library: ModuleType, path: Path, device: torch.device, precision: str | None) -> tuple[Infer, str]:
    if device.type != "cpu":
        raise InputError("OpenVINO runs on the CPU here")
    dtype = pick_dtype(precision or "auto", device)
    core = library.Core()
    model = core.read_model(path)
    metadata = model.get_rt_info(["framework", METADATA_KEY]).astype(str)
    model.reshape([1, *(side.get_length() for side in model.input().partial_shape[1:])])
    hint = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}[dtype]
    # bf16 in the decoder would move tiny boxes enough to cost AP, and OpenVINO takes one precision for a model.
    encoder, decoder = (
        core.compile_model(half, "CPU", {"INFERENCE_PRECISION_HINT": precision})
        for half, precision in zip(_split_at_decoder(library, model), (hint, "f32"), strict=True)
    )

    def infer(images: np.ndarray) -> list[np.ndarray]:
        results = [
            decoder([image, *encoder(image, share_outputs=True).values()], share_inputs=True).to_tuple()
            for image in images[:, None]
        ]
        return [np.concatenate(field) for field in zip(*results, strict=True)]

    return infer, metadata


def _split_at_decoder(library: ModuleType, model: Any) -> tuple[Any, Any]:
    ports = (port for node in model.get_ordered_ops() for port in node.outputs())
    seam = [port for port in ports if any(name.startswith(ENCODED_PREFIX) for name in port.get_names())]
    consumers = [port.get_target_inputs() for port in seam]
    encoder = library.Model(seam, model.get_parameters()).clone()
    inputs = [library.op.Parameter(port.get_element_type(), port.get_partial_shape()) for port in seam]
    for parameter, targets in zip(inputs, consumers, strict=True):
        for target in targets:
            target.replace_source_output(parameter.output(0))
    return encoder, library.Model(model.get_results(), model.get_parameters() + inputs)
