"""Adaptive queries alone, with DQ-DETR's counting module."""

from detectron2.config import LazyCall as L

from aqfnet_d2 import modeling as M

from .queries import dataloader, lr_multiplier, model, optimizer, train

model.adaptive.ccm.encoded = 512
model.adaptive.ccm.block = L(M.DilatedCounter)(widths=[512, 512, 512, 512, 256, 256, 256])
train.output_dir = "output/ablations/counter_original"
