"""LREA alone, with a plain sum in the place of BSA."""

from detectron2.config import LazyCall as L

from aqfnet_d2 import modeling as M

from .lrea import dataloader, lr_multiplier, model, optimizer, train

for _lrea in model.backbone.context:
    _lrea.large_kernel = L(M.SDBConv)(channels=256, selective=False)
train.output_dir = "output/ablations/context_sdbconv"
