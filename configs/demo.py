"""`make demo`: AQF-Net-N from random weights on synthetic solar scenes, in minutes on two CPU cores."""

from .common.models import aqfnet_n as model
from .common.recipe import dataloader, lr_multiplier, optimizer, train

model.input_size = 256
model.adaptive.budgets = [40, 60, 80, 100]
model.criterion.denoising.budget = 30

dataloader.train.dataset = "output/demo/synthetic_scenes"
dataloader.train.batch_size = 4
dataloader.train.augmentation.strong_epochs = 0

optimizer.lr = optimizer.backbone_lr = 1e-3
lr_multiplier.update(warmup_steps=40, flat_epochs=1.5, decay_end_epochs=3, final=0.05)

train.update(epochs=3, log_period=50, output_dir="output/demo/run")
train.ema.update(decay=0.98, warmup_steps=50)
