"""Our recipe, for the `quick` models. docs/accuracy.md says what each part of it is worth."""

from aqfnet_d2.engine import muon

from .recipe import dataloader, lr_multiplier, optimizer, train

# Crops at objects, many to an input, and nothing that shrinks an object by much.
dataloader.train.augmentation.update(zoom_out=0.0, crop=0.0, colour=0.25, jitter=1.0, jitter_range=[0.8, 1.25])
dataloader.train.augmentation.update(mosaic=1.0, grids=[2, 3], rare_classes=0.5, strong=1.0)

optimizer.update(_target_=muon, lr=2e-3, backbone_lr=1e-3, weight_decay=0.01, betas=[0.9, 0.99])
lr_multiplier.update(warmup_steps=50, flat=0.2, decay_end=1.0, final=0.02)
train.clip_norm = 1.0
train.ema.span = 0.03
