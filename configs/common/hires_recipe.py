"""Our recipe for tiny objects, to go with `model.native_scale`. docs/accuracy.md has the evidence for each change."""

from .recipe import dataloader, lr_multiplier, optimizer, train

# Nothing shrinks an object by more than a quarter. A mosaic puts more objects in each input.
dataloader.train.augmentation.update(zoom_out=0.0, crop=0.0, mosaic=0.5)

optimizer.update(lr=5e-4, backbone_lr=2.5e-4)
lr_multiplier.update(decay_end_epochs=train.epochs, final=0.05)
