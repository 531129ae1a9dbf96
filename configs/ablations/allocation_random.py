"""AQF-Net-M with the query budget drawn at random."""

from ..visdrone.aqfnet_m import dataloader, lr_multiplier, model, optimizer, train

model.adaptive.at_random = True
train.output_dir = "output/ablations/allocation_random"
