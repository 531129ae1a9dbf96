"""FQSA alone, on a query map of side 8."""

from .fqsa import dataloader, lr_multiplier, model, optimizer, train

model.backbone.attention.m = 8
train.output_dir = "output/ablations/fqsa_m8"
