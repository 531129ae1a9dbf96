"""Opens weights on PyTorch, ONNX Runtime or OpenVINO. Each gives the same function from a batch to `RankedBoxes`."""

import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from aqfnet_d2.checkpoint import read_weights
from aqfnet_d2.checkpoint.loading import load_model
from aqfnet_d2.deploy.extras import import_extra
from aqfnet_d2.deploy.model_card import METADATA_KEY, ModelCard
from aqfnet_d2.deploy.on_openvino import core, from_onnx
from aqfnet_d2.deploy.switching import Run, SwitchingRun
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.fused import BoxFinder, fused_copy
from aqfnet_d2.modeling.postprocess import best_classes
from aqfnet_d2.modeling.structures import RankedBoxes
from aqfnet_d2.runtime.hardware import pick_device, pick_dtype
from aqfnet_d2.runtime.inference import InferenceRunner
from aqfnet_d2.runtime.resize import Framing


class Runtime(NamedTuple):
    run: Run  # Takes uint8 RGB (B, 3, H, W) on `device`.
    card: ModelCard
    device: torch.device
    expect: Callable[[int], None] = lambda runs: None  # Is told how many more images are likely to come.


def open_runtime(
    weights: str | Path,
    runtime: str | None,
    device: str | None,
    input_size: int | tuple[int, int] | None,
    precision: str | None,
    compile: bool,
) -> Runtime:
    if Path(weights).suffix == ".onnx":
        if input_size is not None or compile:
            raise InputError(f"{weights}: an ONNX file has a fixed input size, and is not compiled")
        return open_onnx(Path(weights), runtime, device, precision)
    if runtime not in (None, "pytorch", "openvino"):
        raise InputError(f"{weights}: runtime {runtime} needs an ONNX file; make one with `aqfnet export`")

    place, checkpoint = pick_device(device or ("cpu" if runtime == "openvino" else None)), read_weights(weights)
    model, on_gpu = load_model(checkpoint), place.type == "cuda"
    card = ModelCard.of(model, checkpoint, input_size)
    dtype = torch.float32 if runtime == "openvino" else pick_dtype(precision or ("fp16" if on_gpu else "fp32"), place)
    finder = BoxFinder(fused_copy(model.detector, dtype), best_classes, dtype).to(place)
    runner = InferenceRunner(finder, place, graphed=on_gpu, compiled=compile)
    if runtime == "openvino":
        _refuse_gpu(place)
        import_extra("openvino", "openvino")
    elif runtime or on_gpu or compile or dtype != torch.float32 or not find_spec("openvino"):
        return Runtime(runner, card, place)
    switching = SwitchingRun(runner, finder, precision, at_once=runtime == "openvino")
    return Runtime(switching, card, place, switching.expect)


def open_onnx(path: Path, runtime: str | None, device: str | None, precision: str | None) -> Runtime:
    """By default on OpenVINO if it is installed and no GPU was asked for, and otherwise on ONNX Runtime."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    place = pick_device(device or "cpu")
    runtime = runtime or ("openvino" if place.type == "cpu" and find_spec("openvino") else "onnxruntime")
    if runtime not in ("onnxruntime", "openvino"):
        raise InputError(f"runtime {runtime!r}: an ONNX file runs on onnxruntime or openvino")
    library = import_extra(runtime, runtime)
    try:
        run, metadata = (_on_openvino if runtime == "openvino" else _on_onnxruntime)(library, path, place, precision)
        card = json.loads(metadata)
        return Runtime(run, ModelCard(**card | {"framing": Framing(tuple(card["framing"][0]))}), torch.device("cpu"))
    except InputError:
        raise
    except Exception as error:  # Each runtime has exception types of its own.
        raise InputError(f"{path}: damaged, or not written by `aqfnet export`") from error


def _on_onnxruntime(library: Any, path: Path, device: torch.device, precision: str | None) -> tuple[Run, str]:
    if precision not in (None, "fp32"):
        raise InputError("ONNX Runtime runs the file in fp32")
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda":
        if "CUDAExecutionProvider" not in library.get_available_providers():
            raise InputError("this ONNX Runtime has no GPU support; install onnxruntime-gpu")
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.index}))
    library.disable_telemetry_events()  # For a program that imported it before we did.
    options = library.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Leaves the cores to decoding between runs.
    session = library.InferenceSession(path, options, providers)

    def run(images: Tensor) -> RankedBoxes:
        fields = session.run(None, {"images": images.permute(0, 2, 3, 1).contiguous().numpy()})
        return RankedBoxes(*map(torch.from_numpy, fields))

    return run, session.get_modelmeta().custom_metadata_map[METADATA_KEY]


def _on_openvino(library: Any, path: Path, device: torch.device, precision: str | None) -> tuple[Run, str]:
    _refuse_gpu(device)
    model = core().read_model(path)
    metadata = model.get_rt_info(["framework", METADATA_KEY]).astype(str)
    return from_onnx(model, precision), metadata


def _refuse_gpu(device: torch.device) -> None:
    if device.type != "cpu":
        raise InputError("OpenVINO runs on the CPU here")
