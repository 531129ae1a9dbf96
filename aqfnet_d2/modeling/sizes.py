"""The table of sizes, as lazy calls. configs/common/models.py gives each a name."""

from typing import NamedTuple

from detectron2.config import LazyCall as L
from omegaconf import DictConfig

from aqfnet_d2 import modeling as M


class Size(NamedTuple):
    backbone: str
    channels: int
    fusion_width: int
    fusion_depth: int
    layers: int


SIZES = {
    "m": Size("hgnetv2_b2", 256, 128, 2, 4),
    "s": Size("hgnetv2_b0", 256, 64, 1, 3),
    "n": Size("hgnetv2_b0", 96, 32, 1, 2),  # Ours. Unlike D-FINE-N it keeps the stride-8 level.
}


def dfine(size: str) -> DictConfig:
    backbone, channels, fusion_width, fusion_depth, layers = SIZES[size]
    return L(M.AQFNet)(
        backbone=L(M.HybridEncoder)(
            bottom_up=L(M.TimmBackbone)(name=backbone),
            channels=channels,
            fusion_width=fusion_width,
            fusion_depth=fusion_depth,
            attention=L(M.AIFI)(channels=channels, hidden=4 * channels),
            context=None,
        ),
        adaptive=None,
        # Training takes the number of classes, and their names and ids, from the data.
        decoder=L(M.Decoder)(num_classes=10, width=channels, hidden=4 * channels, layers=layers, points=[3, 6, 3]),
        criterion=L(M.Criterion)(
            matcher=L(M.HungarianMatcher)(class_weight=2.0, l1_weight=5.0, giou_weight=2.0),
            denoising=L(M.Denoising)(budget=100, label_noise=0.25, box_noise=1.0),
            weights={"vfl": 1.0, "l1": 5.0, "giou": 2.0, "fgl": 0.15, "ddf": 1.5, "count": 1.0},
            level_bounds=[10, 60, 150],
        ),
        num_queries=300,
        input_size=640,
        native_scale=None,
        pixel_mean=[0.0, 0.0, 0.0],
        pixel_std=[255.0, 255.0, 255.0],
        input_format="BGR",
        class_names=None,
        class_ids=None,
    )


def aqfnet(size: str) -> DictConfig:
    """The paper's model: D-FINE with FQSA, LREA and adaptive queries."""
    model, channels = dfine(size), SIZES[size].channels
    model.backbone.attention = L(M.FQSA)(channels=channels, m=16)
    model.backbone.context = [L(M.LREA)(channels=channels) for _ in ("p3", "p4", "p5")]
    model.adaptive = L(M.AdaptiveQueries)(
        ccm=L(M.CCM)(channels=channels, block=L(M.PKIBlock)(channels=channels)),
        cgfe=L(M.CGFE)(channels=channels),
        budgets=[300, 330, 360, 400],
    )
    return model


def quick(size: str) -> DictConfig:
    """Our model: queries from a heat map's peaks, trained on crops. docs/accuracy.md has the evidence."""
    model, channels = dfine(size), SIZES[size].channels
    model.update(num_queries=100, input_size=448, native_scale=1.0)
    model.decoder = L(M.PeakDecoder)(num_classes=10, width=channels, hidden=2 * channels, layers=2, points=[4, 4, 2])
    model.criterion.denoising = None
    model.criterion.matcher.least_iou = 0.1
    model.criterion.weights.update(ddf=0.0, heat=2.0, heat_giou=5.0, heat_l1=0.5)
    if size == "n":
        bottom_up = L(M.TimmBackbone)(name="mobilenetv4_conv_small", strides=[8, 16])
        model.backbone = L(M.TopDownEncoder)(bottom_up=bottom_up, channels=64, depth=1, attention=None, context=None)
        model.decoder.update(width=64, hidden=128, heads=4, points=[4, 4])
        model.update(num_queries=32, input_size=256)
        model.update(pixel_mean=[123.675, 116.28, 103.53], pixel_std=[58.395, 57.12, 57.375])
    return model
