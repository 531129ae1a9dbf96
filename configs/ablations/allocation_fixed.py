"""AQF-Net-M with CCM and CGFE, but 300 queries for every image."""

from ..visdrone.aqfnet_m import dataloader, lr_multiplier, model, optimizer, train

model.adaptive.budgets = [300, 300, 300, 300]
train.output_dir = "output/ablations/allocation_fixed"
