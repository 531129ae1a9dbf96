"""aqfnet_s_cpu.py with our recipe for tiny objects: the same steps, on 448-pixel crops at native scale."""

from ..common.hires_recipe import optimizer
from .aqfnet_s_cpu import dataloader, lr_multiplier, model, train

model.native_scale = 1.0
dataloader.train.augmentation.mosaic = 0.5
lr_multiplier.update(flat_epochs=1, decay_end_epochs=2, final=0.05)
train.ema.update(decay=0.98, warmup_steps=50)
train.output_dir = "output/hit_uav/aqfnet_s_hires_cpu"
