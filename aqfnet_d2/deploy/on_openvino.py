"""A model on OpenVINO, from an ONNX file or straight from PyTorch.

It runs as two models, since OpenVINO takes one precision for each. The first, up to the proposals, is in bf16, except
for what follows its last matrix products, such as their boxes. The second is in fp32, except for its large products:
coordinates in bf16 would move tiny boxes enough to cost AP.
"""

import threading
import warnings
from collections.abc import Callable
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from aqfnet_d2.deploy.extras import import_extra
from aqfnet_d2.deploy.model_card import ENCODED_PREFIX
from aqfnet_d2.deploy.rewrites import graph, layouts, sampling, winograd
from aqfnet_d2.deploy.rewrites.precision import multiply_in_bf16
from aqfnet_d2.modeling.fused import BoxFinder
from aqfnet_d2.modeling.structures import Proposals, RankedBoxes
from aqfnet_d2.runtime.hardware import pick_dtype

_BUCKETS = 16  # OpenVINO compiles and keeps kernels for each number of queries that it meets.
_MOST_FIXED_COUNTS = 4
_TYPES_AS_THEY_ARE = {"EXECUTION_MODE_HINT": "ACCURACY"}
_TYPES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}


@cache
def core() -> Any:
    """One for the process, so that models share their threads."""
    return import_extra("openvino", "openvino").Core()


class OpenVINOModel:
    """uint8 RGB images (B, 3, H, W) to `RankedBoxes`. Each caller gets infer requests of its own."""

    def __init__(self, encoder: Any, decoder: Any, precision: str | None) -> None:
        self._kind = _TYPES[pick_dtype(precision or "auto", torch.device("cpu"))]
        layouts.drop_pooling_indices(encoder)
        layouts.convolve_before_joining(encoder)
        if self._kind == "bf16":
            multiply_in_bf16(decoder)
        else:
            winograd.share_products_between_rows(encoder)
        encoder = layouts.giving_tokens(encoder, self._kind)
        layouts.read_sums_as_tokens(encoder)
        self._encoder = compile_model(encoder, {"INFERENCE_PRECISION_HINT": self._kind})
        self._decoder, self._for_any_count = decoder, self._compile_decoder(decoder.clone())
        self._for_one_count: dict[int, Any] = {}
        self._ccm_count_at = _place_of_ccms_count(encoder)
        self._compiling = threading.Lock()
        self._idle: SimpleQueue[Callable[[Any], Any]] = SimpleQueue()

    def __call__(self, images: Tensor) -> RankedBoxes:
        try:
            request_for = self._idle.get_nowait()
        except Empty:
            request_for = cache(lambda model: model.create_infer_request())
        encoder, results = request_for(self._encoder), []
        for image in images.permute(0, 2, 3, 1).contiguous().numpy()[:, None]:
            decoder = request_for(self._decoder_for(encoder.infer(image, share_inputs=True, share_outputs=True)))
            results.append(decoder.infer(encoder.output_tensors, share_inputs=True).to_tuple())
        self._idle.put(request_for)
        return RankedBoxes(*(torch.from_numpy(np.concatenate(field)) for field in zip(*results, strict=True)))

    def _decoder_for(self, encoded: Any) -> Any:
        """CCM has few query counts, so each gets a decoder of fixed shapes, which is a fifth quicker."""
        if self._ccm_count_at is None:
            return self._for_any_count
        count, known = encoded[self._ccm_count_at].item(), self._for_one_count
        with self._compiling:
            if count not in known and len(known) < _MOST_FIXED_COUNTS:
                known[count] = self._compile_decoder(
                    graph.with_constant_input(self._decoder, self._ccm_count_at, [count])
                )
        return known.get(count, self._for_any_count)

    def _compile_decoder(self, decoder: Any) -> Any:
        sampling.look_up_samples(decoder)
        return compile_model(layouts.taking_tokens(decoder, self._kind), _TYPES_AS_THEY_ARE)


def _place_of_ccms_count(encoder: Any) -> int | None:
    """Of the encoder's outputs, the count is (B,), and only CCM's logits are (B, levels)."""
    ranks = [len(port.partial_shape) for port in encoder.outputs]
    return ranks.index(1) if {1, 2} <= set(ranks) else None


def compile_model(model: Any, settings: dict[str, Any]) -> Any:
    """Pinned threads would fight with those that decode the next frames."""
    return core().compile_model(model, "CPU", settings | {"ENABLE_CPU_PINNING": False})


def from_onnx(model: Any, precision: str | None) -> OpenVINOModel:
    """Cuts the file's graph at the tensors that pass from the encoder to the decoder."""
    library = import_extra("openvino", "openvino")
    model.reshape([1, *(side.get_length() for side in model.input().partial_shape[1:])])
    ports = (port for node in model.get_ordered_ops() for port in node.outputs())
    seam = [port for port in ports if any(name.startswith(ENCODED_PREFIX) for name in port.get_names())]
    graph.make_shapes_constant(model)
    consumers = [port.get_target_inputs() for port in seam]
    encoder = library.Model(seam, model.get_parameters()).clone()
    inputs = [library.op.Parameter(port.get_element_type(), port.get_partial_shape()) for port in seam]
    for parameter, targets in zip(inputs, consumers, strict=True):
        for target in targets:
            target.replace_source_output(parameter.output(0))
    return OpenVINOModel(encoder, library.Model(model.get_results(), inputs), precision)


def from_pytorch(finder: BoxFinder, size: tuple[int, int], precision: str | None) -> OpenVINOModel:
    """For inputs of one (height, width). TorchScript's tracer leaves other threads alone, and takes seconds."""
    library, encoder = import_extra("openvino", "openvino"), EncoderHalf(finder)
    image = torch.zeros(1, *size, 3, dtype=torch.uint8)
    halves = []
    with torch.inference_mode(False), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        for half, example in ((encoder, (image,)), (_DecoderHalf(finder), encoder(image))):
            traced = torch.jit.trace(half, example, check_trace=False)
            halves.append(library.convert_model(traced, example_input=example, input=[list(x.shape) for x in example]))
    return OpenVINOModel(halves[0], halves[1], precision)


class EncoderHalf(nn.Module):
    """uint8 (B, H, W, 3) to `Proposals`, as a flat tuple."""

    def __init__(self, finder: BoxFinder) -> None:
        super().__init__()
        self.finder = finder

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features, *fields = self.finder.propose(images.float().permute(0, 3, 1, 2))
        return *features, *(field for field in fields if isinstance(field, Tensor))


class _DecoderHalf(nn.Module):
    def __init__(self, finder: BoxFinder) -> None:
        super().__init__()
        self.finder = finder

    def forward(self, *encoded: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.finder.decode(as_proposals(encoded), _BUCKETS))


def as_proposals(tensors: tuple[Tensor, ...]) -> Proposals:
    features = [tensor for tensor in tensors if tensor.ndim == 4]
    fields: tuple[Any, ...] = tensors[len(features) :]
    return Proposals(features, *fields)
