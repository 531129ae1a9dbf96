"""The protocol of aqfnet_s_cpu.py with our model and recipe: the same steps, on 448-pixel crops at native scale."""

from ..common.hires_recipe import dataloader, lr_multiplier, optimizer, train
from ..common.models import quick_s as model

model.backbone.bottom_up.name = "resnet18"
model.pixel_mean = [123.675, 116.28, 103.53]
model.pixel_std = [58.395, 57.12, 57.375]

dataloader.train.dataset = "datasets/hit-uav"
dataloader.train.batch_size = 4
dataloader.train.augmentation.update(colour=0.0, jitter=0.0)

optimizer.update(lr=1e-3, backbone_lr=5e-4)
train.init_checkpoint = "timm/resnet18.a1_in1k"
train.update(epochs=2, eval_period=2, output_dir="output/hit_uav/aqfnet_s_hires_cpu")
