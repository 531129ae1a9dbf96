"""`make demo`: our CPU model from random weights on synthetic solar scenes, within a minute on two cores."""

from .common.hires_recipe import dataloader, lr_multiplier, optimizer, train
from .common.models import quick_n as model

model.input_size = 128
model.num_queries = 16

dataloader.train.dataset = "output/demo/synthetic_scenes"
dataloader.train.augmentation.update(mosaic=0.5, grids=[2], colour=0.0, jitter_range=[0.9, 1.1])

optimizer.lr = optimizer.backbone_lr = 3e-3
lr_multiplier.warmup_steps = 20
train.update(epochs=5, eval_period=5, checkpoint_period=3, log_period=100, output_dir="output/demo/run")
