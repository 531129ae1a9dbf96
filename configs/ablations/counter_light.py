"""Adaptive queries alone, counting with the channel encoding and no PKIBlock."""

from .queries import dataloader, lr_multiplier, model, optimizer, train

model.adaptive.ccm.block = None
train.output_dir = "output/ablations/counter_light"
