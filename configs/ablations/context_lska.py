"""LREA alone, with LSKA in the place of SDBConv."""

from detectron2.config import LazyCall as L

from aqfnet_d2 import modeling as M

from .lrea import dataloader, lr_multiplier, model, optimizer, train

for _lrea in model.backbone.context:
    _lrea.large_kernel = L(M.KernelChain)(channels=256, kernels=[[1, 5, 1], [5, 1, 1], [1, 7, 3], [7, 1, 3]])
train.output_dir = "output/ablations/context_lska"
