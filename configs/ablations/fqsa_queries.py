"""D-FINE-M with FQSA and adaptive queries."""

from ..visdrone.aqfnet_m import dataloader, lr_multiplier, model, optimizer, train

model.backbone.context = None
train.output_dir = "output/ablations/fqsa_queries"
