"""A model as one ONNX file, checked against PyTorch."""

import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from aqfnet_d2.checkpoint import Checkpoint
from aqfnet_d2.checkpoint.loading import load_model
from aqfnet_d2.deploy.extras import import_extra
from aqfnet_d2.deploy.model_card import ENCODED_PREFIX, METADATA_KEY, ModelCard
from aqfnet_d2.deploy.on_openvino import EncoderHalf, as_proposals
from aqfnet_d2.deploy.runtimes import open_onnx
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling import PeakDecoder
from aqfnet_d2.modeling.detector import Detector
from aqfnet_d2.modeling.fused import BoxFinder, fused_copy
from aqfnet_d2.modeling.postprocess import best_classes
from aqfnet_d2.modeling.structures import RankedBoxes
from aqfnet_d2.runtime.resize import Framing

OPSET = 18
TOLERANCE = 1e-3


class _FromPixels(nn.Module):
    """Returns the detections, and then what the encoder hands to the decoder, so that those tensors get names."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.network = BoxFinder(fused_copy(detector), best_classes)
        self.encoder = EncoderHalf(self.network)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        encoded = self.encoder(images)
        return *self.network.decode(as_proposals(encoded)), *encoded


def as_onnx(checkpoint: Checkpoint, input_size: int | tuple[int, int] | None) -> tuple[bytes, float]:
    """The file's content, and its typical difference from PyTorch in a row's box and score."""
    for module in ("onnxscript", "onnxruntime"):
        import_extra(module, "export")
    model = load_model(checkpoint)
    card = ModelCard.of(model, checkpoint, input_size)
    card = replace(card, framing=Framing(card.typical_input()))
    network = _FromPixels(model.detector).eval()
    images = _test_images(card.framing.size)

    with _quietly(), torch.no_grad():
        program = torch.onnx.export(
            network,
            (images[:2],),
            input_names=["images"],
            dynamic_shapes=[{0: "batch"}],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    outputs = program.model.graph.outputs
    for index, value in enumerate(outputs):
        value.name = RankedBoxes._fields[index] if index < len(RankedBoxes._fields) else f"{ENCODED_PREFIX}{index}"
    while len(outputs) > len(RankedBoxes._fields):
        outputs.pop()
    program.model.metadata_props[METADATA_KEY] = json.dumps(asdict(card))
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    content = program.model_proto.SerializeToString()

    with tempfile.TemporaryDirectory() as folder:
        (trial := Path(folder) / "model.onnx").write_bytes(content)
        run = open_onnx(trial, "onnxruntime", "cpu", None).run
    spare = int(isinstance(model.detector.decoder, PeakDecoder))  # A peak may lie on the line.
    with torch.no_grad():
        batches = (images[:1].permute(0, 3, 1, 2), images.permute(0, 3, 1, 2))
        difference = max(_difference(network.network(b), run(b), spare) for b in batches)
    if not difference <= TOLERANCE:
        raise InputError(f"{checkpoint.source}: not exported, since that differs from PyTorch by {difference:.2g}")
    return content, difference


@contextmanager
def _quietly() -> Iterator[None]:
    exporter = logging.getLogger("torch.onnx")
    level = exporter.level
    exporter.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        exporter.setLevel(level)


def _test_images(size: tuple[int, int]) -> Tensor:
    """(3, H, W, 3) of blotches at three scales. On a flat image all tokens tie, and either choice would be right."""
    rng = np.random.default_rng(0)
    coarse = [rng.integers(256, size=(size[0] // cell, size[1] // cell, 3), dtype=np.uint8) for cell in (4, 8, 16)]
    return torch.from_numpy(np.stack([cv2.resize(image, size[::-1]) for image in coarse]))


def _difference(expected: RankedBoxes, actual: RankedBoxes, spare_queries: int) -> float:
    """Rows are compared as sets, and by their 90th percentile: a near-tie may swap a few queries for others."""
    if (expected.counts - actual.counts).abs().max() > spare_queries:
        return float("inf")
    rows = [torch.cat([d.boxes, d.scores[..., None], d.classes[..., None]], -1) for d in (expected, actual)]
    return float(torch.cdist(rows[0], rows[1], p=float("inf")).amin(2).quantile(0.9, 1).max())
