"""AQF-Net in three sizes, and the D-FINE that it adds to. A config takes one: `from ... import aqfnet_m as model`."""

from detectron2.config import LazyCall as L

from aqfnet_d2 import modeling as M


def _dfine(backbone, channels, fusion_width, fusion_depth, layers):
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
            weights=dict(vfl=1.0, l1=5.0, giou=2.0, fgl=0.15, ddf=1.5, count=1.0),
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


def _aqfnet(**size):
    model, channels = _dfine(**size), size["channels"]
    model.backbone.attention = L(M.FQSA)(channels=channels, m=16)
    model.backbone.context = [L(M.LREA)(channels=channels) for _ in ("p3", "p4", "p5")]
    model.adaptive = L(M.AdaptiveQueries)(
        ccm=L(M.CCM)(channels=channels, block=L(M.PKIBlock)(channels=channels)),
        cgfe=L(M.CGFE)(channels=channels),
        budgets=[300, 330, 360, 400],
    )
    return model


_M = dict(backbone="hgnetv2_b2", channels=256, fusion_width=128, fusion_depth=2, layers=4)
_S = dict(backbone="hgnetv2_b0", channels=256, fusion_width=64, fusion_depth=1, layers=3)
# Ours, for CPUs. Unlike D-FINE-N it keeps the stride-8 level, which tiny objects need.
_N = dict(backbone="hgnetv2_b0", channels=96, fusion_width=32, fusion_depth=1, layers=2)

dfine_m, dfine_s, dfine_n = _dfine(**_M), _dfine(**_S), _dfine(**_N)
aqfnet_m, aqfnet_s, aqfnet_n = _aqfnet(**_M), _aqfnet(**_S), _aqfnet(**_N)
