"""D-FINE-M with FQSA and LREA."""

from ..visdrone.aqfnet_m import dataloader, lr_multiplier, model, optimizer, train

model.adaptive = None
train.output_dir = "output/ablations/fqsa_lrea"
