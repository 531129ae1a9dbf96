"""AQFNet, the Detectron2 META_ARCH: Detectron2's dicts in, losses or `Instances` out."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY, Backbone
from detectron2.structures import Instances
from torch import Tensor, nn

from aqfnet_d2.checkpoint import read_checkpoint
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.adaptive import AdaptiveQueries
from aqfnet_d2.modeling.architecture import arguments_of, register, remember_arguments
from aqfnet_d2.modeling.boxes import from_corners
from aqfnet_d2.modeling.decoder import Decoder
from aqfnet_d2.modeling.detector import Detector
from aqfnet_d2.modeling.inference import FusedDetector, InferenceRunner
from aqfnet_d2.modeling.loading import load_model
from aqfnet_d2.modeling.losses import Criterion
from aqfnet_d2.modeling.postprocess import best_pairs, to_instances
from aqfnet_d2.modeling.replay import to_device
from aqfnet_d2.modeling.resize import Framing, network_size, resize_batch, resize_runs
from aqfnet_d2.modeling.structures import Targets
from aqfnet_d2.pictures import to_picture


@META_ARCH_REGISTRY.register()
@register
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

    @configurable
    @remember_arguments
    def __init__(
        self,
        *,
        backbone: Backbone,
        adaptive: AdaptiveQueries | None,
        decoder: Decoder,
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
        self.input_size = network_size(input_size)
        self.framing = Framing(self.input_size, native_scale)
        crop_size = None if native_scale is None else self.input_size
        self.detector = Detector(backbone, adaptive, decoder, num_queries, pixel_mean, pixel_std, crop_size)
        self.criterion = criterion
        self.input_format = input_format
        self.class_names = list(class_names or map(str, range(decoder.num_classes)))
        self.class_ids = list(class_ids or range(decoder.num_classes))
        self._runner: InferenceRunner | None = None
        self._fused_state: tuple[torch.device, int] | None = None

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        """A yacs config only says where the checkpoint is. The checkpoint says the rest."""
        model = load_model(read_checkpoint(cfg.MODEL.WEIGHTS))
        return {**arguments_of(model), "input_format": cfg.INPUT.FORMAT}

    @property
    def device(self) -> torch.device:
        return self.detector.pixel_mean.device

    def forward(self, batched_inputs: list[dict[str, Any]]) -> dict[str, Tensor] | list[dict[str, Any]]:
        """Each input has "image", (3, H, W) in 0..255; "instances" in training; optionally "height" and "width".

        Evaluation gives each image's K best query × class pairs by falling score, with no threshold.
        """
        pixels = [_as_bytes(item["image"]) for item in batched_inputs]
        bgr = self.input_format == "BGR"
        if self.training:
            images = resize_batch(pixels, self.input_size, self.device, bgr)
            return self._losses(images, _targets([item["instances"] for item in batched_inputs]))
        sizes = [
            (item.get("height", image.shape[1]), item.get("width", image.shape[2]))
            for item, image in zip(batched_inputs, pixels, strict=True)
        ]
        # By the frame's own size, since a caller such as `DefaultPredictor` may have resized it.
        seen_at = [self.framing(*size) for size in sizes]
        batches = list(map(self._current_runner(), resize_runs(pixels, seen_at, self.device, bgr)))
        results = zip(to_instances(batches, sizes), torch.cat([b.levels for b in batches]).tolist(), strict=True)
        return [{"instances": instances, "count_level": level} for instances, level in results]

    def _losses(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        rng = np.random.default_rng(int(torch.randint(2**62, ())))  # Follows torch's seed.
        noised, denoised = self.criterion.noise(targets, self.detector.decoder.num_classes, rng)
        outputs = self.detector(images, to_device(noised, self.device))
        with torch.autocast(self.device.type, enabled=False):
            supervision = self.criterion.supervise(outputs, targets, denoised)
            return self.criterion(outputs, to_device(supervision, self.device))

    def _current_runner(self) -> InferenceRunner:
        """The fused copy. Weights load after construction, so it is made on first use, and again if they change."""
        if self._runner is None or self._fused_state != self._weight_state():
            self._weights = list(self.detector.state_dict(keep_vars=True).values())
            self._fused_state = self._weight_state()
            network = FusedDetector(self.detector, best_pairs)
            self._runner = InferenceRunner(network, self.device, graphed=self.device.type == "cuda")
        return self._runner

    def _weight_state(self) -> tuple[torch.device, int]:
        return self.device, sum(tensor._version for tensor in self._weights)

    def train(self, mode: bool = True) -> Self:
        self._runner = None  # A replayed graph changes weights without raising their versions.
        return super().train(mode)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_runner": None}


def _as_bytes(image: Tensor) -> Tensor:
    if image.dtype == torch.uint8:
        return image
    if image.min() >= 0 and image.max() <= 255:
        return image.round().to(torch.uint8)
    # `DefaultPredictor` hands 16-bit thermal counts on as they are.
    return torch.from_numpy(to_picture(image.permute(1, 2, 0).cpu().numpy())).permute(2, 0, 1)


def _targets(batch: list[Instances]) -> Targets:
    boxes, classes = [], []
    for instances in batch:
        height, width = instances.image_size
        corners = (instances.gt_boxes.tensor.cpu() / torch.tensor([width, height] * 2)).clamp(0, 1)
        solid = (corners[:, 2:] > corners[:, :2]).all(1)
        boxes.append(from_corners(corners[solid]))
        classes.append(instances.gt_classes.cpu()[solid])
    return Targets(torch.cat(boxes).numpy(), torch.cat(classes).numpy(), np.array([len(c) for c in classes]))
