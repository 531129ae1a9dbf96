"""The pictures of `aqfnet explain`: what each stage of a model makes of an image."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from matplotlib.axes import Axes

from aqfnet_d2.checkpoint import read_weights
from aqfnet_d2.checkpoint.loading import load_model
from aqfnet_d2.deploy.predictor import DEFAULT_THRESHOLD
from aqfnet_d2.detections import Detections
from aqfnet_d2.modeling import PeakDecoder
from aqfnet_d2.modeling.layers import to_tokens
from aqfnet_d2.modeling.postprocess import best_classes, to_detections
from aqfnet_d2.reports.drawing import draw_boxes
from aqfnet_d2.reports.plotting import figure
from aqfnet_d2.runtime.hardware import pick_device
from aqfnet_d2.runtime.resize import resize_batch

_LONGEST_SIDE = 1200


class Explanation(NamedTuple):
    features: np.ndarray  # (H/8, W/8): how far each P3 vector is from the map's mean.
    density: np.ndarray | None  # (H/8, W/8): the heat map, or the channel mean of CCM's map.
    queries: np.ndarray  # (K, 2): the centres of the chosen queries, in pixels.
    found: Detections


class Explainer:
    def __init__(self, weights: str, device: str | None) -> None:
        checkpoint = read_weights(weights)
        self.name = weights
        self.model = load_model(checkpoint).to(pick_device(device))
        self.threshold = checkpoint.threshold or DEFAULT_THRESHOLD

    @torch.no_grad()
    def __call__(self, picture: np.ndarray) -> Explanation:
        detector, (height, width) = self.model.detector, picture.shape[:2]
        image = torch.from_numpy(picture).permute(2, 0, 1)
        images = resize_batch([image], self.model.framing(height, width), self.model.device, bgr=True)
        densities = []
        with ExitStack() as hooks:
            if detector.adaptive is not None:
                hooks.enter_context(
                    detector.adaptive.ccm.register_forward_hook(
                        lambda _, __, made: densities.append(made[0][0].mean(0))
                    )
                )
            proposals = detector.propose(images)
        p3, count = proposals.features[0], int(proposals.counts[0])
        if isinstance(detector.decoder, PeakDecoder):
            heat = detector.decoder.selection.class_head(to_tokens(detector.decoder.selection.block(p3)))
            densities.append(heat.amax(2).sigmoid().view(p3.shape[2:]))
        ranked = best_classes(detector.refine(proposals.first(count)), count)
        return Explanation(
            (p3[0] - p3[0].mean((1, 2), keepdim=True)).norm(dim=0).cpu().numpy(),
            densities[-1].cpu().numpy() if densities else None,
            proposals.boxes[0, :count, :2].cpu().numpy() * (width, height),
            to_detections([ranked], [(0, 0, width, height)], self.threshold)[0],
        )


def draw_explanations(explainers: Sequence[Explainer], picture: np.ndarray, path: Path) -> None:
    """One column a model, and one row a stage."""
    shrink = min(1.0, _LONGEST_SIDE / max(picture.shape[:2]))
    shown = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    panel = (7, min(7 * shown.shape[0] / shown.shape[1], 9) + 0.6)
    path.parent.mkdir(parents=True, exist_ok=True)
    with figure(path, 4, len(explainers), panel, [explainer.name for explainer in explainers]) as grid:
        for explainer, column in zip(explainers, grid.reshape(4, -1).T, strict=True):
            features, density, queries, found = explainer(picture)
            drawn = draw_boxes(shown, found.boxes * shrink, found.classes, explainer.model.class_names, found.scores)
            titles = [
                f"{explainer.name}\nP3 features, as the decoder reads them",
                "No density map in this model" if density is None else "The density map",
                f"{len(queries)} queries",
                f"{len(found.scores)} detections at {explainer.threshold:.2f} or more",
            ]
            for axes, title, image in zip(column, titles, [shown, shown, shown, drawn], strict=True):
                axes.imshow(image[:, :, ::-1])
                axes.set_title(title)
                axes.set_axis_off()
            _overlay(column[0], features)
            if density is not None:
                _overlay(column[1], density)
            column[2].scatter(*(queries * shrink).T, s=10, c="#00e5ff", edgecolors="black", linewidths=0.3)


def _overlay(axes: Axes, heat: np.ndarray) -> None:
    low, high = np.percentile(heat, [1, 99.9])
    extent = axes.images[0].get_extent()
    axes.imshow(heat, cmap="inferno", alpha=0.65, vmin=low, vmax=high, extent=extent, interpolation="bilinear")
