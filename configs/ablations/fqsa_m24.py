"""FQSA alone, on a query map of side 24."""

from .fqsa import dataloader, lr_multiplier, model, optimizer, train

model.backbone.attention.m = 24
train.output_dir = "output/ablations/fqsa_m24"
