"""AQFNet, the Detectron2 META_ARCH: Detectron2's dicts in, losses or `Instances` out."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import torch
from detectron2.modeling import Backbone
from detectron2.structures import Instances
from torch import Tensor, nn

from aqfnet_d2.components import arguments_of, component, describe
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.adaptive import AdaptiveQueries
from aqfnet_d2.modeling.boxes import from_corners
from aqfnet_d2.modeling.decoder import Decoder, PeakDecoder
from aqfnet_d2.modeling.detector import Detector
from aqfnet_d2.modeling.fused import BoxFinder, fused_copy
from aqfnet_d2.modeling.losses import Criterion
from aqfnet_d2.modeling.postprocess import best_pairs, to_detections
from aqfnet_d2.modeling.structures import Targets
from aqfnet_d2.pictures import to_picture
from aqfnet_d2.runtime import private
from aqfnet_d2.runtime.inference import InferenceRunner
from aqfnet_d2.runtime.replay import to_device
from aqfnet_d2.runtime.resize import Framing, network_size, pad_batch, resize_batch, resize_runs


@component
class AQFNet(nn.Module):
    """AQF-Net; or plain D-FINE, when the paper's three additions are left out.

    Args:
        adaptive: CCM, CGFE and the query budgets. With None, every image gets `num_queries`.
        input_size: each image is stretched to this side, or (height, width).
        native_scale: if set, `input_size` is that of the training crops, and evaluation sees each whole frame at
            this many times its own size, with its aspect ratio kept.
        pixel_mean, pixel_std: for RGB in 0..255.
        input_format: the channel order of the images that `forward` is given.
        class_names, class_ids: the data set's own names and ids for classes 0, 1, ...
    """

    def __init__(
        self,
        *,
        backbone: Backbone,
        adaptive: AdaptiveQueries | None,
        decoder: Decoder | PeakDecoder,
        criterion: Criterion,
        num_queries: int,
        input_size: int | Sequence[int],
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        native_scale: float | None = None,
        input_format: str = "BGR",
        class_names: Sequence[str] | None = None,
        class_ids: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        if input_format not in ("BGR", "RGB"):
            raise InputError(f"input format {input_format!r}: use BGR or RGB")
        if native_scale is not None and not (isinstance(native_scale, int | float) and 0 < native_scale <= 8):
            raise InputError(f"native scale {native_scale!r}: give a number above 0 and up to 8, or null")
        if adaptive is not None and len(adaptive.budgets) != len(criterion.level_bounds) + 1:
            raise InputError("model.adaptive.budgets needs one more entry than model.criterion.level_bounds")
        if isinstance(decoder, PeakDecoder) and (criterion.denoising or "heat" not in criterion.weights):
            raise InputError("a PeakDecoder needs model.criterion.denoising=null, and weights for its heat map")
        if len(backbone.output_shape()) != len(points := arguments_of(decoder).get("points", backbone.output_shape())):
            raise InputError(f"model.decoder.points={points} needs one entry for each of the backbone's levels")
        self.input_size = network_size(input_size)
        self.framing = Framing(self.input_size, native_scale)
        crop_size = None if native_scale is None else self.input_size
        self.detector = Detector(backbone, adaptive, decoder, num_queries, pixel_mean, pixel_std, crop_size)
        self.criterion = criterion
        self.input_format = input_format
        self.class_names = list(class_names or map(str, range(decoder.num_classes)))
        if len(self.class_names) != decoder.num_classes:
            raise InputError(f"there are {len(self.class_names)} class names, so set model.decoder.num_classes to that")
        self.class_ids = list(class_ids or range(decoder.num_classes))
        self.uses_graphs = True  # On a GPU, in evaluation.
        self._runner: InferenceRunner | None = None
        self._fused_state: tuple[torch.device, int, bool] | None = None
        self.register_state_dict_post_hook(_note_architecture)

    @property
    def device(self) -> torch.device:
        return self.detector.pixel_mean.device

    def forward(self, batched_inputs: list[dict[str, Any]]) -> dict[str, Tensor] | list[dict[str, Any]]:
        """Each input has "image", (3, H, W) in 0..255; "instances" in training; optionally "height" and "width".

        Evaluation gives each image's K best query × class pairs by falling score, with no threshold.
        """
        if self.training:
            return self._losses(*self.training_batch(batched_inputs))
        pixels, bgr = [_as_bytes(item["image"]) for item in batched_inputs], self.input_format == "BGR"
        sizes = [
            (item.get("height", image.shape[1]), item.get("width", image.shape[2]))
            for item, image in zip(batched_inputs, pixels, strict=True)
        ]
        # By the frame's own size, since a caller such as `DefaultPredictor` may have resized it.
        seen_at = [self.framing(*size) for size in sizes]
        batches = list(map(self._current_runner(), resize_runs(pixels, seen_at, self.device, bgr)))
        found = to_detections(batches, [(0, 0, width, height) for height, width in sizes])
        results = zip(found, torch.cat([batch.levels for batch in batches]).tolist(), strict=True)
        return [{"instances": each.to_instances().to(self.device), "count_level": level} for each, level in results]

    def training_batch(self, batched_inputs: list[dict[str, Any]]) -> tuple[Tensor, Targets]:
        """Images are stretched to the input size. At native scale they keep their own, and are padded instead."""
        pixels, bgr = [_as_bytes(item["image"]) for item in batched_inputs], self.input_format == "BGR"
        instances = [item["instances"] for item in batched_inputs]
        if self.framing.scale is None:
            return resize_batch(pixels, self.input_size, self.device, bgr), _targets(
                instances, np.ones((len(pixels), 2))
            )
        sizes = [self.framing(*image.shape[1:]) for image in pixels]
        images = pad_batch(pixels, sizes, self.device, bgr)
        return images, _targets(instances, np.divide(sizes, images.shape[2:]))

    def _losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        rng = np.random.default_rng(int(torch.randint(2**62, ())))  # Follows torch's seed.
        noised, denoised = self.criterion.noise(targets, self.detector.decoder.num_classes, rng)
        outputs = self.detector(images, to_device(noised, self.device))
        with torch.autocast(self.device.type, enabled=False):
            supervision = self.criterion.supervise(outputs, targets, denoised)
            return self.criterion(outputs, to_device(supervision, self.device))

    def _current_runner(self) -> InferenceRunner:
        """Runs a fused copy, which is made again if the weights change. While the network has hooks, it runs itself."""
        if self._runner is None or self._fused_state != self._state():
            self._weights = list(self.detector.state_dict(keep_vars=True).values())
            self._parts = list(self.detector.modules())
            self._fused_state = _, _, has_hooks = self._state()
            network = BoxFinder(self.detector if has_hooks else fused_copy(self.detector), best_pairs)
            graphed = self.device.type == "cuda" and self.uses_graphs and not has_hooks
            self._runner = InferenceRunner(network, self.device, graphed)
        return self._runner

    def _state(self) -> tuple[torch.device, int, bool]:
        return self.device, private.change_count(self._weights), private.any_has_hooks(self._parts)

    def train(self, mode: bool = True) -> Self:
        self._runner = None  # A replayed graph changes weights without raising their versions.
        return super().train(mode)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_runner": None}


def _note_architecture(model: nn.Module, state: dict[str, Tensor], prefix: str, _: object) -> None:
    """So that the checkpoints of other trainers describe themselves too."""
    with suppress(InputError):  # Our own trainer refuses such a model; others may have no use for a description.
        private.note_architecture(state, prefix, describe(model))


def _as_bytes(image: Tensor) -> Tensor:
    """`DefaultPredictor` hands everything on as floats, thermal counts and degrees included."""
    if image.dtype == torch.uint8:
        return image
    return torch.from_numpy(to_picture(image.permute(1, 2, 0).cpu().numpy())).permute(2, 0, 1)


def _targets(batch: list[Instances], shares: np.ndarray) -> Targets:
    """`shares` (B, 2) is how much of the input's height and width each image fills."""
    boxes, classes = [], []
    for instances, (down, across) in zip(batch, shares.tolist(), strict=True):
        height, width = instances.image_size
        corners = (instances.gt_boxes.tensor.cpu() / torch.tensor([width, height] * 2)).clamp(0, 1)
        solid = (corners[:, 2:] > corners[:, :2]).all(1)
        boxes.append(from_corners(corners[solid] * torch.tensor([across, down] * 2)))
        classes.append(instances.gt_classes.cpu()[solid])
    return Targets(torch.cat(boxes).numpy(), torch.cat(classes).numpy(), np.array([len(c) for c in classes]))
