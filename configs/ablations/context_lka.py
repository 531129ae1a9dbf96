"""LREA alone, with VAN's LKA in the place of SDBConv."""

from detectron2.config import LazyCall as L

from aqfnet_d2 import modeling as M

from .lrea import dataloader, lr_multiplier, model, optimizer, train

for _lrea in model.backbone.context:
    _lrea.large_kernel = L(M.KernelChain)(channels=256, kernels=[[5, 5, 1], [7, 7, 3]])
train.output_dir = "output/ablations/context_lka"
