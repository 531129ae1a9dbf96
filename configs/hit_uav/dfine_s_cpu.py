"""A comparison that a CPU can afford: D-FINE-S on a ResNet-18, two epochs of HIT-UAV at 448 pixels, flips only."""

from ..common.models import dfine_s as model
from ..common.recipe import dataloader, lr_multiplier, optimizer, train

model.backbone.bottom_up.name = "resnet18"
model.pixel_mean = [123.675, 116.28, 103.53]
model.pixel_std = [58.395, 57.12, 57.375]
model.input_size = 448

dataloader.train.dataset = "datasets/hit-uav"
dataloader.train.batch_size = 4
dataloader.train.augmentation.strong_epochs = 0

optimizer.backbone_lr = 1e-4
lr_multiplier.warmup_steps = 100
lr_multiplier.final = 1.0

train.init_checkpoint = "timm/resnet18.a1_in1k"
train.epochs = 2
train.output_dir = "output/hit_uav/dfine_s_cpu"
