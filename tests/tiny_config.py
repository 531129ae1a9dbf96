"""The whole of AQF-Net, as small as it goes."""

from detectron2.config import LazyConfig

from aqfnet_d2.engine.config import CONFIGS

model = LazyConfig.load(str(CONFIGS / "common" / "models.py"), "aqfnet_n")
dataloader, optimizer, lr_multiplier, train = LazyConfig.load(
    str(CONFIGS / "common" / "recipe.py"), ("dataloader", "optimizer", "lr_multiplier", "train")
)

model.backbone.bottom_up.name = "test_resnet"
model.adaptive.budgets = [20, 24, 28, 32]
model.criterion.denoising.budget = 12
model.input_size = 64

dataloader.train.batch_size = 4
dataloader.train.augmentation.strong_epochs = 2
optimizer.lr = optimizer.backbone_lr = 1e-3
lr_multiplier.update(warmup_steps=2, flat_epochs=1, decay_end_epochs=3)
train.update(epochs=3, log_period=2, precision="fp32", device="cpu", ema={"decay": 0.9, "warmup_steps": 3})
