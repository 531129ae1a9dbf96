"""Our own model and recipe, as small as they go."""

from aqfnet_d2.engine.config import common_config

model = common_config("models").quick_n
dataloader, optimizer, lr_multiplier, train = (
    common_config("hires_recipe")[section] for section in ("dataloader", "optimizer", "lr_multiplier", "train")
)

model.backbone.bottom_up.name = "test_resnet"
model.backbone.channels = 32
model.decoder.update(width=32, hidden=32)
model.update(input_size=64, num_queries=12)

dataloader.train.batch_size = 4
dataloader.train.augmentation.update(mosaic=0.5, grids=[2])
lr_multiplier.warmup_steps = 2
train.update(epochs=3, log_period=2, precision="fp32", device="cpu")
