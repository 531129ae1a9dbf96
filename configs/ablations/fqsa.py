"""D-FINE-M with FQSA alone."""

from ..visdrone.aqfnet_m import dataloader, lr_multiplier, model, optimizer, train

model.backbone.context = None
model.adaptive = None
train.output_dir = "output/ablations/fqsa"
