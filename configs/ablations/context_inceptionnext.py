"""D-FINE-M with an InceptionNeXt block in the place of each LREA."""

from detectron2.config import LazyCall as L

from aqfnet_d2 import modeling as M

from .lrea import dataloader, lr_multiplier, model, optimizer, train

model.backbone.context = [L(M.InceptionNeXtBlock)(channels=256) for _ in ("p3", "p4", "p5")]
train.output_dir = "output/ablations/context_inceptionnext"
