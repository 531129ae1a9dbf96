"""An exported file with its dense convolutions in INT8, and how much quicker that is."""

import copy
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from torch import Tensor

from aqfnet_d2.deploy.extras import import_extra
from aqfnet_d2.deploy.predictor import Predictor
from aqfnet_d2.deploy.switching import Run
from aqfnet_d2.modeling.structures import RankedBoxes
from aqfnet_d2.pictures import Frame

CALIBRATION_INPUTS, _TIMED_RUNS = 64, 20
_LEAST_SPEED_UP, _MOST_AP_LOST = 1.3, 1.0


@dataclass(frozen=True)
class Int8Trial:
    speed_up: float  # Over the plain file, on this machine.
    plain_ap: float
    ap: float

    @property
    def pays(self) -> bool:
        return self.speed_up >= _LEAST_SPEED_UP and self.ap >= self.plain_ap - _MOST_AP_LOST

    def __str__(self) -> str:
        figures = f"INT8 has {self.speed_up:.2f} times the speed here, at AP {self.ap:.1f} against {self.plain_ap:.1f}"
        return figures if self.pays else f"{figures}; it must have {_LEAST_SPEED_UP}, within {_MOST_AP_LOST:g} AP"


def network_inputs(plain: Predictor, frames: Iterable[Frame]) -> list[Tensor]:
    """A sample of what the network is given for these frames, which may be their tiles."""
    predictor, rng = copy.copy(plain), np.random.default_rng(0)
    run, sample = predictor.runtime.run, list[tuple[float, Tensor]]()

    def run_and_keep(images: Tensor) -> RankedBoxes:
        sample.append((rng.random(), images))
        sample[:] = sorted(sample, key=lambda drawn: drawn[0])[:CALIBRATION_INPUTS]
        return run(images)

    predictor.runtime = predictor.runtime._replace(run=run_and_keep)
    for _ in predictor.detect(frames):
        pass
    return [images for _, images in sample]


def quantise(plain: Path, out: Path, inputs: Sequence[Tensor]) -> None:
    """Depthwise convolutions gain nothing from INT8, and the decoder needs its precision."""
    library, model = import_extra("onnxruntime.quantization", "export"), import_extra("onnx", "export").load(plain)
    convolutions = (node for node in model.graph.node if node.op_type == "Conv")
    dense = [node.name for node in convolutions if all(a.i == 1 for a in node.attribute if a.name == "group")]
    feeds = ({"images": images.permute(0, 2, 3, 1).contiguous().numpy()} for images in inputs)
    library.quant_utils.add_pre_process_metadata(model)  # The exporter has already simplified it.
    library.quantize_static(
        model,
        out,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        op_types_to_quantize=["Conv"],
        nodes_to_quantize=dense,
        per_channel=True,
        reduce_range=True,  # With 8-bit weights, sums overflow on CPUs that lack VNNI.
        activation_type=library.QuantType.QUInt8,
        extra_options={"OpTypesToExcludeOutputQuantization": ["Conv"], "QuantizeBias": False},
    )


def speed_up(plain: Run, quantised: Run, images: Tensor) -> float:
    """They take turns, since a machine's speed wanders."""

    def seconds(run: Run) -> float:
        start = time.perf_counter()
        run(images)
        return time.perf_counter() - start

    return float(np.median([seconds(plain) / seconds(quantised) for _ in range(_TIMED_RUNS)]))
